//! Gets a G back to the executor that it belongs to: a runtime, or a `LocalSet`.
//!
//! A G names its home by number, so that a spawn counts no reference on anything that the Ps
//! share. The executor that runs on this thread is recognised by that number. Any other is looked
//! up in a registry, which it leaves once its last G has ended.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock};

use crossbeam_utils::CachePadded;

use super::context;
use super::g::{self, G, GRef, Meta};
use super::g_list::GList;

/// A number that no other executor in this process has had.
pub(crate) type HomeId = NonZero<u64>;

/// An executor, as a thread that does not run it sees it.
pub(super) trait Home: Send + Sync {
    /// Queues `g`, and sees to it that the executor notices.
    fn submit(&self, g: G);

    fn list(&self) -> &GList;
}

type Shard = RwLock<BTreeMap<HomeId, Arc<dyn Home>>>;

/// Sharded, so that runtimes which each have a thread do not meet on one lock.
static REGISTRY: [CachePadded<Shard>; 64] =
    [const { CachePadded::new(RwLock::new(BTreeMap::new())) }; 64];

fn shard(id: HomeId) -> &'static Shard {
    &REGISTRY[(id.get() % REGISTRY.len() as u64) as usize]
}

pub(super) fn next_id() -> HomeId {
    static LAST: AtomicU64 = AtomicU64::new(0);
    g::check_layout();
    HomeId::MIN.saturating_add(LAST.fetch_add(1, Relaxed))
}

pub(super) fn register(id: HomeId, home: Arc<dyn Home>) {
    shard(id)
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(id, home);
}

/// The caller holds a reference of its own, so no destructor runs under the lock.
pub(super) fn unregister(id: HomeId) {
    shard(id)
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .remove(&id);
}

/// Calls `visit` with the home of that number, or with `None` if that is gone.
fn with_home<R, V: FnOnce(Option<&dyn Home>) -> R>(id: HomeId, visit: V) -> R {
    context::with_local_queue(|local| {
        if let Some(local) = local.filter(|local| local.id() == id) {
            return visit(Some(local));
        }
        // A `LocalSet` runs user code when it is woken, which `with_current` does not allow.
        let visited: Result<R, V> = context::with_current(|current| match current {
            Ok(sched) if sched.id == id => Ok(visit(Some(&**sched))),
            _ => Err(visit),
        });
        visited.unwrap_or_else(|visit| {
            let shard = shard(id).read().unwrap_or_else(PoisonError::into_inner);
            let home: Option<Arc<dyn Home>> = shard.get(&id).cloned();
            drop(shard);
            visit(home.as_deref())
        })
    })
}

/// Where every wake ends up. `after_own_poll` is set if the wake came while the G was running.
#[inline]
pub(super) fn schedule(g: G, after_own_poll: bool) {
    let id: HomeId = g
        .meta()
        .home()
        .expect("a G that has been pending has a home");
    context::with_g0(|g0| match g0 {
        Some(g0) if g0.home == Some(id) => g0.place(g, after_own_poll),
        _ => schedule_without_p(g, id, after_own_poll),
    });
}

#[inline(never)]
fn schedule_without_p(g: G, id: HomeId, after_own_poll: bool) {
    context::with_driver(|driver| match driver {
        Some(driver) if driver.sched.id == id => driver.place(g, after_own_poll),
        _ => with_home(id, |home| home.expect("a home outlives its Gs").submit(g)),
    });
}

/// Enters `g` in its home's list. False if that has closed.
pub(super) fn enlist(g: &GRef) -> bool {
    let Some(id) = g.meta().home() else {
        return false;
    };
    context::with_g0(|g0| match g0 {
        Some(g0) if g0.home == Some(id) => g0.sched.list.insert(g, g0.p_index().unwrap_or(0)),
        _ => with_home(id, |home| home.is_some_and(|home| home.list().insert(g, 0))),
    })
}

/// Takes a G whose future has been dropped off its home's books.
pub(super) fn note_end(meta: &Meta) {
    let Some(id) = meta.home() else { return };
    let unlist = |list: &GList| {
        meta.place()
            .into_iter()
            .for_each(|place| list.remove(place))
    };
    context::with_g0(|g0| match g0 {
        Some(g0) if g0.home == Some(id) => {
            unlist(&g0.sched.list);
            g0.count_end();
        }
        _ => with_home(id, |home| {
            if let Some(home) = home {
                unlist(home.list());
                home.list().count_end();
            }
        }),
    });
}
