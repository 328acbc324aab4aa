//! Makes a G, and gives it to a runtime.

use std::future::Future;

use super::chaos;
use super::g::G;
use super::g::meta::Site;
use super::g::raw::Join;
use super::g::registry::Executor;
use super::ready::{Executors, Role, with_role};
use super::shared::Sched;
use super::worker::{put, slow};
use crate::observe::instrument::Label;

#[inline(always)]
pub(crate) fn new_labelled_g<F>(future: F, site: Site, label: Label<'_>) -> (G, Join<F::Output>)
where
    F: Future + Send + 'static,
    F::Output: Send + 'static,
{
    G::new::<Executors, F>(future, site, label)
}

#[cfg(test)]
#[allow(dead_code, reason = "which tests there are depends on the features")]
pub(crate) fn new_g<F>(future: F, site: Site) -> (G, Join<F::Output>)
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let label = Label::of::<F>(
        crate::observe::instrument::TaskKind::Async,
        None,
        usize::MAX,
    );
    new_labelled_g(future, site, label)
}

/// A G for this thread only.
#[inline(always)]
pub(crate) fn new_local_g<F: Future + 'static>(
    future: F,
    site: Site,
    label: Label<'_>,
) -> (G, Join<F::Output>) {
    G::new_local::<Executors, F>(future, site, label)
}

/// Accepts a new async G. Returns those that came too late, for the caller to cancel once it may
/// run user code.
#[inline]
#[must_use]
pub(crate) fn spawn(sched: &Sched, g: G) -> Vec<G> {
    if sched.is_closed() {
        return vec![g];
    }
    let g = sched.note_spawn(g);
    chaos::race_window();
    g.meta().set_executor(sched.id);
    if let Some(explored) = super::explored::with_workers(sched) {
        explored.spawn(g);
        return Vec::new();
    }
    let holds_p = with_role(sched.id, |role| match role {
        Role::Worker(g0) => {
            slow::note_spawn(g0, g.meta());
            let holds_p = g0.with_lent(|p| match p {
                Some(p) => {
                    p.status().metrics.spawned.add(1);
                    true
                }
                None => {
                    sched.list.count_spawn();
                    false
                }
            });
            put::put(g0, g, false);
            holds_p
        }
        Role::Driver(driver) => {
            driver.status().metrics.spawned.add(1);
            driver.put(g);
            false
        }
        Role::Outsider => {
            sched.list.count_spawn();
            sched.submit(g);
            false
        }
    });
    // The runtime cannot end during a poll that began on a P. Elsewhere it may have ended since
    // the test above, and nobody else would find the G.
    if holds_p {
        Vec::new()
    } else {
        sched.take_stragglers()
    }
}
