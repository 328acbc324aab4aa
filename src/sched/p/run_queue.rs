//! A P's local queue: a bounded ring, and the `run_next` slot in front of it.
//!
//! The queue has one [`Owner`], which alone adds to it. Anyone may take from it through the
//! [`RunQueue`] itself.
//!
//! # Invariants
//! - `head` and `tail` only grow, and wrap too seldom for a CAS to mistake one value for another.
//! - Each position in `head..tail` holds an item that the queue owns. Moving `head` past it by
//!   CAS is what takes it. Slots are atomics and are read before that CAS, so a loser has read
//!   only stale addresses, which it forgets.
//! - `next`, unless null, is an item that the queue owns. A swap takes it. Only the owner fills it.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::primitive::{AtomicPtr, AtomicUsize};
use crate::sched::chaos;
use crate::sched::tuning::RING_SIZE;
use crate::sys;

const HALF: usize = RING_SIZE / 2;

/// A value that is one owning pointer, and so fits in a slot.
pub(crate) trait Item: Send + Sized {
    fn into_raw(self) -> NonNull<()>;

    /// # Safety
    /// `raw` came from [`Item::into_raw`], and is turned back only once.
    unsafe fn from_raw(raw: NonNull<()>) -> Self;
}

struct Ends {
    head: AtomicUsize,
    tail: AtomicUsize,
}

/// The end of the queue that thieves see.
pub(crate) struct RunQueue<T: Item> {
    ends: CachePadded<Ends>,
    /// `run_next` has its own cache line: it changes on most polls, and thieves seldom want it.
    next: CachePadded<AtomicPtr<()>>,
    slots: [AtomicPtr<()>; RING_SIZE],
    /// Items pass through by value and are never shared, as in a channel.
    items: PhantomData<fn(T) -> T>,
}

/// The right to add to a queue. There is one for each.
pub(crate) struct Owner<T: Item>(Arc<RunQueue<T>>);

impl<T: Item> RunQueue<T> {
    #[inline]
    fn slot(&self, position: usize) -> &AtomicPtr<()> {
        &self.slots[position % RING_SIZE]
    }

    /// The first position of the ring, and how many items follow it.
    #[inline]
    fn span(&self) -> (usize, usize) {
        loop {
            // Pairs with the CAS in `claim`: whoever moved `head` had seen a `tail` beyond it.
            let head = self.ends.head.load(Acquire);
            // Pairs with the owner's store, which publishes the slots below it.
            let len = self.ends.tail.load(Acquire).wrapping_sub(head);
            if len <= RING_SIZE {
                return (head, len);
            }
        }
    }

    /// Takes `count` items from `head` on, unless someone else was faster.
    #[inline]
    #[must_use]
    fn claim(&self, head: usize, count: usize) -> bool {
        chaos::race_window();
        // Release pairs with the owner's load of `head`: we have read the slots that it reuses.
        self.ends
            .head
            .compare_exchange(head, head.wrapping_add(count), AcqRel, Relaxed)
            .is_ok()
    }

    /// The number of items in the ring, which leaves out `run_next`.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.span().1
    }

    #[inline]
    pub(crate) fn has_next(&self) -> bool {
        !self.next.load(Relaxed).is_null()
    }

    /// Takes the ring's oldest item.
    #[inline]
    pub(crate) fn pop(&self) -> Option<T> {
        loop {
            let (head, len) = self.span();
            if len == 0 {
                return None;
            }
            let raw = self.slot(head).load(Relaxed);
            if self.claim(head, 1) {
                if len > 1 && !cfg!(all(test, loom)) {
                    // Fetch the next G while this one runs. In a long queue it has left the caches.
                    let following = self.slot(head.wrapping_add(1)).load(Relaxed);
                    sys::prefetch(following);
                    sys::prefetch(following.wrapping_byte_add(64));
                }
                // SAFETY: the claim made the item at `head` ours.
                return unsafe { revive(raw) };
            }
        }
    }

    /// Takes `run_next`.
    #[inline]
    pub(crate) fn take_next(&self) -> Option<T> {
        if self.has_next() {
            self.swap_next(None)
        } else {
            None
        }
    }

    #[inline]
    fn swap_next(&self, item: Option<T>) -> Option<T> {
        let raw = item.map_or(ptr::null_mut(), |item| item.into_raw().as_ptr());
        // Pairs with the write that put the old occupant there, and with the next swap.
        let old = self.next.swap(raw, AcqRel);
        // SAFETY: the swap made the old occupant ours.
        unsafe { revive(old) }
    }

    /// Takes everything, the oldest first. So `run_next` loses its head start.
    pub(crate) fn drain(&self) -> Vec<T> {
        let next = self.take_next();
        std::iter::from_fn(|| self.pop()).chain(next).collect()
    }
}

impl<T: Item> Drop for RunQueue<T> {
    fn drop(&mut self) {
        drop(self.drain());
    }
}

impl<T: Item> Owner<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(RunQueue {
            ends: CachePadded::new(Ends {
                head: AtomicUsize::new(0),
                tail: AtomicUsize::new(0),
            }),
            next: CachePadded::new(AtomicPtr::new(ptr::null_mut())),
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            items: PhantomData,
        }))
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Arc<RunQueue<T>> {
        &self.0
    }

    /// Puts `item` in `run_next`, unless that is taken.
    #[inline(always)]
    pub(crate) fn fill_next(&mut self, item: T) -> Result<(), T> {
        if self.0.has_next() {
            return Err(item);
        }
        chaos::race_window();
        // Others only ever empty the slot, so nothing is overwritten. Pairs with `swap_next`.
        self.0.next.store(item.into_raw().as_ptr(), Release);
        Ok(())
    }

    /// Puts `item` in `run_next`, and returns the one that was there.
    #[inline]
    #[must_use]
    pub(crate) fn replace_next(&mut self, item: T) -> Option<T> {
        let item = self.fill_next(item).err()?;
        self.0.swap_next(Some(item))
    }

    /// Adds `item` to the ring. A full ring first gives up its newer half, which is returned. So an
    /// item in the older half is safe: otherwise one could go to and from the global queue for ever.
    #[inline]
    #[must_use]
    pub(crate) fn push(&mut self, item: T) -> Option<Vec<T>> {
        let (head, len) = self.0.span();
        let overflow = if len == RING_SIZE {
            self.take_newer_half(head)
        } else {
            None
        };
        // The older half lies in the same slots one lap on, and comes back with the new item.
        let tail = head.wrapping_add(len + overflow.as_ref().map_or(0, |_| HALF));
        chaos::race_window();
        self.0.slot(tail).store(item.into_raw().as_ptr(), Relaxed);
        // Pairs with the load in `span`.
        self.0.ends.tail.store(tail.wrapping_add(1), Release);
        overflow
    }

    /// Claims all of a ring that was full at `head`, since only the head can be moved safely, and
    /// returns its newer half. `None` if a thief has made room instead.
    #[cold]
    fn take_newer_half(&mut self, head: usize) -> Option<Vec<T>> {
        // Allocated first, since no thief can see the older half between the claim and the push.
        let mut half = Vec::with_capacity(HALF);
        // Acquire even on failure: the slot that the thief has read is about to be reused.
        let moved = head.wrapping_add(RING_SIZE);
        self.0
            .ends
            .head
            .compare_exchange(head, moved, AcqRel, Acquire)
            .ok()?;
        for offset in HALF..RING_SIZE {
            let raw = self.0.slot(head.wrapping_add(offset)).load(Relaxed);
            // SAFETY: the CAS made these items ours, and only we could have overwritten them.
            half.extend(unsafe { revive(raw) });
        }
        Some(half)
    }

    /// Moves the older half of `victim`'s ring, rounded up, to this one with a single CAS.
    /// Returns how many items that was.
    #[must_use]
    pub(crate) fn steal_half(&mut self, victim: &RunQueue<T>) -> usize {
        let (own_head, own_len) = self.0.span();
        let tail = own_head.wrapping_add(own_len);
        loop {
            let (head, len) = victim.span();
            let count = len.div_ceil(2).min(RING_SIZE - own_len);
            if count == 0 {
                return 0;
            }
            // These copies lie beyond our tail, where nobody looks unless the claim succeeds.
            for offset in 0..count {
                let raw = victim.slot(head.wrapping_add(offset)).load(Relaxed);
                self.0.slot(tail.wrapping_add(offset)).store(raw, Relaxed);
            }
            if victim.claim(head, count) {
                // Pairs with the load in `span`.
                self.0.ends.tail.store(tail.wrapping_add(count), Release);
                return count;
            }
        }
    }
}

/// # Safety
/// `raw` is null, or an item that the caller has just taken out of a queue.
#[inline]
unsafe fn revive<T: Item>(raw: *mut ()) -> Option<T> {
    // SAFETY: only `into_raw` fills slots, and each filling is taken once.
    NonNull::new(raw).map(|raw| unsafe { T::from_raw(raw) })
}

#[cfg(test)]
impl<T: Send> Item for Box<T> {
    fn into_raw(self) -> NonNull<()> {
        NonNull::from(Box::leak(self)).cast()
    }

    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        // SAFETY: the caller passes what `into_raw` leaked, once.
        unsafe { Box::from_raw(raw.cast().as_ptr()) }
    }
}
