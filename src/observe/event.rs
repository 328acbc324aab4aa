//! All that the scheduler can tell.

use std::num::NonZero;
use std::panic::Location;

pub(crate) type Site = &'static Location<'static>;

pub(crate) type TaskId = NonZero<u64>;

/// Something that the calling thread has just done. A `p` is the index of a P.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// It is about to queue a task that was spawned or woken.
    Wake(TaskId),
    Acquire {
        p: usize,
    },
    Release {
        p: usize,
    },
    Steal {
        p: usize,
        victim: usize,
        tasks: usize,
    },
    Overflow {
        p: usize,
    },
    Handoff {
        p: usize,
    },
    /// It has sent a task to the slow queue instead of polling it. So many wait there now.
    Slow {
        p: usize,
        task: TaskId,
        waiting: usize,
    },
    /// It has taken the P from another thread.
    Retake {
        p: usize,
        why: &'static str,
    },
}

/// A stretch of the user's code on the calling thread. Spans nest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) work: Work,
    pub(crate) task: Option<TaskId>,
    /// Where the task was spawned, or else where the call was made.
    pub(crate) site: Site,
    /// The P that counts this span among its polls.
    pub(crate) p: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    Poll,
    /// A poll of a `LocalSet`'s task, inside a poll of the set.
    LocalPoll,
    /// A poll of the future in `block_on`, on a thread that also runs the tasks.
    RootPoll,
    Closure,
    BlockInPlace,
}

impl Work {
    /// Has it said that it may block?
    pub(super) fn is_announced(self) -> bool {
        matches!(self, Work::Closure | Work::BlockInPlace)
    }
}
