//! How long after its deadline a timer is due.
//!
//! A deadline is rounded up to a grid, so timers that share a grid line cost one wake-up of a
//! thread between them. The grid follows the timer's length. When timers [`Crowd`], those of a
//! millisecond and more all share one grid of a millisecond.

use super::NEVER;

/// A timer's slack is at most its length over 2^4.
const FRACTION_BITS: u32 = 4;

/// 2^19 ns is 524 µs, the largest power of two below a millisecond.
const COARSEST_BITS: u32 = 19;

/// tokio's grid: that of a paused clock, which tests count on, and that of a crowd.
pub(super) const MILLISECOND: u64 = 1_000_000;

/// Timers that come due on one wheel within a millisecond, from which they are a crowd.
const CROWD: u32 = 4;

/// The grid for a timer on a running clock, as a power of two of nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slack(u8);

impl Slack {
    /// For a timer that has `length` nanoseconds to go.
    #[inline]
    pub(super) fn for_length(length: u64) -> Slack {
        Slack(((length >> FRACTION_BITS) | 1).ilog2().min(COARSEST_BITS) as u8)
    }

    #[inline]
    pub(super) fn due(self, deadline: u64) -> u64 {
        let mask: u64 = (1 << self.0) - 1;
        deadline.checked_add(mask).map_or(NEVER, |sum| sum & !mask)
    }
}

/// When a timer that is armed at `now` is due. On a running clock, a past deadline has no slack.
#[inline]
pub(super) fn due(deadline: u64, now: u64, paused: bool) -> u64 {
    if paused {
        deadline
            .checked_next_multiple_of(MILLISECOND)
            .unwrap_or(NEVER)
    } else {
        Slack::for_length(deadline.saturating_sub(now)).due(deadline)
    }
}

/// Counts the timers that a wheel has fired lately.
#[derive(Default)]
pub(super) struct Crowd {
    /// The millisecond in which the last one fired, and how many did then.
    millisecond: u64,
    fired: u32,
    /// The last millisecond that had a crowd.
    crowded_in: Option<u64>,
}

impl Crowd {
    pub(super) fn count(&mut self, now: u64) {
        let millisecond = now / MILLISECOND;
        let before = if millisecond == self.millisecond {
            self.fired
        } else {
            0
        };
        (self.millisecond, self.fired) = (millisecond, before.saturating_add(1));
        if self.fired >= CROWD {
            self.crowded_in = Some(millisecond);
        }
    }

    /// When a timer of a millisecond or more is due, if the last timers to fire were a crowd.
    #[inline]
    #[cfg(feature = "time")]
    pub(super) fn due(&self, deadline: u64) -> Option<u64> {
        let crowded = self.crowded_in.is_some_and(|at| at + 1 >= self.millisecond);
        crowded.then(|| deadline.checked_next_multiple_of(MILLISECOND))?
    }
}

#[cfg(all(test, feature = "time", not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn timers_share_the_millisecond_while_they_crowd_and_not_after() {
        let mut crowd = Crowd::default();
        let mut due_after = |millisecond: u64, fired| {
            (0..fired).for_each(|_| crowd.count(millisecond * MILLISECOND));
            crowd.due(90_200_000)
        };
        assert_eq!(due_after(1, 3), None);
        assert_eq!(due_after(2, 4), Some(91_000_000));
        assert_eq!(due_after(3, 1), Some(91_000_000));
        assert_eq!(due_after(4, 1), None);
    }
}
