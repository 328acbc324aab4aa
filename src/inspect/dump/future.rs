//! `handle.dump().await`. A thread of its own does the work, which lasts only as long as that.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_task::{Runnable, Task};

use super::Dump;
use super::survey::Survey;
use crate::inspect::background::StopOnDrop;

/// The future of an awaited [`Dump`].
///
/// The dump begins at the first poll. Dropping the future stops it.
#[must_use = "futures do nothing unless polled"]
pub struct DumpFuture {
    plain: Dump,
    /// From the first poll on. It never waits, so its thread runs it once.
    work: Option<Task<Option<Survey>>>,
    thread: StopOnDrop,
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
    pub(super) fn new(mut plain: Dump) -> DumpFuture {
        plain.survey = None;
        DumpFuture {
            plain,
            work: None,
            thread: StopOnDrop::default(),
        }
    }
}

impl Future for DumpFuture {
    type Output = Dump;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Dump> {
        let this = &mut *self;
        if this.work.is_none() {
            let (sched, thread) = (this.plain.sched.0.clone(), this.thread.0.clone());
            let survey = async move { Survey::take(&*sched.upgrade()?, &thread) };
            let (run, work) = async_task::spawn(survey, drop::<Runnable>);
            if this.thread.0.start("gmp-dump", |_| _ = run.run()).is_err() {
                return Poll::Ready(this.plain.clone());
            }
            this.work = Some(work);
        }
        let work = this.work.as_mut().expect("it has just been set");
        Pin::new(work).poll(cx).map(|survey| Dump {
            survey: Some(Arc::new(survey.unwrap_or_default())),
            ..this.plain.clone()
        })
    }
}

impl fmt::Debug for DumpFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DumpFuture").finish_non_exhaustive()
    }
}
