//! The right to a task's output.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::join_waker::JoinWaker;
use super::{AbortHandle, Id, JoinError};
use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{self, Reason};
use crate::sched::{self, GRef, Join};

/// Awaits a task's output. Dropping the handle lets the task run on by itself.
///
/// Awaiting `&mut handle` is cancel safe: the output stays with the handle until it is returned.
///
/// ```
/// # gmp::block_on(async {
/// let task = gmp::spawn(async { 6 * 7 });
/// assert_eq!(task.await.unwrap(), 42);
/// # });
/// ```
pub struct JoinHandle<T> {
    /// `None` only while the handle is dropped.
    join: Option<Join<T>>,
    foreign_waker: JoinWaker,
}

// SAFETY: narrower than the fields ask for, as tokio's is.
unsafe impl<T: Send> Sync for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    #[inline]
    pub(super) fn new(join: Join<T>) -> Self {
        Self {
            join: Some(join),
            foreign_waker: JoinWaker::NONE,
        }
    }

    #[inline]
    fn join(&self) -> &Join<T> {
        self.join.as_ref().expect("taken only on drop")
    }

    /// Cancels the task: the runtime drops its future instead of polling it again.
    ///
    /// A poll in progress runs on, and the task may still complete in it. A blocking closure can
    /// only be cancelled before it has started. Await the handle to know that the task is gone.
    pub fn abort(&self) {
        self.abort_handle().abort();
    }

    /// A handle that can cancel the task, and can be cloned.
    #[must_use = "an abort handle does nothing unless `abort` is called"]
    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle(GRef::of(self.join()))
    }

    /// True once the task has ended and its future has been dropped.
    pub fn is_finished(&self) -> bool {
        crate::explore::point();
        self.join().is_finished()
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        Id(self.join().metadata().id)
    }

    /// A waker that `never_panics` needs no [`JoinWaker`] around it.
    #[inline]
    pub(super) fn poll_with(
        &mut self,
        cx: &mut Context<'_>,
        never_panics: bool,
    ) -> Poll<Result<T, JoinError>> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let JoinHandle {
            join,
            foreign_waker,
        } = self;
        let join: &mut Join<T> = join.as_mut().expect("taken only on drop");
        let ended = if never_panics || join.is_finished() {
            ready!(Pin::new(join).poll(cx))
        } else {
            let (waker, _replaced): (Waker, JoinWaker) = foreign_waker.wrap(cx.waker());
            let id = join.metadata().id;
            let Poll::Ready(ended) = Pin::new(join).poll(&mut Context::from_waker(&waker)) else {
                waits::note(cx.waker(), || Reason::joining(id));
                return Poll::Pending;
            };
            ended
        };
        unit.made_progress();
        Poll::Ready(
            ended
                .into_result()
                .map_err(|failure| JoinError::new(self.id(), failure)),
        )
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let is_own = sched::is_own_waker(cx.waker());
        self.poll_with(cx, is_own)
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(join) = self.join.take() {
            join.detach();
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle")
            .field("id", &self.id())
            .finish()
    }
}
