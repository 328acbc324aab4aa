//! The global queue: wakes from threads that hold no P, and the overflow of the rings.
//!
//! It is first in, first out. Otherwise a reader that is woken from outside would pass the tasks
//! that it has spawned, and nothing would slow it down.
//!
//! It has two parts. Single Gs *arrive* in a queue that takes no lock. Batches go to the
//! *overflow*, so a burst of spawns pays for a lock once in 128 Gs. While the overflow has any Gs,
//! single ones join it too. So the arrivals are always the older.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use concurrent_queue::ConcurrentQueue;
use crossbeam_utils::CachePadded;

use crate::primitive::{AtomicUsize, Mutex};

pub(crate) struct GlobalQueue<T> {
    arrivals: ConcurrentQueue<T>,
    overflow: CachePadded<Mutex<VecDeque<T>>>,
    /// The length of `overflow`. It changes under that lock.
    overflowed: CachePadded<AtomicUsize>,
}

impl<T> GlobalQueue<T> {
    pub(crate) fn new() -> Self {
        Self {
            arrivals: ConcurrentQueue::unbounded(),
            overflow: CachePadded::new(Mutex::new(VecDeque::new())),
            overflowed: CachePadded::new(AtomicUsize::new(0)),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.overflowed() == 0
    }

    pub(crate) fn len(&self) -> usize {
        self.arrived() + self.overflowed()
    }

    pub(crate) fn arrived(&self) -> usize {
        self.arrivals.len()
    }

    #[inline]
    pub(crate) fn overflowed(&self) -> usize {
        self.overflowed.load(Relaxed)
    }

    pub(crate) fn push(&self, item: T) {
        if self.overflowed() > 0 {
            return self.push_overflow([item]);
        }
        let accepted = self.arrivals.push(item).is_ok();
        assert!(
            accepted,
            "the global queue has no bound and is never closed"
        );
    }

    pub(crate) fn push_overflow(&self, items: impl IntoIterator<Item = T>) {
        let mut overflow = self.overflow.lock();
        overflow.extend(items);
        self.overflowed.store(overflow.len(), Relaxed);
    }

    #[inline]
    pub(crate) fn pop_arrival(&self) -> Option<T> {
        // A pop from an empty queue costs a fence, and this test does not.
        (!self.arrivals.is_empty()).then(|| self.arrivals.pop().ok())?
    }

    /// Takes the oldest of the overflow, up to `most`.
    pub(crate) fn take_overflow(&self, most: usize) -> Vec<T> {
        if most == 0 || self.overflowed() == 0 {
            return Vec::new();
        }
        let mut overflow = self.overflow.lock();
        let count = most.min(overflow.len());
        let taken = overflow.drain(..count).collect();
        self.overflowed.store(overflow.len(), Relaxed);
        if overflow.is_empty() {
            // A burst's memory would otherwise stay for as long as the runtime does.
            *overflow = VecDeque::new();
        }
        taken
    }

    /// Takes the oldest item.
    #[inline]
    pub(crate) fn pop(&self) -> Option<T> {
        self.pop_arrival().or_else(|| self.take_overflow(1).pop())
    }
}
