//! Task ids.

use std::fmt;

use crate::sched::{self, GId};

/// Names one task. No two tasks of a process ever have the same id.
///
/// Ids do not tell in which order tasks were spawned.
///
/// ```
/// # gmp::block_on(async {
/// let task = gmp::spawn(async { gmp::task::id() });
/// assert_eq!(task.id(), task.await.unwrap());
/// # });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) GId);

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id of the task that is running, or whose future or output is being dropped.
///
/// # Panics
/// Outside a task. The future in `block_on` is not one. [`try_id`] does not panic.
#[track_caller]
pub fn id() -> Id {
    try_id().expect("Can't get a task id when not inside a task; `try_id` returns `None` there")
}

/// Like [`id`], but `None` outside a task.
pub fn try_id() -> Option<Id> {
    sched::current_g_id().map(Id)
}
