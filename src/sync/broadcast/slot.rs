//! The place of one message, which receivers read without the channel's lock.
//!
//! A slot is filled once. Its state counts the receivers that still owe it a read. They clone the
//! message one at a time, because `T` need not be `Sync`. A sender never waits for a clone: if it
//! evicts the message during one, the receiver that is cloning drops it.
//!
//! The value belongs to whoever holds `CLONING`, and finally to whoever makes the change after
//! which nobody holds that bit and nobody can take it.

use std::panic::RefUnwindSafe;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::primitive::{AtomicUsize, UnsafeCell};
use crate::spin_lock::Backoff;

// The bits of the state, and above them the count of readers.
const SENT: usize = 1;
const CLONING: usize = 2;
const EVICTED: usize = 4;
const READER: usize = 8;

pub(super) const MAX_READERS: usize = usize::MAX / READER;

/// What a receiver finds in a slot.
pub(super) enum Found<T> {
    Message(T),
    /// Only the ring can say where to go on: the message was evicted, or the block is at its end.
    Gone,
    Nothing,
}

pub(super) struct Slot<T> {
    state: AtomicUsize,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the state gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Slot<T> {}

// A clone that panics still ends its turn.
impl<T> RefUnwindSafe for Slot<T> {}

impl<T> Slot<T> {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicUsize::new(0),
            value: UnsafeCell::new(None),
        }
    }

    /// Publishes `value` to between 1 and [`MAX_READERS`] readers.
    ///
    /// # Safety
    /// The slot is filled only once.
    pub(super) unsafe fn fill(&self, value: T, readers: usize) {
        // SAFETY: nobody else touches the value before `SENT` is set.
        self.value.with_mut(|slot| unsafe { *slot = Some(value) });
        // Pairs with the compare-and-swap in `read`.
        self.state.store((readers * READER) | SENT, Release);
    }

    /// Tells whether every reader of a filled slot has read it or left.
    pub(super) fn is_read(&self) -> bool {
        self.state.load(Relaxed) < READER
    }

    /// Refuses the readers that have not begun. Returns the message, unless one has or had it.
    pub(super) fn evict(&self) -> Option<T> {
        if self.is_read() {
            return None;
        }
        // Pairs with the end of a turn.
        let before = self.state.fetch_or(EVICTED, Acquire);
        // SAFETY: there were readers, so nobody has taken the value. None of them has a turn,
        // and now none can get one.
        (is_open(before) && before & CLONING == 0).then(|| unsafe { self.take() })?
    }

    /// Counts one reader out without a read. Returns the message if that was the last.
    ///
    /// # Safety
    /// The caller is one of the slot's readers, and has neither read nor skipped it.
    pub(super) unsafe fn skip(&self) -> Option<T> {
        // Pairs with the end of a turn.
        let before = self.state.fetch_sub(READER, Acquire);
        // SAFETY: the caller was the only reader left, so nobody has a turn or can get one.
        (before == READER | SENT).then(|| unsafe { self.take() })?
    }

    /// # Safety
    /// The value belongs to the caller.
    unsafe fn take(&self) -> Option<T> {
        // SAFETY: passed on from the caller.
        self.value.with_mut(|value| unsafe { (*value).take() })
    }
}

impl<T: Clone> Slot<T> {
    /// Clones the message. `begun` runs once the read counts, before any code of the user's.
    ///
    /// # Safety
    /// Once the slot is filled, the caller is one of its readers, and has neither read nor
    /// skipped it.
    #[inline]
    pub(super) unsafe fn read(&self, begun: impl FnOnce()) -> Found<T> {
        let mut backoff = Backoff::default();
        let is_last = loop {
            let state = self.state.load(Relaxed);
            if state & SENT == 0 {
                return Found::Nothing;
            }
            if state & EVICTED != 0 {
                return Found::Gone;
            }
            // The last reader moves the message out, so it has no turn to end.
            let is_last = state == READER | SENT;
            let claimed = if is_last { SENT } else { state | CLONING };
            // Pairs with `fill`, and with the end of a turn.
            let claim = || {
                self.state
                    .compare_exchange(state, claimed, Acquire, Relaxed)
            };
            if state & CLONING == 0 && claim().is_ok() {
                break is_last;
            }
            backoff.wait();
        };
        begun();
        let message = if is_last {
            // SAFETY: no reader is left.
            let original = unsafe { self.take() };
            // Programs can tell a clone from the original, and on tokio everybody gets a clone.
            original.clone()
        } else {
            let _turn = Turn(self);
            // SAFETY: this thread holds `CLONING`.
            self.value.with_mut(|value| unsafe { (*value).clone() })
        };
        Found::Message(message.expect("a message stays until its last reader"))
    }
}

/// Tells whether some reader may still read.
fn is_open(state: usize) -> bool {
    state >= READER && state & EVICTED == 0
}

/// The `CLONING` bit, held by one of the slot's readers.
struct Turn<'a, T>(&'a Slot<T>);

impl<T> Drop for Turn<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // Releases the value to whoever has it next. That may be this thread, with no clone of
        // another's in between, so there is nothing to acquire.
        let before = self.0.state.fetch_sub(READER | CLONING, Release);
        if !is_open(before - READER) {
            // SAFETY: the slot was evicted, or the other readers left, during this turn. They
            // left the value alone, and nobody can get another turn.
            drop(unsafe { self.0.take() });
        }
    }
}
