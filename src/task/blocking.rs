//! Blocking calls that say so.

use std::sync::Arc;

use super::{JoinHandle, label, new_task};
use crate::observe::instrument::{Label, TaskKind};
use crate::sched::{self, Blocking, ClosureType, G, LARGE_FUTURE, NoRuntime, Refused, Sched};

/// Runs a closure that may block, without holding up any task.
///
/// It gets a thread that polls no tasks, up to
/// [`max_blocking_threads`](crate::runtime::Builder::max_blocking_threads) at a time, and beyond
/// that closures wait in order.
///
/// gmp remembers how long each closure of the program takes. One that has been quick, and has left
/// its thread as it was, runs on its spawner's thread between two polls, with no thread switch. If
/// it turns out slow, the other tasks go on elsewhere within a few milliseconds. If it changes that
/// thread's priority or sandboxes it, the thread polls no task again.
///
/// A closure that has started cannot be aborted, and dropping the runtime waits for it.
///
/// # Panics
/// Outside a runtime, or if the OS refuses a thread while no other closure has one to pass on.
///
/// ```
/// # gmp::block_on(async {
/// let entries = gmp::task::spawn_blocking(|| std::fs::read_dir(".").map(Iterator::count));
/// assert!(entries.await.unwrap().unwrap() > 0);
/// # });
/// ```
#[track_caller]
pub fn spawn_blocking<F, R>(f: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let (g, handle): (G, JoinHandle<R>) = new_closure(f, label::<F>(TaskKind::Closure, None));
    launch_on_current(g, ClosureType::of::<F>(), true);
    handle
}

/// [`spawn_blocking`] for a closure that runs none of the program's code, and so leaves its thread
/// as it was.
#[cfg(any(feature = "fs", feature = "io-std", feature = "net"))]
#[track_caller]
pub(crate) fn spawn_own_blocking<F, R>(f: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let (g, handle) = new_closure(f, label::<F>(TaskKind::Closure, None));
    launch_on_current(g, ClosureType::of::<F>(), false);
    handle
}

#[track_caller]
pub(crate) fn spawn_blocking_on<F, R>(sched: &Arc<Sched>, f: F) -> JoinHandle<R>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let (g, handle): (G, JoinHandle<R>) = new_closure(f, label::<F>(TaskKind::Closure, None));
    settle(spawn_closure(sched, g, ClosureType::of::<F>(), true));
    handle
}

/// Like [`spawn_own_blocking`], but `None` if the runtime is shutting down and has refused it.
#[cfg(any(feature = "fs", feature = "io-std"))]
#[track_caller]
pub(crate) fn spawn_mandatory_blocking<F, R>(f: F) -> Option<JoinHandle<R>>
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    let (g, handle): (G, JoinHandle<R>) = new_closure(f, label::<F>(TaskKind::Closure, None));
    launch_on_current(g, ClosureType::of::<F>(), false).then_some(handle)
}

#[track_caller]
pub(super) fn new_closure<F, R>(f: F, label: Label<'_>) -> (G, JoinHandle<R>)
where
    F: FnOnce() -> R + Send + 'static,
    R: Send + 'static,
{
    if const { size_of::<F>() > LARGE_FUTURE } {
        new_task(Blocking(Some(Box::new(f))), label)
    } else {
        new_task(Blocking(Some(f)), label)
    }
}

#[track_caller]
fn launch_on_current(g: G, closure_type: ClosureType, is_users: bool) -> bool {
    let launched: Result<Result<(), Refused>, (G, NoRuntime)> =
        sched::with_current(|current| match current {
            Ok(sched) => Ok(spawn_closure(sched, g, closure_type, is_users)),
            Err(why) => Err((g, why)),
        });
    match launched {
        Ok(outcome) => settle(outcome),
        Err((g, why)) => {
            g.cancel();
            why.panic()
        }
    }
}

#[inline]
pub(super) fn spawn_closure(
    sched: &Arc<Sched>,
    g: G,
    closure_type: ClosureType,
    is_users: bool,
) -> Result<(), Refused> {
    match sched::explored::of(sched) {
        Some(explored) => explored.spawn_closure(g),
        None => sched::spawn_closure(sched, g, closure_type, is_users),
    }
}

/// Cancels a closure that was refused. True if it was accepted.
#[track_caller]
pub(super) fn settle(outcome: Result<(), Refused>) -> bool {
    match outcome {
        Ok(()) => return true,
        Err(Refused::ShutDown(g)) => g.cancel(),
        Err(Refused::NoThread(gs, error)) => {
            gs.into_iter().for_each(G::cancel);
            panic!(
                "OS can't spawn worker thread: {error}. Raise the process's limit on threads or memory."
            );
        }
    }
    false
}

/// Makes a blocking call right here, while the other tasks of this worker go on elsewhere.
///
/// The closure may borrow, and may call [`Handle::block_on`](crate::runtime::Handle::block_on).
/// Other futures of the *same* task, as in `join!`, wait for it. Outside a runtime it is a plain
/// call.
///
/// # Panics
/// On a `current_thread` runtime or inside a [`LocalSet`](super::LocalSet), whose tasks cannot
/// move to another thread.
///
/// ```
/// # gmp::block_on(async {
/// let mut numbers = vec![3, 1, 2];
/// gmp::task::block_in_place(|| numbers.sort());
/// assert_eq!(numbers, [1, 2, 3]);
/// # });
/// ```
#[cfg(feature = "rt-multi-thread")]
#[track_caller]
pub fn block_in_place<F, R>(f: F) -> R
where
    F: FnOnce() -> R,
{
    assert!(
        sched::mode() != sched::Mode::Pinned,
        "cannot call `block_in_place` from a `current_thread` runtime or from within a `LocalSet`; \
         use `spawn_blocking` there"
    );
    let call = || sched::explored::block_in_place(f);
    sched::block_in_place(std::panic::Location::caller(), call)
}
