//! The scheduler as an onlooker sees it: polls told to the observer, and counts read from outside.
//!
//! Nothing here takes part in scheduling.

use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::g::{G, GId, Site, State};
use super::{Sched, context};
use crate::coop::Budget;
use crate::primitive::Mutex;
use crate::trace::{Entered, Span, Work};

/// The spawn site of the G that a thread is polling, if the list of Gs does not have that one yet.
#[derive(Default)]
pub(super) struct FirstPoll(CachePadded<AtomicCell<Option<Site>>>);

#[derive(Default)]
pub(super) struct FirstPolls(Mutex<Vec<Weak<FirstPoll>>>);

impl FirstPolls {
    pub(super) fn add(&self) -> Arc<FirstPoll> {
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
    /// Ms that are in `block_in_place` without their P.
    pub(crate) in_place_ms: usize,
    /// Ms that are still in the poll during which they lost their P.
    pub(crate) retaken_ms: usize,
    pub(crate) running_closures: usize,
    pub(crate) waiting_closures: usize,
}

impl Sched {
    /// Polls an async G on the P that `p` names.
    #[inline(always)]
    pub(super) fn poll(&self, g: G, first: &FirstPoll, p: impl FnOnce() -> Option<usize>) {
        let is_first: bool = g.meta().place().is_none();
        if !is_first && !self.observer.wants_spans() {
            return g.run(Budget::FULL);
        }
        first.0.store(is_first.then_some(g.meta().site));
        if self.observer.wants_spans() {
            self.run_observed(g, Work::Poll, p());
        } else {
            g.run(Budget::FULL);
        }
        first.0.store(None);
    }

    #[cold]
    #[inline(never)]
    pub(super) fn run_observed(&self, g: G, work: Work, p: Option<usize>) {
        let _span: Option<Entered> = self.observer.enter(Span {
            work,
            task: Some(g.meta().id),
            site: g.meta().site,
            p,
        });
        g.run(match work {
            Work::Closure => Budget::UNLIMITED,
            _ => Budget::FULL,
        });
    }

    /// Begins a span that is no G's poll, if anybody listens.
    #[inline]
    pub(super) fn observe_call(&self, work: Work, site: Site) -> Option<Entered> {
        self.observer.wants_spans().then(|| {
            self.observer.enter(Span {
                work,
                task: context::current_g_id(),
                site,
                p: None,
            })
        })?
    }

    pub(crate) fn census(&self) -> Census {
        let (in_place_ms, retaken_ms): (usize, usize) = self.detached.in_place_and_retaken();
        let (running_closures, waiting_closures): (usize, usize) =
            self.closures.running_and_waiting();
        let idle = |index: usize| {
            self.p(index)
                .is_some_and(|p| p.parks_and_unparks.get() % 2 == 1)
        };
        Census {
            idle_ps: (0..self.procs()).filter(|&index| idle(index)).count(),
            spinning_ms: self.idle.spinning(),
            parked_ms: self.idle.parked_ms(),
            in_place_ms,
            retaken_ms,
            running_closures,
            waiting_closures,
        }
    }

    /// Shows `visit` each async G that has begun a poll and not ended, under no lock. One that is
    /// in its first poll comes without its id.
    pub(crate) fn visit_gs(&self, mut visit: impl FnMut(Site, Option<GId>, State)) {
        self.list
            .visit(|site, id, state| visit(site, Some(id), state));
        let threads: Vec<Weak<FirstPoll>> = self.first_polls.0.lock().clone();
        threads
            .iter()
            .filter_map(|first| first.upgrade()?.0.load())
            .for_each(|site| visit(site, None, State::Running));
    }
}

/// The current runtime, if anybody listens to it. A `LocalSet` has no observer of its own.
#[inline]
pub(super) fn current_if_observed() -> Option<Arc<Sched>> {
    context::with_current(|current| {
        current
            .ok()
            .filter(|sched| sched.observer.wants_spans())
            .cloned()
    })
}
