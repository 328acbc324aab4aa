//! A group of tasks that are joined as they finish, and aborted together.

#[cfg(tokio_unstable)]
mod builder;

use std::future::{Future, poll_fn};
use std::task::{Context, Poll, ready};
use std::{fmt, panic};

use super::join_queue::{JoinQueue, Outcome};
use super::{AbortHandle, Id, JoinError, JoinHandle, LocalSet};
use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::runtime::Handle;

#[cfg(tokio_unstable)]
pub use builder::Builder;

/// Tasks with one output type, joined in the order in which they finish.
///
/// The tasks run whether or not the set is polled. Dropping the set aborts them. A finished task
/// stays in the set until it is joined, so a long-lived set has to be joined from now and then.
///
/// ```
/// # gmp::block_on(async {
/// let mut squares = gmp::task::JoinSet::new();
/// for side in 1..=3 {
///     squares.spawn(async move { side * side });
/// }
/// let mut area = 0;
/// while let Some(square) = squares.join_next().await {
///     area += square.unwrap();
/// }
/// assert_eq!(area, 14);
/// # });
/// ```
pub struct JoinSet<T> {
    tasks: JoinQueue<T>,
}

impl<T> JoinSet<T> {
    /// An empty set. It needs no runtime.
    pub fn new() -> Self {
        JoinSet {
            tasks: JoinQueue::new(),
        }
    }

    /// How many tasks have not been joined, finished or not.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether there is nothing left to join.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: 'static> JoinSet<T> {
    /// Adds a task, as by [`spawn`](super::spawn()).
    ///
    /// # Panics
    ///
    /// Outside a runtime.
    #[track_caller]
    pub fn spawn<F>(&mut self, task: F) -> AbortHandle
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        self.adopt(super::spawn(task))
    }

    /// Adds a task that runs on the runtime of `handle`.
    #[track_caller]
    pub fn spawn_on<F>(&mut self, task: F, handle: &Handle) -> AbortHandle
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        self.adopt(handle.spawn(task))
    }

    /// Adds a task that stays on this thread, as by [`spawn_local`](super::spawn_local()).
    ///
    /// # Panics
    ///
    /// Outside a [`LocalSet`] or a `LocalRuntime`.
    #[track_caller]
    pub fn spawn_local<F>(&mut self, task: F) -> AbortHandle
    where
        F: Future<Output = T> + 'static,
    {
        self.adopt(super::spawn_local(task))
    }

    /// Adds a task that runs whenever `local_set` does.
    #[track_caller]
    pub fn spawn_local_on<F>(&mut self, task: F, local_set: &LocalSet) -> AbortHandle
    where
        F: Future<Output = T> + 'static,
    {
        self.adopt(local_set.spawn_local(task))
    }

    /// Adds a closure that may block, as by [`spawn_blocking`](super::spawn_blocking()). Once it
    /// has started, aborting does not stop it.
    ///
    /// # Panics
    ///
    /// Outside a runtime.
    #[track_caller]
    pub fn spawn_blocking<F>(&mut self, f: F) -> AbortHandle
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        self.adopt(super::spawn_blocking(f))
    }

    /// Adds a closure that may block, and runs on the runtime of `handle`.
    #[track_caller]
    pub fn spawn_blocking_on<F>(&mut self, f: F, handle: &Handle) -> AbortHandle
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        self.adopt(handle.spawn_blocking(f))
    }

    /// Waits for a task to finish and takes it out. `None` if the set is empty.
    ///
    /// Cancelling takes no task out.
    pub async fn join_next(&mut self) -> Option<Result<T, JoinError>> {
        poll_fn(|cx| self.poll_join_next(cx)).await
    }

    /// Like [`join_next`](Self::join_next), and says which task it was. For a task that failed,
    /// [`JoinError::id`] does.
    pub async fn join_next_with_id(&mut self) -> Option<Result<(Id, T), JoinError>> {
        poll_fn(|cx| self.poll_join_next_with_id(cx)).await
    }

    /// Takes out a task that has finished, if there is one, without waiting.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        self.try_join_next_with_id().map(without_id)
    }

    /// Like [`try_join_next`](Self::try_join_next), and says which task it was.
    pub fn try_join_next_with_id(&mut self) -> Option<Result<(Id, T), JoinError>> {
        self.tasks.pop(None)
    }

    /// [`join_next`](Self::join_next) for hand-written futures. Only the latest caller is woken.
    pub fn poll_join_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, JoinError>>> {
        Poll::Ready(ready!(self.poll_join_next_with_id(cx)).map(without_id))
    }

    /// Like [`poll_join_next`](Self::poll_join_next), and says which task it was.
    pub fn poll_join_next_with_id(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<(Id, T), JoinError>>> {
        if self.is_empty() {
            return Poll::Ready(None);
        }
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let Some(outcome) = self.tasks.pop(Some(cx.waker())) else {
            return Poll::Pending.waits_on(cx.waker(), WaitKind::Task);
        };
        unit.made_progress();
        Poll::Ready(Some(outcome))
    }

    /// Waits for every task, and returns the outputs in the order in which the tasks finished.
    ///
    /// Cancelling aborts the tasks that are left.
    ///
    /// # Panics
    ///
    /// As soon as it meets a task that panicked or was aborted. That aborts the others.
    pub async fn join_all(mut self) -> Vec<T> {
        let mut outputs: Vec<T> = Vec::with_capacity(self.len());
        while let Some(outcome) = self.join_next().await {
            match outcome.map_err(JoinError::try_into_panic) {
                Ok(output) => outputs.push(output),
                Err(Ok(payload)) => panic::resume_unwind(payload),
                Err(Err(cancelled)) => panic!("{cancelled}"),
            }
        }
        outputs
    }

    /// Aborts every task, and waits until all are gone. Their outputs and panics are discarded.
    pub async fn shutdown(&mut self) {
        self.abort_all();
        while let Some(_discarded) = self.join_next().await {}
    }

    /// Aborts every task. They stay in the set until they are joined.
    pub fn abort_all(&mut self) {
        self.tasks.abort_all();
    }

    /// Empties the set and lets its tasks run on.
    pub fn detach_all(&mut self) {
        self.tasks = JoinQueue::new();
    }

    fn adopt(&mut self, task: JoinHandle<T>) -> AbortHandle {
        let abort: AbortHandle = task.abort_handle();
        self.tasks.push(task);
        abort
    }
}

fn without_id<T>(outcome: Outcome<T>) -> Result<T, JoinError> {
    outcome.map(|(_, output)| output)
}

impl<T> Drop for JoinSet<T> {
    fn drop(&mut self) {
        self.tasks.abort_all();
    }
}

impl<T> Default for JoinSet<T> {
    fn default() -> Self {
        JoinSet::new()
    }
}

impl<T> fmt::Debug for JoinSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinSet").field("len", &self.len()).finish()
    }
}

/// [Spawns](JoinSet::spawn) each future.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> Extend<F> for JoinSet<T> {
    #[track_caller]
    fn extend<I: IntoIterator<Item = F>>(&mut self, futures: I) {
        for future in futures {
            self.tasks.push(super::spawn(future));
        }
    }
}

/// [Spawns](JoinSet::spawn) each future in a new set.
impl<T: Send + 'static, F: Future<Output = T> + Send + 'static> FromIterator<F> for JoinSet<T> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = F>>(futures: I) -> Self {
        let mut set: JoinSet<T> = JoinSet::new();
        set.extend(futures);
        set
    }
}
