//! Whether an M holds up the shutdown of the timers and sockets.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::primitive::{AtomicBool, fence};

/// Held while the M is in a poll that may still use a timer or a socket.
/// Only that M writes it.
#[derive(Default)]
pub(crate) struct ShutdownHold(AtomicBool);

impl ShutdownHold {
    /// For an M that takes a P, or whose poll goes on after an announced call.
    #[inline]
    pub(crate) fn take(&self) {
        self.0.store(true, Relaxed);
    }

    /// For an M whose poll has ended. One with no P then fences and calls `advance_shutdown`, since
    /// the shutdown may have been waiting only for this hold.
    #[inline]
    pub(crate) fn release(&self) {
        self.0.store(false, Relaxed);
    }

    /// For an M that enters `block_in_place`. A call that begins before the close may block on a
    /// timer or socket until that shuts down, so a hold could deadlock. A call that begins later,
    /// as in a destructor, keeps the hold, so that its timers and sockets still work.
    pub(crate) fn release_unless_closed(&self, is_closed: impl Fn() -> bool) {
        if !is_closed() {
            self.release();
            // Pairs with the fence in `Lifecycle::swept`: the closer sees the release, or we see the close.
            fence(SeqCst);
            if is_closed() {
                self.take();
            }
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.0.load(Relaxed)
    }
}
