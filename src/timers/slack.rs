//! How long after its deadline a timer is due.
//!
//! A deadline is rounded up to a grid, so timers that share a grid line cost one wake-up of a
//! thread between them.

use super::NEVER;

/// A timer's slack is at most its length over 2^4.
const FRACTION_BITS: u32 = 4;

/// 2^19 ns is 524 µs, the largest power of two below a millisecond.
const COARSEST_BITS: u32 = 19;

/// The grid of a paused clock, which tests written for tokio count on.
const MILLISECOND: u64 = 1_000_000;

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
