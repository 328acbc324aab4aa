//! Keeps an M from fetching work from other threads more often than that pays.
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. A few polls of a hundred nanoseconds do not make up for that. So after such a poor
//! haul the M waits before it fetches again, twice as long each time. Meanwhile the owner runs
//! those Gs itself, or they pile up into a haul that is worth the trip.

use std::cell::Cell;
use std::time::Duration;

use super::tuning::{TINY_POLL, WORTHWHILE_HAUL};

/// The wait after a first poor haul.
const FIRST_WAIT: u64 = 1000;

/// One M's record of one source of work. Times are on the runtime's clock.
pub(super) struct Thrift {
    longest_wait: u64,
    /// When the haul that the M is working on came, and how many polls the M had made by then.
    haul: Cell<Option<(u64, u64)>>,
    wait: Cell<u64>,
    not_before: Cell<u64>,
}

impl Thrift {
    pub(super) fn new(longest_wait: Duration) -> Self {
        Self {
            longest_wait: longest_wait.as_nanos() as u64,
            haul: Cell::new(None),
            wait: Cell::new(0),
            not_before: Cell::new(0),
        }
    }

    /// The time from which the M may fetch again.
    pub(super) fn not_before(&self) -> u64 {
        self.not_before.get()
    }

    pub(super) fn fetched(&self, now: u64, polls: u64) {
        self.haul.set(Some((now, polls)));
    }

    /// The M has run out of work. Judges the haul, if there was one.
    pub(super) fn ran_dry(&self, now: u64, polls: u64) {
        let Some((came_at, polls_before)) = self.haul.take() else {
            return;
        };
        let lasted: u64 = now.saturating_sub(came_at);
        let poor: bool = lasted < WORTHWHILE_HAUL.as_nanos() as u64
            && lasted < (polls - polls_before) * TINY_POLL.as_nanos() as u64;
        self.wait.set(match poor {
            true => (2 * self.wait.get()).max(FIRST_WAIT).min(self.longest_wait),
            false => self.wait.get() / 4,
        });
        self.not_before.set(now + self.wait.get());
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The wait after each of these hauls, given as their nanoseconds and polls.
    fn waits(hauls: &[(u64, u64)]) -> Vec<u64> {
        let thrift = Thrift::new(Duration::from_micros(5));
        let wait = |&(lasted, polls): &(u64, u64)| {
            thrift.fetched(0, 0);
            thrift.ran_dry(lasted, polls);
            thrift.not_before() - lasted
        };
        hauls.iter().map(wait).collect()
    }

    #[test]
    fn poor_hauls_double_the_wait_up_to_its_limit() {
        assert_eq!(waits(&[(3000, 30); 5]), [1000, 2000, 4000, 5000, 5000]);
    }

    #[test]
    fn a_long_haul_or_one_of_real_polls_earns_no_wait() {
        assert_eq!(waits(&[(500_000, 5000), (4000, 1)]), [0, 0]);
        assert_eq!(waits(&[(100, 1), (4000, 1), (4000, 1)]), [1000, 250, 62]);
    }
}
