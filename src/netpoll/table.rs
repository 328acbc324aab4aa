//! Finds a descriptor's readiness cell by the key that its events carry.
//!
//! A source owns its cell, so its operations never come here, and the memory goes with it. Keys
//! count up, so a late event of a source that has gone finds no cell.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use crossbeam_utils::CachePadded;

use super::readiness::Readiness;
use super::shutdown_error;
use crate::primitive::Mutex;

/// Keys wrap around here, below the poller's own.
const KEYS: usize = usize::MAX / 2;

/// A map that has had no more cells than this keeps its memory.
const KEPT_CELLS: usize = 64;

#[derive(Default)]
pub(super) struct Table {
    /// Written under the lock.
    counted: CachePadded<AtomicUsize>,
    /// It is taken before a cell's lock. No waker is called or dropped under it.
    state: CachePadded<Mutex<State>>,
}

#[derive(Default)]
struct State {
    cells: HashMap<usize, Arc<Readiness>, BuildHasherDefault<KeyHasher>>,
    /// The most cells since the map last shrank.
    peak: usize,
    last_key: usize,
    discounted: usize,
    shut_down: bool,
}

/// Fibonacci hashing. SipHash would cost more than all the rest of an event.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a key is a `usize`");
    }

    #[inline]
    fn write_usize(&mut self, key: usize) {
        self.0 = (key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// The best bits of the product are high, and the map picks a bucket by the low ones.
    #[inline]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}

impl Table {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.counted.load(Relaxed) == 0
    }

    /// Leaves one cell out of [`Self::is_empty`].
    pub(super) fn discount_one(&self) {
        let mut state = self.state.lock();
        state.discounted += 1;
        self.recount(&state);
    }

    fn recount(&self, state: &State) {
        let counted = state.cells.len().saturating_sub(state.discounted);
        self.counted.store(counted, Relaxed);
    }

    /// Enters the cell that `make` returns for an unused key.
    pub(super) fn insert(
        &self,
        make: impl FnOnce(usize) -> Readiness,
    ) -> io::Result<Arc<Readiness>> {
        let mut state = self.state.lock();
        if state.shut_down {
            return Err(shutdown_error());
        }
        let mut key = (state.last_key + 1) % KEYS;
        while state.cells.contains_key(&key) {
            key = (key + 1) % KEYS;
        }
        let cell = Arc::new(make(key));
        state.cells.insert(key, cell.clone());
        (state.last_key, state.peak) = (key, state.peak.max(state.cells.len()));
        self.recount(&state);
        Ok(cell)
    }

    /// Once this returns, no [`visit`](Self::visit) of `cell` is under way or will begin.
    pub(super) fn remove(&self, cell: &Readiness) {
        let mut state = self.state.lock();
        state.cells.remove(&cell.watch.key);
        let left = state.cells.len();
        if state.peak > KEPT_CELLS && left < state.peak / 8 {
            state.cells.shrink_to(2 * left);
            state.peak = left;
        }
        self.recount(&state);
    }

    /// Visits the cell of `key`, if its source is still there.
    #[inline]
    pub(super) fn visit(&self, key: usize, visit: impl FnOnce(&Readiness)) {
        if let Some(cell) = self.state.lock().cells.get(&key) {
            visit(cell);
        }
    }

    /// Admits no more cells, marks each for good, and collects its wakers.
    pub(super) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        let mut state = self.state.lock();
        state.shut_down = true;
        state.cells.values().for_each(|cell| cell.shut_down(wakers));
    }
}
