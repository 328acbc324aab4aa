//! Keeps an M from stealing more often than that pays.
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. A few polls of a hundred nanoseconds do not make up for that. So after such a poor
//! haul the M waits before it steals again, twice as long each time. Meanwhile the owner runs
//! those Gs itself, or they pile up into a haul that is worth the trip.

use std::cell::Cell;
use std::time::Duration;

use super::tuning::{STEAL_WAIT_MAX, STEAL_WAIT_MIN, TINY_POLL, WORTHWHILE_HAUL};

/// One M's record of its steals. Times are on the runtime's clock.
#[derive(Default)]
pub(super) struct Thrift {
    /// When the haul that the M is working on came, and how many polls the M had made by then.
    haul: Cell<Option<(u64, u64)>>,
    wait: Cell<Duration>,
    not_before: Cell<u64>,
}

impl Thrift {
    /// The time from which the M may steal again.
    pub(super) fn not_before(&self) -> u64 {
        self.not_before.get()
    }

    pub(super) fn stole(&self, now: u64, polls: u64) {
        self.haul.set(Some((now, polls)));
    }

    /// The M has run out of work. Judges the haul, if there was one.
    pub(super) fn ran_dry(&self, now: u64, polls: u64) {
        let Some((came_at, polls_before)) = self.haul.take() else {
            return;
        };
        let lasted: u64 = now.saturating_sub(came_at);
        let tiny: bool = lasted < (polls - polls_before) * TINY_POLL.as_nanos() as u64;
        let wait: Duration = match (tiny, lasted < WORTHWHILE_HAUL.as_nanos() as u64) {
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
        let thrift = Thrift::default();
        let wait = |&(lasted, polls): &(u64, u64)| {
            thrift.stole(0, 0);
            thrift.ran_dry(lasted * 1000, polls);
            thrift.not_before() / 1000 - lasted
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
