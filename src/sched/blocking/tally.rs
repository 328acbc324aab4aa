//! A count with a cap. Each unit is a guard, and dropping that lowers the count.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Tally(Arc<AtomicUsize>);

/// One unit of a tally, until it is dropped.
#[must_use]
pub(crate) struct Room(Arc<AtomicUsize>);

impl Tally {
    pub(crate) fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn try_add(&self, cap: usize) -> Option<Room> {
        let add = |count| (count < cap).then_some(count + 1);
        self.0.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Room(self.0.clone()))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
