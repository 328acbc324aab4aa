//! `handle.dump().await`. A thread of its own does the work, which lasts only as long as that.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::Dump;
use super::survey::Survey;
use crate::inspect::Background;
use crate::inspect::background::StopOnDrop;
use crate::primitive::lock;

/// The future of an awaited [`Dump`].
///
/// The dump begins at the first poll. Dropping the future stops it.
#[must_use = "futures do nothing unless polled"]
pub struct DumpFuture {
    /// Until the first poll.
    plain: Option<Dump>,
    outcome: Arc<Mutex<Outcome>>,
    thread: StopOnDrop,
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
            thread: StopOnDrop::default(),
        }
    }
}

impl Future for DumpFuture {
    type Output = Dump;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Dump> {
        let (plain, shared) = (self.plain.take(), self.outcome.clone());
        let mut outcome = lock(&self.outcome);
        outcome.waker = Some(cx.waker().clone());
        let Some(mut plain) = plain else {
            return outcome.dump.take().map_or(Poll::Pending, Poll::Ready);
        };
        let mut dump = plain.clone();
        let work = move |thread: &Background| {
            let survey = dump
                .sched
                .0
                .upgrade()
                .and_then(|it| Survey::take(&it, thread));
            dump.survey = Some(Arc::new(survey.unwrap_or_default()));
            let mut outcome = lock(&shared);
            outcome.dump = Some(dump);
            let waker = outcome.waker.take();
            drop(outcome);
            waker.into_iter().for_each(Waker::wake);
        };
        if self.thread.0.clone().start("gmp-dump", work).is_ok() {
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
