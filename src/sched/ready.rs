//! Gets a G back to its executor: a multi-thread runtime, a `current_thread` one, or a `LocalSet`.
//! Only this file, `spawn` and `start_stop` choose among those.

use std::task::Waker;

use super::g::current::{self, Mode};
use super::g::meta::{ExecutorId, Meta};
use super::g::raw::GRef;
use super::g::registry::{self, Executor};
use super::g::{Dispatch, G, yielding};
use super::one_thread::current_thread::{Driver, with_driver};
use super::one_thread::local_set::with_local_tasks;
use super::shared::current::with_current;
use super::worker::g0::{G0, with_g0};
use super::worker::{put, slow};
use crate::coop;
use crate::first_panic::contain;
use crate::unstable::UNSTABLE;
#[cfg(feature = "time")]
use {super::shared::Sched, crate::timers::Wheel, std::sync::Arc};

/// What this thread is to a runtime.
pub(super) enum Role<'a> {
    /// One of its Ms, with or without a P.
    Worker(&'a G0),
    Driver(&'a Driver),
    Outsider,
}

/// Visits this thread's role in the executor of that number. To a `LocalSet` all are outsiders.
#[inline(always)]
pub(super) fn with_role<R>(id: ExecutorId, visit: impl FnOnce(Role<'_>) -> R) -> R {
    with_g0(|g0| match g0 {
        Some(g0) if g0.executor == id => visit(Role::Worker(g0)),
        _ => with_driver(|driver| match driver {
            Some(driver) if driver.sched.id == id => visit(Role::Driver(driver)),
            _ => visit(Role::Outsider),
        }),
    })
}

/// Calls `visit` with the executor of that number, or with `None` if that is gone. This thread's
/// `LocalSet` and current runtime are tried first, which saves taking the registry's lock.
#[inline(never)]
fn with_executor<R, V: FnOnce(Option<&dyn Executor>) -> R>(id: ExecutorId, visit: V) -> R {
    with_local_tasks(|local| {
        if let Some(local) = local.filter(|local| local.id() == id) {
            return visit(Some(local));
        }
        // A `LocalSet` runs user code when it is woken, which `with_current` does not allow.
        let visited = with_current(|current| match current {
            Ok(sched) if sched.id == id => Ok(visit(Some(&**sched))),
            _ => Err(visit),
        });
        visited.unwrap_or_else(|visit: V| visit(registry::find(id).as_deref()))
    })
}

pub(crate) struct Executors;

impl Dispatch for Executors {
    /// Where every wake ends up.
    #[inline]
    fn ready(g: G, after_own_poll: bool) {
        let Some(g) = super::explored::intercept(g, after_own_poll) else {
            return;
        };
        with_g0(|g0| match g0 {
            Some(g0) if Some(g0.executor) == g.meta().executor() => {
                g0.note_wake(g.meta());
                put::put_woken(g0, g, after_own_poll);
            }
            _ => ready_off_m(g, after_own_poll),
        });
    }

    #[inline]
    fn enlist(g: &GRef) -> bool {
        let is_flagged = with_g0(|g0| g0.is_some_and(|g0| g0.vitals.is_flagged()));
        g.meta().list_key().is_some() && !is_flagged || judge_and_enlist(g)
    }

    fn ended(meta: &Meta, panicked: bool) {
        let Some(id) = meta.executor() else { return };
        let hook = with_role(id, |role| match role {
            Role::Worker(g0) => {
                if g0.vitals.is_flagged() {
                    slow::judge(g0, meta, true);
                }
                g0.sched.list.remove(meta);
                g0.with_lent(|p| match p {
                    Some(p) => {
                        p.status().metrics.ended.add(1);
                        put::note_end(g0, p, meta);
                    }
                    None => g0.sched.list.count_end(),
                });
                g0.sched.ending()?.note_end(panicked)
            }
            _ => with_executor(id, |found| {
                let executor = found?;
                executor.list().remove(meta);
                executor.list().count_end();
                UNSTABLE.then(|| executor.ending())??.note_end(panicked)
            }),
        });
        if let Some(hook) = hook.filter(|_| UNSTABLE) {
            contain(|| hook(&meta.facts()));
        }
    }
}

/// For a wake on a thread that is no M of the G's runtime.
#[inline(never)]
fn ready_off_m(g: G, after_own_poll: bool) {
    // As on tokio, a G that was aborted during its poll is gone before the next G runs.
    if after_own_poll && g.meta().is_aborted() {
        return g.cancel_on_callers_budget();
    }
    let id = (g.meta().executor()).expect("a G that has been pending has an executor");
    with_driver(|driver| match driver {
        Some(driver) if driver.sched.id == id => {
            driver.note_wake(g.meta());
            driver.put(g);
        }
        _ => with_executor(id, |found| {
            let executor = found.expect("an executor outlives its Gs");
            if UNSTABLE {
                executor.note_wake(g.meta());
            }
            executor.submit(g);
        }),
    });
}

/// For a `Pending` that is its G's first, or ends a poll whose M is flagged.
fn judge_and_enlist(g: &GRef) -> bool {
    let Some(id) = g.meta().executor() else {
        return false;
    };
    let is_listed = g.meta().list_key().is_some();
    with_role(id, |role| match role {
        Role::Worker(g0) => {
            if g0.vitals.is_flagged() {
                slow::judge(g0, g.meta(), false);
            }
            is_listed || g0.sched.list.insert(g, g0.last_p().unwrap_or(0))
        }
        _ => is_listed || with_executor(id, |found| found.is_some_and(|it| it.list().insert(g, 0))),
    })
}

/// Wakes `waker` once the other work on this thread has had a turn.
#[inline(always)]
pub(crate) fn wake_after_others(waker: &Waker) {
    // A poll's own waker can be called at once, but not where Gs are pinned: that would run the
    // G again in the same round, before the runtime's other work had had a turn.
    if current::is_own_waker(waker) && current::mode() == Mode::Async {
        coop::note_yield();
        waker.wake_by_ref();
    } else {
        defer_or_wake(waker);
    }
}

#[inline(never)]
fn defer_or_wake(waker: &Waker) {
    let defer_on_driver = || with_driver(|driver| driver.map(|it| it.defer(waker)).is_some());
    if current::mode() == Mode::Blocking || !(defer_on_driver() || defer_on_m(waker)) {
        waker.wake_by_ref();
    }
}

/// Keeps `waker` until this M's poll ends. False if this thread is no M, or is in a blocking call.
fn defer_on_m(waker: &Waker) -> bool {
    with_g0(|g0| {
        let g0 = g0.filter(|g0| g0.mark().is_none());
        let Some(g0) = g0 else { return false };
        g0.has_chores.set(true);
        yielding::defer(waker, |list| g0.sched.watch_yields(list));
        true
    })
}

/// The wheel for a timer that is armed on this thread: its own P's, or else one that the thread
/// keeps to, so that it stays in this core's cache.
#[cfg(feature = "time")]
#[inline]
pub(crate) fn wheel(sched: &Sched) -> &Arc<Wheel> {
    let own = with_g0(|g0| g0.filter(|g0| g0.executor == sched.id)?.last_p());
    let index = own.unwrap_or_else(|| match sched.procs() {
        1 => 0,
        procs => crate::observe::thread::number() as usize % procs,
    });
    // The P may not exist yet, since the limit is raised just before it is made.
    &sched.p(index).unwrap_or(&sched.ps[0]).wheel
}

/// The index of the P whose work this thread is doing. A blocking call is nobody's work.
pub(crate) fn worker_index() -> Option<usize> {
    if with_driver(|driver| driver.is_some()) {
        return Some(0);
    }
    with_g0(|g0| g0.filter(|g0| g0.mark().is_none())?.last_p())
}

/// May a poll on this thread lose its P without the program having announced a blocking call?
#[cfg(feature = "fs")]
pub(crate) fn may_lose_p() -> bool {
    with_g0(|g0| g0.is_none_or(|g0| g0.sched.config.retake != super::config::Retake::Never))
}
