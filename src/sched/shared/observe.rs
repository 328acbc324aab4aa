//! The scheduler as an onlooker sees it: spans told to the observer, and counts read from outside.
//!
//! Nothing here takes part in scheduling.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Sched, current};
use crate::observe::{OwnRecord, Span, Work, thread};
use crate::on_drop::OnDrop;
use crate::sched::g::current::current_g_id;
use crate::sched::g::meta::{GId, GState, Site};
use crate::sched::g::raw::GRef;
use crate::sched::g::registry;

/// The Ps, Ms and closures by state. The counts are not read at one instant.
pub(crate) struct Census {
    pub(crate) idle_ps: usize,
    pub(crate) spinning_ms: usize,
    pub(crate) parked_ms: usize,
    /// Ms that are in a detached poll.
    pub(crate) retaken_ms: usize,
    /// Gs in the slow queue.
    pub(crate) slow_gs: usize,
    pub(crate) waiting_closures: usize,
}

impl Sched {
    pub(crate) fn census(&self) -> Census {
        let waiting_closures = self.closures.waiting();
        let slow = self.slow();
        let (retaken_ms, slow_gs) = (slow.detached(), slow.waiting());
        drop(slow);
        let idle = |index: usize| {
            self.p(index)
                .is_some_and(|p| p.parks_and_unparks.get() % 2 == 1)
        };
        Census {
            idle_ps: (0..self.workers()).filter(|&index| idle(index)).count(),
            spinning_ms: self.idle.spinning(),
            parked_ms: self.idle.parked_ms() + self.closures.idle_threads(),
            retaken_ms,
            slow_gs,
            waiting_closures,
        }
    }

    /// Shows `visit` each async G that has begun a poll and not ended, under no lock.
    pub(crate) fn visit_gs(&self, mut visit: impl FnMut(Site, GId, GState)) {
        // A G enters the list only when its first poll has ended.
        let (threads, _) = thread::in_spans(|id| id == self.id.get());
        let spans = threads.into_iter().map(|it| it.1.span);
        let polls = spans.filter(|span| matches!(span.work, Work::Poll | Work::BlockInPlace));
        let mut unlisted = BTreeMap::from_iter(polls.filter_map(|it| Some((it.task?, it.site))));
        self.list.visit(
            |g| Some((g.meta().site, g.meta().id, g.meta().state())),
            |(site, id, state)| {
                unlisted.remove(&id);
                visit(site, id, state);
            },
        );
        for (id, site) in unlisted {
            visit(site, id, GState::Running);
        }
    }

    /// Gives `visit` each listed G of the runtime and of its `LocalSet`s, with what its polls are.
    /// Returns how many Gs they had at the start, listed or not.
    pub(crate) fn visit_all_gs(&self, mut visit: impl FnMut(GRef, Work)) -> usize {
        let (mut alive, keep) = (self.alive(), |g: &GRef| Some(g.clone()));
        self.list.visit(keep, |g| visit(g, Work::Poll));
        for set in (registry::all().iter()).filter(|it| it.host() == Some(self.id)) {
            alive += set.list().alive(|| 0, || 0);
            set.list().visit(keep, |g| visit(g, Work::LocalPoll));
        }
        alive
    }
}

/// The id of the current runtime, or zero outside one.
#[inline]
pub(crate) fn current_id() -> u64 {
    current::with_current(|current| current.map_or(0, |sched| sched.id.get()))
}

/// The current runtime, if anybody listens to it. A `LocalSet` has no observer of its own.
#[inline]
pub(crate) fn current_if_observed() -> Option<Arc<Sched>> {
    current::with_current(|current| current.ok().filter(|sched| sched.observer.is_on()).cloned())
}

/// Makes the call of a `block_in_place`. With its `site`, the call is no part of the poll around it.
pub(crate) fn in_place<R>(site: Option<Site>, call: impl FnOnce() -> R) -> R {
    // The poll goes on afterwards, and a stall watcher may have gone to sleep during the call.
    let _afterwards = OnDrop(|| {
        if let Some(sched) = current_if_observed() {
            sched.observer.wake_watchers();
        }
    });
    let (runtime, task) = (current_id(), current_g_id());
    let own = OwnRecord::get(runtime);
    let outer = own.record().slot.read().map(|it| it.span);
    let Some((site, outer)) = site.zip(outer) else {
        return call();
    };
    // A dump still finds the task, the closure or the root as what it is.
    let work = match outer.work {
        Work::Poll => Work::BlockInPlace,
        other => other,
    };
    let scope = own.enter(runtime, work);
    let _in_span = scope.begin(outer.task, outer.site);
    let span = Span {
        work: Work::BlockInPlace,
        task,
        site,
    };
    let observed = current_if_observed();
    let _recorded = observed
        .as_ref()
        .map(|it| it.observer.note_span(span, None));
    call()
}
