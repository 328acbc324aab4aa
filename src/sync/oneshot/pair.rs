//! A lock on the heap with exactly two owners, the second of which to leave frees it.
//!
//! Leaving is part of a critical section that the owner needs anyway, so it costs none of the
//! read-modify-writes that an `Arc` would. The owner that is left needs none at all.

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::spin_lock::{SpinGuard, SpinLock};

/// The bit of the lock's word that says that one owner has left. The other bits are the user's.
pub(super) const PEER_GONE: usize = 1;

/// What an owner does at the end of a critical section.
pub(super) enum Then<R> {
    Stay(R),
    Leave(R),
}

/// One of the two owners. It leaks the lock unless it leaves before it is dropped.
pub(super) struct Half<S> {
    lock: Option<NonNull<SpinLock<S>>>,
    _owns: PhantomData<S>,
}

// SAFETY: it is a shared owner of a `SpinLock<S>`, which is `Send` and `Sync` if `S` is `Send`.
unsafe impl<S: Send> Send for Half<S> {}
// SAFETY: as above.
unsafe impl<S: Send> Sync for Half<S> {}

impl<S> Unpin for Half<S> {}

pub(super) fn pair<S>(state: S) -> (Half<S>, Half<S>) {
    let lock: NonNull<SpinLock<S>> = NonNull::from(Box::leak(Box::new(SpinLock::new(0, state))));
    let half = || Half {
        lock: Some(lock),
        _owns: PhantomData,
    };
    (half(), half())
}

impl<S> Half<S> {
    /// The lock, unless this owner has left.
    #[inline]
    pub(super) fn get(&self) -> Option<&SpinLock<S>> {
        // SAFETY: the lock lives until both have left, and leaving needs `&mut self`.
        self.lock.map(|lock| unsafe { lock.as_ref() })
    }

    /// Runs `section` under the lock, unless this owner has left. It must not touch `PEER_GONE`.
    #[inline]
    pub(super) fn visit<R>(
        &mut self,
        section: impl FnOnce(&mut SpinGuard<'_, S>) -> Then<R>,
    ) -> Option<R> {
        let lock: NonNull<SpinLock<S>> = self.lock?;
        // SAFETY: this owner has not left. If it does, the guard's last store is its last access.
        let shared = unsafe { lock.as_ref() };
        let mut guard = match shared.word() & PEER_GONE {
            0 => shared.lock(),
            // SAFETY: the peer set that bit in its last critical section.
            _ => unsafe { shared.lock_last() },
        };
        let word: usize = guard.word();
        let outcome: R = match section(&mut guard) {
            Then::Stay(outcome) => return Some(outcome),
            Then::Leave(outcome) => outcome,
        };
        self.lock = None;
        guard.set_word(guard.word() | PEER_GONE);
        drop(guard);
        if word & PEER_GONE != 0 {
            #[cfg(all(test, loom))]
            shared.note_free();
            // SAFETY: it came from a box. The peer left in an earlier critical section, so both
            // are done with it.
            drop(unsafe { Box::from_raw(lock.as_ptr()) });
        }
        Some(outcome)
    }
}
