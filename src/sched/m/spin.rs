//! Decides whether a thread that has nothing to do should try something else before it sleeps.
//!
//! A spin that succeeds saves two context switches. One that fails has burnt a core for nothing,
//! and if the thread that it waits for wants that core, it has made the wait longer too. So a
//! thread spins only if its last wait was short, and keeps doing so only while its spins succeed.

use std::cell::Cell;

use crate::sched::tuning::{BACKOFF_MAX, Nanos, TURN};

/// Has an attempt made less and less often while it keeps failing.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    /// Chances to sit out after the next failure.
    length: Cell<u32>,
    /// Chances still to sit out.
    skips: Cell<u32>,
}

impl Backoff {
    /// Asked once for each chance. After a yes, the caller reports how the attempt went.
    pub(crate) fn should_try(&self) -> bool {
        self.skips.replace(self.skips.get().saturating_sub(1)) == 0
    }

    pub(crate) fn report(&self, succeeded: bool) {
        let length = self.length.get();
        if succeeded {
            self.length.set(length / 2);
        } else {
            self.skips.set(length);
            self.length.set((2 * length + 1).min(BACKOFF_MAX));
        }
    }
}

/// One thread's record of its recent spins.
#[derive(Debug, Default)]
pub(crate) struct SpinPolicy {
    backoff: Backoff,
    last_wait_was_short: Cell<bool>,
}

impl SpinPolicy {
    /// Asked once for each wait. A caller that goes on to spin reports how that went.
    pub(crate) fn should_spin(&self) -> bool {
        self.last_wait_was_short.get() && self.backoff.should_try()
    }

    /// The thread has slept for `length`, which includes what its wake took.
    pub(crate) fn slept(&self, length: Nanos) {
        self.last_wait_was_short.set(length < TURN);
    }

    /// A socket has ended the thread's wait. To spin for the next such event would take a system
    /// call each time round, for as long as the peer and the network take.
    pub(crate) fn waited_for_a_socket(&self) {
        self.last_wait_was_short.set(false);
    }

    pub(crate) fn report(&self, succeeded: bool) {
        self.backoff.report(succeeded);
    }
}
