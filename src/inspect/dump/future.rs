//! `handle.dump().await`. A thread of its own does the work, which lasts only as long as that.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_task::Runnable;

use super::Dump;
use super::survey::Survey;
use crate::inspect::Background;
use crate::on_drop::OnDrop;

/// The future of an awaited [`Dump`].
///
/// The dump begins at the first poll. Dropping the future stops it.
#[must_use = "futures do nothing unless polled"]
pub struct DumpFuture(AssertUnwindSafe<Pin<Box<dyn Future<Output = Dump> + Send + Sync>>>);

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
        DumpFuture(AssertUnwindSafe(Box::pin(with_survey(plain))))
    }
}

async fn with_survey(plain: Dump) -> Dump {
    let thread = Background::default();
    let _stop = OnDrop(|| thread.stop());
    let (sched, own) = (plain.sched.0.clone(), thread.clone());
    // It never waits, so the thread runs it once.
    let survey = async move { Survey::take(&*sched.upgrade()?, &own) };
    let (run, survey) = async_task::spawn(survey, drop::<Runnable>);
    let survey = match thread.start("gmp-dump", |_| _ = run.run()).ok() {
        Some(()) => Some(Arc::new(survey.await.unwrap_or_default())),
        None => None,
    };
    Dump { survey, ..plain }
}

impl Future for DumpFuture {
    type Output = Dump;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Dump> {
        self.0.as_mut().poll(cx)
    }
}

impl fmt::Debug for DumpFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DumpFuture").finish_non_exhaustive()
    }
}
