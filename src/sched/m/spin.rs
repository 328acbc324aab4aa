//! Decides whether a thread that has nothing to do should spin before it sleeps.
//!
//! A spin that succeeds saves two context switches. One that fails has burnt a core for nothing,
//! and if the thread that it waits for wants that core, it has made the wait longer too. So a
//! thread spins only if its last wait was short, and keeps doing so only while its spins succeed.

use std::cell::Cell;

use crate::sched::tuning::{Nanos, SPIN_BACKOFF_MAX, TURN};

/// One thread's record of its recent spins.
#[derive(Debug, Default)]
pub(crate) struct SpinPolicy {
    /// Waits to sit out after the next failure.
    backoff: Cell<u32>,
    /// Waits still to sit out.
    skips: Cell<u32>,
    last_wait_was_short: Cell<bool>,
}

impl SpinPolicy {
    /// Asked once for each wait. After a yes, the caller reports how the spin went.
    pub(crate) fn should_spin(&self) -> bool {
        if !self.last_wait_was_short.get() {
            return false;
        }
        let skips = self.skips.get();
        self.skips.set(skips.saturating_sub(1));
        skips == 0
    }

    /// The thread has slept for `length`, which includes what its wake took.
    pub(crate) fn slept(&self, length: Nanos) {
        self.last_wait_was_short.set(length < TURN);
    }

    pub(crate) fn report(&self, succeeded: bool) {
        let backoff = self.backoff.get();
        if succeeded {
            self.backoff.set(backoff / 2);
        } else {
            self.skips.set(backoff);
            self.backoff.set((2 * backoff + 1).min(SPIN_BACKOFF_MAX));
        }
    }
}
