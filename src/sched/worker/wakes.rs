//! What an M remembers of the wakes that happen on its thread.

use std::cell::Cell;

use crate::sched::g::G;

/// Where a G goes that is woken on this thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum WakeTarget {
    /// Into `run_next`: the poll that wakes it has probably just made its input.
    #[default]
    Next,
    /// Behind all that waits. Timers and sockets wake their Gs in batches, which keep their order.
    Behind,
    /// A closure has returned on an M with no P. If it wakes a G, a P is worth taking.
    OnAnyP,
}

#[derive(Default)]
pub(crate) struct Wakes {
    target: Cell<WakeTarget>,
    /// The batch of wakes in progress has queued work that another M could take.
    owes_notify: Cell<bool>,
    /// The G whose poll has just ended, if it was woken during that poll.
    again: Cell<Option<G>>,
}

impl Wakes {
    #[inline]
    pub(crate) fn target(&self) -> WakeTarget {
        self.target.get()
    }

    /// Returns the target from before.
    #[inline]
    pub(crate) fn aim_at(&self, target: WakeTarget) -> WakeTarget {
        self.target.replace(target)
    }

    #[inline]
    pub(crate) fn owe_notify(&self) {
        self.owes_notify.set(true);
    }

    pub(crate) fn take_owed_notify(&self) -> bool {
        self.owes_notify.take()
    }

    #[inline]
    pub(crate) fn keep_for_requeue(&self, g: G) {
        self.again.set(Some(g));
    }

    #[inline]
    pub(crate) fn take_for_requeue(&self) -> Option<G> {
        self.again.take()
    }
}
