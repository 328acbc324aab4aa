//! Makes a task from a future, and hands it to a runtime.

use std::future::Future;
use std::panic::Location;

use super::JoinHandle;
use crate::large_future::{KEPT_FUTURE, Large};
use crate::observe::instrument::{Label, TaskKind};
use crate::sched::{self, G, Join, LARGE_FUTURE, NoRuntime, Sched};

/// Starts a task on the current runtime.
///
/// The task runs whether or not its handle is awaited, and never inside this call. If it panics,
/// the handle gives an error and the runtime goes on. If the runtime has shut down, the task is
/// cancelled at once.
///
/// # Panics
/// Outside a runtime.
///
/// ```
/// # gmp::block_on(async {
/// let squares: Vec<_> = (1..=3).map(|n| gmp::spawn(async move { n * n })).collect();
/// let mut sum = 0;
/// for square in squares {
///     sum += square.await.unwrap();
/// }
/// assert_eq!(sum, 14);
/// # });
/// ```
#[inline]
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    let (g, handle): (G, JoinHandle<F::Output>) =
        new_task(future, label::<F>(TaskKind::Async, None));
    launch_on_current(g);
    handle
}

/// What tokio-console is told of a task that is made from an `F`.
#[inline(always)]
pub(crate) fn label<F>(kind: TaskKind, name: Option<&str>) -> Label<'_> {
    Label::of::<F>(kind, name, LARGE_FUTURE)
}

#[inline]
#[track_caller]
pub(crate) fn new_task<F>(future: F, label: Label<'_>) -> (G, JoinHandle<F::Output>)
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    let (g, join): (G, Join<F::Output>) = if const { size_of::<F>() > KEPT_FUTURE } {
        sched::new_labelled_g(Large::new(future), Location::caller(), label)
    } else if const { size_of::<F>() > LARGE_FUTURE } {
        sched::new_labelled_g(Box::pin(future), Location::caller(), label)
    } else {
        sched::new_labelled_g(future, Location::caller(), label)
    };
    (g, JoinHandle::new(join))
}

#[inline]
#[track_caller]
pub(crate) fn new_local_task<F: Future + 'static>(
    future: F,
    label: Label<'_>,
) -> (G, JoinHandle<F::Output>) {
    let (g, join): (G, Join<F::Output>) = if const { size_of::<F>() > LARGE_FUTURE } {
        sched::new_local_g(Box::pin(future), Location::caller(), label)
    } else {
        sched::new_local_g(future, Location::caller(), label)
    };
    (g, JoinHandle::new(join))
}

pub(crate) fn launch_on(sched: &Sched, g: G) {
    sched::spawn(sched, g).into_iter().for_each(G::cancel);
}

#[track_caller]
fn launch_on_current(g: G) {
    let launched: Result<Vec<G>, (G, NoRuntime)> = sched::with_current(|current| match current {
        Ok(sched) => Ok(sched::spawn(sched, g)),
        Err(why) => Err((g, why)),
    });
    match launched {
        Ok(late) if late.is_empty() => {}
        Ok(late) => late.into_iter().for_each(G::cancel),
        Err((g, why)) => {
            g.cancel();
            why.panic();
        }
    }
}
