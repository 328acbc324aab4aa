//! `handle.dump().await`. A thread of its own does the work, which lasts only as long as that.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use super::Dump;
use super::survey::Survey;
use crate::sys;

/// The future of an awaited [`Dump`].
///
/// The dump begins at the first poll. Dropping the future does not stop it.
#[must_use = "futures do nothing unless polled"]
pub struct DumpFuture {
    /// Until the first poll.
    plain: Option<Dump>,
    outcome: Arc<Mutex<Outcome>>,
}

#[derive(Default)]
struct Outcome {
    dump: Option<Dump>,
    waker: Option<Waker>,
}

/// With the feature `taskdump`, a `Dump` is itself a future.
#[cfg(not(all(tokio_unstable, feature = "taskdump")))]
impl IntoFuture for Dump {
    type Output = Dump;
    type IntoFuture = DumpFuture;

    fn into_future(self) -> DumpFuture {
        DumpFuture::new(self)
    }
}

impl DumpFuture {
    pub(super) fn new(plain: Dump) -> DumpFuture {
        DumpFuture {
            plain: Some(plain),
            outcome: Arc::default(),
        }
    }
}

impl Future for DumpFuture {
    type Output = Dump;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Dump> {
        let (plain, shared) = (self.plain.take(), self.outcome.clone());
        let mut outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        outcome.waker = Some(cx.waker().clone());
        let Some(mut plain) = plain else {
            return outcome.dump.take().map_or(Poll::Pending, Poll::Ready);
        };
        let mut dump = plain.clone();
        let work = move || {
            let survey = dump.sched.0.upgrade().map(|sched| Survey::take(&sched));
            dump.survey = Some(Arc::new(survey.unwrap_or_default()));
            let mut outcome = shared.lock().unwrap_or_else(PoisonError::into_inner);
            outcome.dump = Some(dump);
            let waker = outcome.waker.take();
            drop(outcome);
            waker.into_iter().for_each(Waker::wake);
        };
        if sys::thread::spawn_quiet("gmp-dump", work).is_ok() {
            return Poll::Pending;
        }
        plain.survey = None;
        Poll::Ready(plain)
    }
}

impl fmt::Debug for DumpFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DumpFuture").finish_non_exhaustive()
    }
}
