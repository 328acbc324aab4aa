//! Finds an executor by its number: a runtime, or a `LocalSet`.
//!
//! A G names its executor by number, so that a spawn counts no reference on anything that the Ps
//! share. An executor leaves the registry once its last G has ended.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};

use crossbeam_utils::CachePadded;

use super::G;
use super::ending::Ending;
use super::list::GList;
use super::meta::{ExecutorId, Meta};

/// An executor, as a thread that does not run it sees it.
pub(crate) trait Executor: Send + Sync {
    /// Queues `g`, and sees to it that the executor notices.
    fn submit(&self, g: G);

    fn list(&self) -> &GList;

    /// Called before [`submit`](Self::submit) for a G that is not new, under `tokio_unstable`.
    fn note_wake(&self, _meta: &Meta) {}

    /// `None` without `tokio_unstable`.
    fn ending(&self) -> Option<&Ending> {
        None
    }

    /// For a `LocalSet`, the runtime inside which it was last polled.
    fn host(&self) -> Option<ExecutorId> {
        None
    }
}

type Shard = RwLock<BTreeMap<ExecutorId, Arc<dyn Executor>>>;

/// Sharded, so that runtimes which each have a thread do not meet on one lock.
static REGISTRY: [CachePadded<Shard>; 64] =
    [const { CachePadded::new(RwLock::new(BTreeMap::new())) }; 64];

fn shard(id: ExecutorId) -> &'static Shard {
    &REGISTRY[(id.get() % REGISTRY.len() as u64) as usize]
}

pub(crate) fn next_id() -> ExecutorId {
    static LAST: AtomicU64 = AtomicU64::new(0);
    ExecutorId::MIN.saturating_add(LAST.fetch_add(1, Relaxed))
}

pub(crate) fn register(id: ExecutorId, executor: Arc<dyn Executor>) {
    shard(id)
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(id, executor);
}

/// The caller holds a reference of its own, so no destructor runs under the lock.
pub(crate) fn unregister(id: ExecutorId) {
    shard(id)
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .remove(&id);
}

pub(crate) fn find(id: ExecutorId) -> Option<Arc<dyn Executor>> {
    let shard = shard(id).read().unwrap_or_else(PoisonError::into_inner);
    shard.get(&id).cloned()
}

pub(crate) fn all() -> Vec<Arc<dyn Executor>> {
    let read = |shard: &CachePadded<Shard>| {
        let shard = shard.read().unwrap_or_else(PoisonError::into_inner);
        Vec::from_iter(shard.values().cloned())
    };
    REGISTRY.iter().flat_map(read).collect()
}
