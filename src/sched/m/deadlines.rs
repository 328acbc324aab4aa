//! When the next timer of any P is due, without a look at every P's wheel.
//!
//! The Ps are in groups, each with a bound: no timer of theirs is due before it. A wheel whose own
//! deadline falls below the bound lowers it. The bound is raised only by somebody who finds that it
//! has passed. So Ps that are all busy, and run their own timers, never write it.
//!
//! # No bound stays too high
//! Whoever arms a timer publishes that, **fences**, and lowers the bound. Whoever raises the bound
//! **fences**, and reads the wheels again. So one of them lowers it, and tells the watcher.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use crate::primitive::{AtomicU64, fence};
use crate::timers::{Clock, NEVER, Watcher, Wheel};

/// Ps in a group. With 256 Ps, a look reads 16 bounds and a raise reads 16 wheels.
const GROUP: usize = 16;

/// The wheels of all Ps.
#[derive(Default)]
pub(crate) struct Wheels(boxcar::Vec<Group>);

struct Group {
    bound: Arc<Bound>,
    /// A wheel has only a weak reference to its watch.
    members: [OnceLock<(Arc<Wheel>, Arc<WheelWatch>)>; GROUP],
}

impl Group {
    fn wheels(&self) -> impl Iterator<Item = &Wheel> {
        self.members.iter().map_while(|it| Some(&*it.get()?.0))
    }

    #[inline]
    fn next_deadline(&self, now: u64) -> u64 {
        let of_wheels = || {
            self.wheels()
                .map(Wheel::next_deadline)
                .fold(NEVER, u64::min)
        };
        self.bound.get(now, of_wheels)
    }
}

impl Wheels {
    /// Makes the wheel of a new P. Only one thread at a time may do that, in the order of the indices.
    pub(crate) fn add(
        &self,
        index: usize,
        clock: Arc<Clock>,
        sleeper: Arc<dyn Watcher>,
    ) -> Arc<Wheel> {
        if index % GROUP == 0 {
            self.0.push(Group {
                bound: Bound::new(sleeper),
                members: Default::default(),
            });
        }
        let group = &self.0[index / GROUP];
        let (wheel, _) = group.members[index % GROUP].get_or_init(|| {
            let watch = Arc::new(WheelWatch(group.bound.clone().into()));
            (
                Wheel::new(clock, Arc::<WheelWatch>::downgrade(&watch)),
                watch,
            )
        });
        wheel.clone()
    }

    pub(crate) fn next_deadline(&self, now: u64) -> u64 {
        let of_groups = self.0.iter().map(|(_, group)| group.next_deadline(now));
        of_groups.fold(NEVER, u64::min)
    }

    pub(crate) fn due_by(&self, now: u64) -> impl Iterator<Item = &Wheel> {
        (self.0.iter().map(|(_, group)| group))
            .filter(move |group| group.next_deadline(now) <= now)
            .flat_map(Group::wheels)
            .filter(move |wheel| wheel.next_deadline() <= now)
    }
}

/// The bound of one group.
pub(crate) struct Bound {
    earliest: CachePadded<AtomicU64>,
    sleeper: Arc<dyn Watcher>,
}

impl Bound {
    pub(crate) fn new(sleeper: Arc<dyn Watcher>) -> Arc<Bound> {
        Arc::new(Bound {
            earliest: CachePadded::new(AtomicU64::new(NEVER)),
            sleeper,
        })
    }

    /// The bound, raised first if it has passed. `of_wheels` reads the group's earliest deadline.
    #[inline]
    pub(crate) fn get(&self, now: u64, of_wheels: impl Fn() -> u64) -> u64 {
        let bound = self.earliest.load(Relaxed);
        if bound > now {
            return bound;
        }
        let raised = of_wheels();
        if raised <= now {
            return raised;
        }
        // A swap, so that the next read here is of this value or a later one.
        self.earliest.swap(raised, Relaxed);
        // Pairs with the fence in `WheelWatch::deadline_moved_earlier`.
        fence(SeqCst);
        let deadline = of_wheels();
        if deadline < raised {
            self.lower(deadline);
        }
        deadline.min(raised)
    }

    fn lower(&self, deadline: u64) {
        if deadline < self.earliest.load(Relaxed) {
            self.earliest.fetch_min(deadline, Relaxed);
        }
        self.sleeper.deadline_moved_earlier(deadline);
    }
}

/// What one wheel reports to. Each has its own, since a report counts a reference on it.
pub(crate) struct WheelWatch(pub(crate) CachePadded<Arc<Bound>>);

impl Watcher for WheelWatch {
    fn deadline_moved_earlier(&self, deadline: u64) {
        // Pairs with the fence in `Bound::get`.
        fence(SeqCst);
        self.0.lower(deadline);
    }
}
