//! The steal rule, and what an M remembers of the Ps that it might steal from.
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. So a thief takes only Gs that would wait for longer where they are than the move
//! costs: behind a backlog, or behind a poll that does not end.

use std::cell::{Cell, RefCell};

use crate::sched::m::spin::SpinPolicy;
use crate::sched::tuning::{MOVE, Nanos};

/// One look at another P.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Glance {
    pub(crate) at: Nanos,
    pub(crate) polls: u64,
    pub(crate) pushes: usize,
    pub(crate) in_ring: usize,
    pub(crate) has_next: bool,
    pub(crate) mean_poll: Nanos,
}

/// What to do about that P, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Prospect {
    Nothing,
    /// A G is in its `run_next`. A second look will tell whether it is kept waiting.
    WaitForNext,
    /// Gs pass through its ring, and get their turn soon enough.
    WaitForBacklog,
    StealNext,
    StealHalf,
}

/// What is kept of the earlier looks at one P.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sighting {
    /// The P's count of polls when Gs were seen waiting, and since when that has not changed.
    waiting: Option<(u64, Nanos)>,
    pushes: Option<usize>,
}

impl Sighting {
    /// The steal rule.
    pub(crate) fn judge(&mut self, glance: Glance) -> Prospect {
        let has_gs = glance.in_ring > 0 || glance.has_next;
        let unchanged = self.waiting.filter(|&(polls, _)| polls == glance.polls);
        self.waiting = has_gs.then(|| unchanged.unwrap_or((glance.polls, glance.at)));
        let pushed = (self.pushes.replace(glance.pushes)).is_some_and(|old| old != glance.pushes);

        let stood_still = self.waiting.map_or(0, |(_, since)| glance.at - since);
        let wait = stood_still.max(glance.in_ring as Nanos * glance.mean_poll);
        let pays = wait >= MOVE;
        match (glance.in_ring > 0, glance.has_next) {
            (true, _) if pays => Prospect::StealHalf,
            (false, true) if pays => Prospect::StealNext,
            (in_ring, _) if in_ring || pushed => Prospect::WaitForBacklog,
            (_, true) => Prospect::WaitForNext,
            (_, false) => Prospect::Nothing,
        }
    }
}

#[derive(Default)]
pub(crate) struct Thief {
    /// The M is counted among those that spin.
    spinning: Cell<bool>,
    spin: SpinPolicy,
    /// Its last search has seen Gs that were not worth taking.
    pub(crate) has_declined: Cell<bool>,
    /// One for each P, by its index.
    sightings: RefCell<Vec<Sighting>>,
}

impl Thief {
    #[inline]
    pub(crate) fn is_spinning(&self) -> bool {
        self.spinning.get()
    }

    /// Returns whether it was.
    #[inline]
    pub(crate) fn set_spinning(&self, spinning: bool) -> bool {
        self.spinning.replace(spinning)
    }

    pub(crate) fn spin_policy(&self) -> &SpinPolicy {
        &self.spin
    }

    pub(crate) fn sighting<R>(&self, p: usize, visit: impl FnOnce(&mut Sighting) -> R) -> R {
        let mut sightings = self.sightings.borrow_mut();
        if sightings.len() <= p {
            sightings.resize(p + 1, Sighting::default());
        }
        visit(&mut sightings[p])
    }
}
