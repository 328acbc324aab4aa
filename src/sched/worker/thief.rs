//! Keeps an M from stealing more often than that pays.
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. A few polls of a hundred nanoseconds do not make up for that. So after such a poor
//! haul the M waits before it steals again, twice as long each time. Meanwhile the owner runs
//! those Gs itself, or they pile up into a haul that is worth the trip.

use std::cell::Cell;
use std::time::Duration;

use crate::sched::m::spin::SpinPolicy;
use crate::sched::tuning::{STEAL_WAIT_MAX, STEAL_WAIT_MIN, TINY_POLL, WORTHWHILE_HAUL};

/// What an M remembers of its searches.
#[derive(Default)]
pub(crate) struct Thief {
    /// The M is counted among those that spin.
    pub(crate) spinning: Cell<bool>,
    pub(crate) spin: SpinPolicy,
    pub(crate) backoff: StealBackoff,
    pub(crate) neighbour: Cell<Glance>,
}

/// The P that an M keeps an eye on, its count of polls, and when that was read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Glance {
    pub(crate) index: usize,
    pub(crate) polls: u64,
    pub(crate) at: u64,
}

/// One M's record of its steals. Times are on the runtime's clock.
#[derive(Default)]
pub(crate) struct StealBackoff {
    /// When the haul that the M is working on came, and how many polls the M had made by then.
    haul: Cell<Option<(u64, u64)>>,
    wait: Cell<Duration>,
    not_before: Cell<u64>,
}

impl StealBackoff {
    /// The time from which the M may steal again.
    pub(crate) fn not_before(&self) -> u64 {
        self.not_before.get()
    }

    pub(crate) fn stole(&self, now: u64, polls: u64) {
        self.haul.set(Some((now, polls)));
    }

    /// The M has run out of work. Judges the haul, if there was one.
    pub(crate) fn ran_dry(&self, now: u64, polls: u64) {
        let Some((came_at, polls_before)) = self.haul.take() else {
            return;
        };
        let lasted = now.saturating_sub(came_at);
        let tiny = lasted < (polls - polls_before) * TINY_POLL.as_nanos() as u64;
        let wait = match (tiny, lasted < WORTHWHILE_HAUL.as_nanos() as u64) {
            (true, true) => (2 * self.wait.get()).clamp(STEAL_WAIT_MIN, STEAL_WAIT_MAX),
            // It may only have drawn the victim's Gs over to this core.
            (true, false) => self.wait.get(),
            (false, _) => self.wait.get() / 4,
        };
        self.wait.set(wait);
        self.not_before.set(now + wait.as_nanos() as u64);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The microseconds of waiting after each of these hauls, given as microseconds and polls.
    fn waits(hauls: &[(u64, u64)]) -> Vec<u64> {
        let backoff = StealBackoff::default();
        let wait = |&(lasted, polls): &(u64, u64)| {
            backoff.stole(0, 0);
            backoff.ran_dry(lasted * 1000, polls);
            backoff.not_before() / 1000 - lasted
        };
        hauls.iter().map(wait).collect()
    }

    #[test]
    fn poor_hauls_double_the_wait_up_to_its_limit() {
        assert_eq!(waits(&[(3, 30); 8]), [1, 2, 4, 8, 16, 32, 64, 64]);
    }

    #[test]
    fn a_long_haul_adds_no_wait_and_real_polls_end_it() {
        assert_eq!(waits(&[(500, 5000), (8, 1)]), [0, 0]);
        let (poor, real) = ((3, 30), (8, 1));
        assert_eq!(waits(&[poor, poor, poor, real, real]), [1, 2, 4, 1, 0]);
    }
}
