//! A system that ties no child to a thread, and that gmp does not ask about priorities.

use super::SignalMask;

/// What a closure can change about its thread, as far as gmp asks.
pub(crate) struct Settings(SignalMask);

impl Settings {
    pub(crate) fn current() -> Self {
        Self(SignalMask::current())
    }

    pub(crate) fn still_hold(&self) -> bool {
        self.0 == SignalMask::current()
    }
}

/// One of the process's threads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OsThread(std::thread::ThreadId);

impl OsThread {
    pub(crate) fn current() -> Self {
        Self(std::thread::current().id())
    }

    /// Here a sandbox holds for the whole process.
    pub(crate) fn is_confined_like(self, _other: OsThread) -> bool {
        true
    }
}

pub(crate) fn has_children() -> bool {
    false
}

pub(crate) fn with_exact_timeouts(sleep: impl FnOnce()) {
    sleep();
}

pub(crate) fn count_sleeps() -> Option<u64> {
    None
}
