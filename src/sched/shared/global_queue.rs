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

pub(crate) struct GlobalQueue<T> {
    entries: ConcurrentQueue<Entry<T>>,
    /// How many more items there are than entries. Raised before a push, so it never underflows.
    extra: CachePadded<AtomicUsize>,
}

impl<T> GlobalQueue<T> {
    pub(crate) fn new() -> Self {
        Self {
            entries: ConcurrentQueue::unbounded(),
            extra: CachePadded::new(AtomicUsize::new(0)),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len() + self.extra.load(Relaxed)
    }

    fn push_entry(&self, entry: Entry<T>) {
        let accepted = self.entries.push(entry).is_ok();
        assert!(
            accepted,
            "the global queue has no bound and is never closed"
        );
    }

    pub(crate) fn push(&self, item: T) {
        self.push_entry(Entry::One(item));
    }

    pub(crate) fn push_batch(&self, items: Vec<T>) {
        if !items.is_empty() {
            self.extra.fetch_add(items.len() - 1, Relaxed);
            self.push_entry(Entry::Many(items));
        }
    }

    /// Takes the oldest entry: its first item, and the others if it was a batch.
    pub(crate) fn pop(&self) -> Option<(T, Vec<T>)> {
        // A pop from an empty queue costs a fence, and this test does not.
        if self.is_empty() {
            return None;
        }
        match self.entries.pop().ok()? {
            Entry::One(item) => Some((item, Vec::new())),
            Entry::Many(mut items) => {
                self.extra.fetch_sub(items.len() - 1, Relaxed);
                Some((items.remove(0), items))
            }
        }
    }
}
