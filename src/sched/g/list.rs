//! The list of an executor's Gs, which lets shutdown find the ones that nobody will wake.
//!
//! A G enters it only when it first returns `Pending`. Until then a queue holds it, and many Gs
//! end on their first poll. Each P enters Gs in a shard of its own, so no lock is shared by all.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use slab::Slab;

use super::meta::{ListKey, Meta};
use super::raw::GRef;
use crate::primitive::{AtomicU64, Mutex};

/// A shard with room for no more Gs than this keeps it.
const KEPT_CAPACITY: usize = 1 << 14;

/// A larger shard is compacted once it is this many times too large.
const SPARSE: usize = 16;

/// Entries that a visit looks at for each time that it takes a lock: some tens of microseconds.
const VISIT_STRIDE: usize = 256;

#[derive(Default)]
struct Shard {
    gs: Slab<GRef>,
    is_closed: bool,
    /// Visits under way. They go by index, and would miss a G that moved.
    visits: usize,
}

impl Shard {
    /// Gives back the memory of a burst. That moves Gs, so an index counts only under the lock.
    #[inline]
    fn compact_if_sparse(&mut self) {
        let capacity = self.gs.capacity();
        if capacity > KEPT_CAPACITY && self.gs.len() < capacity / SPARSE && self.visits == 0 {
            self.compact();
        }
    }

    #[cold]
    fn compact(&mut self) {
        self.gs.compact(|g, _, index| {
            let key = g.meta().list_key().expect("a listed G has a key");
            let index = index as u32;
            g.meta().set_list_key(ListKey { index, ..key });
            true
        });
    }
}

pub(crate) struct GList {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    /// Gs that were spawned, and that ended, on threads with no P to count them on.
    spawned: CachePadded<AtomicU64>,
    ended: CachePadded<AtomicU64>,
}

impl GList {
    pub(crate) fn new(shards: usize) -> Self {
        let shard = |_| CachePadded::new(Mutex::new(Shard::default()));
        Self {
            shards: (0..shards.min(u8::MAX.into())).map(shard).collect(),
            spawned: CachePadded::default(),
            ended: CachePadded::default(),
        }
    }

    /// Enters `g`, from inside its own poll on the P of that index. False if the list has closed.
    #[must_use]
    pub(crate) fn insert(&self, g: &GRef, p_index: usize) -> bool {
        let shard = p_index % self.shards.len();
        let mut locked = self.shards[shard].lock();
        if locked.is_closed {
            return false;
        }
        let key = u32::try_from(locked.gs.vacant_key()).expect("at most 2^32 tasks for each P");
        locked.gs.insert(g.clone());
        g.meta().set_list_key(ListKey {
            shard: shard as u8,
            index: key,
        });
        true
    }

    /// Removes a G if it is listed, from inside its last poll. That poll holds a reference of its
    /// own, so letting go of the list's runs no destructor.
    #[inline]
    pub(crate) fn remove(&self, meta: &Meta) {
        let Some(key) = meta.list_key() else { return };
        let mut shard = self.shards[usize::from(key.shard)].lock();
        if let Some(key) = meta.list_key().filter(|_| !shard.is_closed) {
            shard.gs.remove(key.index as usize);
            shard.compact_if_sparse();
        }
    }

    /// Admits no more Gs, and aborts the ones that it has. That only puts them in a queue.
    pub(crate) fn close(&self) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            shard.is_closed = true;
            let gs = std::mem::take(&mut shard.gs);
            drop(shard);
            gs.into_iter().for_each(|(_, g)| g.abort());
        }
    }

    /// Shows `read` each G that is listed from the start of this call to its end, and some of the
    /// others. It runs under a lock. What it picks goes to `visit`, which runs under none.
    pub(crate) fn visit<T>(
        &self,
        mut read: impl FnMut(&GRef) -> Option<T>,
        mut visit: impl FnMut(T),
    ) {
        for shard in &self.shards {
            let mut locked = shard.lock();
            locked.visits += 1;
            let places = locked.gs.capacity();
            drop(locked);
            for start in (0..places).step_by(VISIT_STRIDE) {
                let locked = shard.lock();
                let found: Vec<T> = (start..start + VISIT_STRIDE)
                    .filter_map(|key| read(locked.gs.get(key)?))
                    .collect();
                drop(locked);
                found.into_iter().for_each(&mut visit);
            }
            let mut locked = shard.lock();
            locked.visits -= 1;
            locked.compact_if_sparse();
        }
    }

    pub(crate) fn count_spawn(&self) {
        self.spawned.fetch_add(1, Relaxed);
    }

    /// What [`count_spawn`](Self::count_spawn) has counted.
    pub(crate) fn spawned(&self) -> u64 {
        self.spawned.load(Relaxed)
    }

    pub(crate) fn count_end(&self) {
        // Pairs with the load in `alive`.
        self.ended.fetch_add(1, Release);
    }

    /// The number of Gs that have not ended, given the sums of what the Ps have counted.
    pub(crate) fn alive(
        &self,
        ended: impl FnOnce() -> u64,
        spawned: impl FnOnce() -> u64,
    ) -> usize {
        // Ends are read first. Each end that is seen brings its spawn with it, and the spawns
        // that the G made, so the difference is never too low.
        let ended = self.ended.load(Acquire) + ended();
        (self.spawned() + spawned() - ended) as usize
    }
}
