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
    /// It is about to run a blocking closure on its P.
    Closure,
    /// A poll has used up its budget.
    ForcedYield,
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

impl Event {
    /// The others are only counted.
    #[inline(always)]
    pub(super) fn is_on_timelines(self) -> bool {
        !matches!(self, Event::Closure | Event::ForcedYield)
    }
}

/// A stretch of the user's code on one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) work: Work,
    pub(crate) task: Option<TaskId>,
    /// Where the task was spawned, or else where the call was made.
    pub(crate) site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    Poll,
    /// A poll of a `LocalSet`'s task, inside a poll of the set.
    LocalPoll,
    /// A poll of the future in `block_on`, on a thread that also runs the tasks.
    RootPoll,
    /// The same on a thread that runs no tasks. It holds nobody up, and is on no timeline.
    BlockOn,
    Closure,
    BlockInPlace,
}

impl Work {
    /// In the order of their numbers.
    pub(super) const ALL: [Work; 6] = [
        Work::Poll,
        Work::LocalPoll,
        Work::RootPoll,
        Work::BlockOn,
        Work::Closure,
        Work::BlockInPlace,
    ];

    /// Is it at fault if it takes long?
    pub(crate) fn can_stall(self) -> bool {
        matches!(self, Work::Poll | Work::LocalPoll | Work::RootPoll)
    }
}
