//! The scheduler as an onlooker sees it: spans told to the observer, and counts read from outside.
//!
//! Nothing here takes part in scheduling.

use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::{Sched, current};
use crate::observe::{Entered, Observer, Span, Work};
use crate::primitive::Mutex;
use crate::sched::g::current::current_g_id;
use crate::sched::g::meta::{GId, GState, Site};
use crate::sched::g::raw::GRef;
use crate::sched::g::registry;

/// The spawn site of the G that a thread is polling, if the list of Gs does not have that one yet.
#[derive(Default)]
pub(crate) struct FirstPoll(pub(crate) CachePadded<AtomicCell<Option<Site>>>);

#[derive(Default)]
pub(crate) struct FirstPolls(Mutex<Vec<Weak<FirstPoll>>>);

impl FirstPolls {
    pub(crate) fn add(&self) -> Arc<FirstPoll> {
        let new: Arc<FirstPoll> = Arc::default();
        let mut all = self.0.lock();
        all.retain(|first| first.strong_count() > 0);
        all.push(Arc::downgrade(&new));
        new
    }
}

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

impl AsRef<Observer> for Sched {
    fn as_ref(&self) -> &Observer {
        &self.observer
    }
}

impl Sched {
    /// Begins a span that is no G's poll, if anybody listens.
    #[inline]
    pub(crate) fn observe_call(&self, work: Work, site: Site) -> Option<Entered> {
        self.observer.wants_spans().then(|| {
            self.observer.enter(Span {
                work,
                task: current_g_id(),
                site,
                p: None,
            })
        })?
    }

    pub(crate) fn census(&self) -> Census {
        let (_running, waiting_closures) = self.closures.running_and_waiting();
        let slow = self.slow();
        let (retaken_ms, slow_gs) = (slow.load().all, slow.waiting());
        drop(slow);
        let idle = |index: usize| {
            self.p(index)
                .is_some_and(|p| p.parks_and_unparks.get() % 2 == 1)
        };
        Census {
            idle_ps: (0..self.workers()).filter(|&index| idle(index)).count(),
            spinning_ms: self.idle.spinning(),
            parked_ms: self.idle.parked_ms(),
            retaken_ms,
            slow_gs,
            waiting_closures,
        }
    }

    /// Shows `visit` each async G that has begun a poll and not ended, under no lock. One that is
    /// in its first poll comes without its id.
    pub(crate) fn visit_gs(&self, mut visit: impl FnMut(Site, Option<GId>, GState)) {
        self.list.visit(
            |g| Some((g.meta().site, g.meta().id, g.meta().state())),
            |(site, id, state)| visit(site, Some(id), state),
        );
        self.visit_first_polls(|site| visit(site, None, GState::Running));
    }

    pub(crate) fn visit_first_polls(&self, visit: impl FnMut(Site)) {
        let threads = self.first_polls.0.lock().clone();
        (threads.iter().filter_map(|first| first.upgrade()?.0.load())).for_each(visit);
    }

    /// As `GList::visit`, for the runtime and then its `LocalSet`s. `visit` gets true for those.
    /// Returns how many Gs they had at the start, listed or not.
    pub(crate) fn visit_all_gs<T>(
        &self,
        mut read: impl FnMut(&GRef) -> Option<T>,
        mut visit: impl FnMut(T, bool),
    ) -> usize {
        let mut alive = self.alive();
        self.list.visit(&mut read, |found| visit(found, false));
        for set in (registry::all().iter()).filter(|it| it.host() == Some(self.id)) {
            alive += set.list().alive(|| 0, || 0);
            set.list().visit(&mut read, |found| visit(found, true));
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
    current::with_current(|current| {
        current
            .ok()
            .filter(|sched| sched.observer.wants_spans())
            .cloned()
    })
}
