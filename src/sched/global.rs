//! The global queue: overflow from the rings, and wakes from threads that hold no P.
//!
//! Half a ring goes in and comes out as one entry, so a burst of spawns pays for the shared queue
//! once in 128 Gs.

use std::sync::atomic::Ordering::Relaxed;

use concurrent_queue::ConcurrentQueue;
use crossbeam_utils::CachePadded;

use crate::primitive::AtomicUsize;

enum Entry<T> {
    One(T),
    Many(Vec<T>),
}

pub(super) struct GlobalQueue<T> {
    entries: ConcurrentQueue<Entry<T>>,
    /// How many more items there are than entries. Raised before a push, so it never underflows.
    surplus: CachePadded<AtomicUsize>,
}

impl<T> GlobalQueue<T> {
    pub(super) fn new() -> Self {
        Self {
            entries: ConcurrentQueue::unbounded(),
            surplus: CachePadded::new(AtomicUsize::new(0)),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len() + self.surplus.load(Relaxed)
    }

    fn push_entry(&self, entry: Entry<T>) {
        let accepted: bool = self.entries.push(entry).is_ok();
        assert!(
            accepted,
            "the global queue has no bound and is never closed"
        );
    }

    pub(super) fn push(&self, item: T) {
        self.push_entry(Entry::One(item));
    }

    pub(super) fn push_batch(&self, items: Vec<T>) {
        if !items.is_empty() {
            self.surplus.fetch_add(items.len() - 1, Relaxed);
            self.push_entry(Entry::Many(items));
        }
    }

    /// Takes the oldest entry: its first item, and the others if it was a batch.
    pub(super) fn pop(&self) -> Option<(T, Vec<T>)> {
        // A pop from an empty queue costs a fence, and this test does not.
        if self.is_empty() {
            return None;
        }
        match self.entries.pop().ok()? {
            Entry::One(item) => Some((item, Vec::new())),
            Entry::Many(mut items) => {
                self.surplus.fetch_sub(items.len() - 1, Relaxed);
                Some((items.remove(0), items))
            }
        }
    }
}
