//! The right to cancel a task, without the right to its output.

use std::fmt;

use super::Id;
use crate::sched::GRef;

/// Cancels a task from anywhere. Dropping the handle does nothing to the task.
///
/// ```
/// # gmp::block_on(async {
/// let task = gmp::spawn(std::future::pending::<()>());
/// let handle = task.abort_handle();
/// std::thread::spawn(move || handle.abort());
/// assert!(task.await.unwrap_err().is_cancelled());
/// # });
/// ```
#[derive(Clone)]
pub struct AbortHandle(pub(super) GRef);

impl AbortHandle {
    /// Cancels the task, as [`JoinHandle::abort`](super::JoinHandle::abort) does.
    pub fn abort(&self) {
        crate::explore::point();
        self.0.abort();
        crate::explore::point();
    }

    /// True once the task has ended and its future has been dropped.
    pub fn is_finished(&self) -> bool {
        crate::explore::point();
        self.0.is_finished()
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        Id(self.0.meta().id)
    }
}

impl fmt::Debug for AbortHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortHandle")
            .field("id", &self.id())
            .finish()
    }
}

// tokio's has a destructor, which a `Drop` bound can tell. The field's does the work.
impl Drop for AbortHandle {
    fn drop(&mut self) {}
}
