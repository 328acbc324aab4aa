//! Finds a descriptor's readiness cell by its key.
//!
//! Cells sit in pages that double in size and are never moved or freed, so a look-up takes no lock
//! and a late event always lands on a cell. A key is the cell's index under a generation that
//! grows with each reuse, by which the cell tells such an event from its new occupant's.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

use crossbeam_utils::CachePadded;

use super::readiness::Readiness;
use super::shutdown_error;
use crate::primitive::{Mutex, MutexGuard};

/// Leaves 8 bits for the generation where a key has only 32.
const INDEX_BITS: u32 = 24;
const GENERATION: usize = 1 << INDEX_BITS;
const FIRST_PAGE: usize = 32;
const PAGES: usize = (INDEX_BITS - FIRST_PAGE.ilog2()) as usize;

/// What the pages hold. The highest indexes are left out, and with them the poller's own keys.
const CAPACITY: usize = GENERATION - FIRST_PAGE;

#[derive(Default)]
pub(super) struct Table {
    pages: [OnceLock<Box<[Readiness]>>; PAGES],
    /// Written under the lock of `keys`.
    occupied: CachePadded<AtomicUsize>,
    keys: CachePadded<Mutex<Keys>>,
}

#[derive(Default)]
struct Keys {
    /// The next key of each vacant cell. The latest, whose memory is warm, goes out first.
    free: Vec<usize>,
    /// How many cells have ever been used.
    used: usize,
    discounted: usize,
    shut_down: bool,
}

impl Keys {
    fn occupied(&self) -> usize {
        (self.used - self.free.len()).saturating_sub(self.discounted)
    }
}

impl Table {
    /// The cell of a key that [`Table::take_key`] has given out.
    #[inline]
    pub(super) fn cell(&self, key: usize) -> &Readiness {
        let (page, offset): (usize, usize) = locate(key);
        let new_page = || {
            (0..FIRST_PAGE << page)
                .map(|_| Readiness::default())
                .collect()
        };
        &self.pages[page].get_or_init(new_page)[offset]
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.occupied.load(Relaxed) == 0
    }

    /// Leaves one occupied cell out of [`Self::is_empty`].
    pub(super) fn discount_one(&self) {
        let mut keys = self.keys.lock();
        keys.discounted += 1;
        self.occupied.store(keys.occupied(), Relaxed);
    }

    /// The key of a vacant cell.
    pub(super) fn take_key(&self) -> io::Result<usize> {
        let mut keys: MutexGuard<'_, Keys> = self.keys.lock();
        if keys.shut_down {
            return Err(shutdown_error());
        }
        let key: usize = match keys.free.pop() {
            Some(key) => key,
            None if keys.used == CAPACITY => {
                return Err(io::Error::other(format!(
                    "one runtime can watch at most {CAPACITY} descriptors; close some, or use a second runtime"
                )));
            }
            None => {
                keys.used += 1;
                keys.used - 1
            }
        };
        self.occupied.store(keys.occupied(), Relaxed);
        Ok(key)
    }

    /// Takes back the key of a cell that has been vacated.
    pub(super) fn return_key(&self, key: usize) {
        let mut keys: MutexGuard<'_, Keys> = self.keys.lock();
        keys.free.push(key.wrapping_add(GENERATION));
        self.occupied.store(keys.occupied(), Relaxed);
    }

    /// Gives out no more keys, marks every cell for good, and collects its wakers.
    pub(super) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        let used: usize = {
            let mut keys: MutexGuard<'_, Keys> = self.keys.lock();
            keys.shut_down = true;
            keys.used
        };
        (0..used).for_each(|index| self.cell(index).shut_down(wakers));
    }
}

/// A key's page, and its place in that page.
#[inline]
fn locate(key: usize) -> (usize, usize) {
    let position: usize = key % GENERATION + FIRST_PAGE;
    let page: usize = (position / FIRST_PAGE).ilog2() as usize;
    (page, position - (FIRST_PAGE << page))
}
