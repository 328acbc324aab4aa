//! The steal rule, and what an M remembers of the Ps that it might steal from.
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. So a thief takes only Gs that would wait for longer where they are than the move
//! costs: behind a backlog, or behind a poll that does not end.

use std::cell::{Cell, RefCell};

use crate::sched::m::spin::{Backoff, SpinPolicy};
use crate::sched::tuning::{MOVE, Nanos, TURN};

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
    /// The steal rule. The thief has `own_backlog` to work off first, and has been searching for
    /// work for `watched`.
    pub(crate) fn judge(&mut self, glance: Glance, own_backlog: Nanos, watched: Nanos) -> Prospect {
        let has_gs = glance.in_ring > 0 || glance.has_next;
        let unchanged = self.waiting.filter(|&(polls, _)| polls == glance.polls);
        self.waiting = has_gs.then(|| unchanged.unwrap_or((glance.polls, glance.at)));
        let pushed = (self.pushes.replace(glance.pushes)).is_some_and(|old| old != glance.pushes);

        let stood_still = self.waiting.map_or(0, |(_, since)| glance.at - since);
        let wait = stood_still.max(glance.in_ring as Nanos * glance.mean_poll);
        // A thief takes half, and queues that behind its own Gs. So the stolen Gs gain only if the
        // victim's backlog is more than twice the thief's.
        let pays = wait >= MOVE + 2 * own_backlog;
        // After a turn of searching, steal even from a short ring. If that ring never empties, its
        // P has work for two, and this one would otherwise nap beside it for ever.
        let lasts = watched >= TURN;
        match (glance.in_ring > 0, glance.has_next) {
            (true, _) if pays || lasts => Prospect::StealHalf,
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
    /// Whether to look at the sockets just before parking.
    pub(crate) last_look: Backoff,
    /// One for each P, by its index.
    sightings: RefCell<Vec<Sighting>>,
    /// The P that this M last looked at while it had work of its own.
    neighbour: Cell<usize>,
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

    /// The next of `count` Ps in turn, leaving out the M's `own`.
    pub(crate) fn next_neighbour(&self, own: usize, count: usize) -> usize {
        let next = (self.neighbour.get() + 1) % count;
        self.neighbour
            .set((next + usize::from(next == own)) % count);
        self.neighbour.get()
    }
}
