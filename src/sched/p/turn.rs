//! The first rule: whose turn it is on a P.
//!
//! The P's own Gs run for 61 polls or 200 µs. Then come the timers and the sockets, and the global
//! queue for as long again. So a stream of quick Gs from outside is served whole between two slow
//! polls, and slow ones from outside get one poll each. The overflow of the rings, and whatever has
//! queued behind it, instead gets one poll and the room in the ring. Within the P's own turn,
//! `run_next` goes a fixed number of times in a row, and then the ring's oldest G.
//!
//! Reading the clock costs as much as a short poll. So a turn is planned as a number of polls, by
//! the mean of recent ones, and sysmon ends one that lasts much longer than planned.
//!
//! This is only state and arithmetic. All counts are of the polls in the P's `Status`.

use crate::sched::config::Config;
use crate::sched::tuning::{MOVE, Nanos, POLLS_PER_CHECK, RUN_NEXT_STREAK, TIME_SLICE, TURN};

/// What gets a turn after the P's own Gs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Due {
    pub(crate) global: bool,
    pub(crate) events: bool,
}

/// A number of polls between two turns that the user may have set, and the count at which it ends.
#[derive(Clone, Copy, Default)]
struct Interval {
    polls: Option<u32>,
    ends_at: u64,
}

impl Interval {
    /// Has the interval ended? If so, the next begins. One that is not set ends with every turn.
    fn end(&mut self, polls: u64, is_early: bool) -> bool {
        let has_ended = is_early || polls >= self.ends_at;
        if has_ended {
            self.ends_at = polls + self.polls.map_or(0, u64::from);
        }
        has_ended
    }

    fn next_end(self, otherwise: u64) -> u64 {
        self.polls.map_or(otherwise, |_| self.ends_at)
    }
}

/// It goes with the P from one M to the next. A retake starts a new one.
#[derive(Default)]
pub(crate) struct Turn {
    /// The time and the count up to which polls are in the mean.
    booked: (Nanos, u64),
    mean_poll: Nanos,
    global: Interval,
    events: Interval,
    /// Gs that have run from `run_next` in a row.
    streak: u32,
    /// The count when the sockets were last asked, and when all that they woke then will have run.
    sockets_asked_at: u64,
    round_ends_at: u64,
    /// The next poll is watched for how long it runs on after a wake.
    pub(crate) samples: bool,
}

impl Turn {
    /// Until polls have been measured they count as long: each is a turn, and worth a steal.
    pub(crate) fn new(config: &Config) -> Turn {
        Turn::with_intervals(config.global_queue_interval, config.event_interval)
    }

    fn with_intervals(global: Option<u32>, events: Option<u32>) -> Turn {
        Turn {
            mean_poll: TURN,
            global: Interval {
                polls: global,
                ends_at: 0,
            },
            events: Interval {
                polls: events,
                ends_at: 0,
            },
            ..Turn::default()
        }
    }

    /// Takes the polls up to `now` into the mean. Returns their time, and their number.
    pub(crate) fn book(&mut self, now: Nanos, polls: u64) -> (Nanos, u64) {
        let (since, before) = std::mem::replace(&mut self.booked, (now, polls));
        // Capped, or one stalled poll would inflate the mean for long after.
        let spent = now
            .saturating_sub(since)
            .min(TIME_SLICE.as_nanos() as Nanos);
        if let Some(each) = spent.checked_div(polls - before) {
            self.mean_poll = self.mean_poll.midpoint(each);
        }
        (spent, polls - before)
    }

    /// Goes on after a search, an idle time or the global queue's turn, which the mean leaves out.
    pub(crate) fn resume(&mut self, now: Nanos, polls: u64) {
        self.booked = (now, polls);
    }

    /// When the P last booked its polls, or resumed.
    #[inline]
    pub(crate) fn booked_at(&self) -> Nanos {
        self.booked.0
    }

    pub(crate) fn mean_poll(&self) -> Nanos {
        self.mean_poll
    }

    /// Polls that are long enough to afford it are all sampled, and of the others one in each turn.
    pub(crate) fn end_sample(&mut self) {
        self.samples = self.mean_poll >= MOVE;
    }

    /// Says what follows the P's own turn. After one that sysmon has ended, everything does.
    pub(crate) fn end(&mut self, polls: u64, is_nudged: bool) -> Due {
        self.samples = true;
        Due {
            global: self.global.end(polls, is_nudged),
            events: self.events.end(polls, is_nudged),
        }
    }

    /// The count at which a turn that begins now ends. It has at least one poll.
    pub(crate) fn plan(&self, polls: u64) -> u64 {
        let end = polls + (TURN / self.mean_poll.max(1)).clamp(1, POLLS_PER_CHECK.into());
        self.global
            .next_end(end)
            .min(self.events.next_end(end))
            .max(polls + 1)
    }

    #[inline]
    pub(crate) fn run_next_may_go(&self) -> bool {
        self.streak < RUN_NEXT_STREAK
    }

    #[inline]
    pub(crate) fn run_next_went(&mut self) {
        self.streak += 1;
    }

    #[inline]
    pub(crate) fn end_streak(&mut self) {
        self.streak = 0;
    }

    /// Did the G that is being polled come from the ring?
    #[inline]
    pub(crate) fn is_from_ring(&self) -> bool {
        self.streak == 0
    }

    /// Notes a look at the sockets. If it has woken any, a round lasts until the `queued` Gs in the
    /// ring, and the one in `run_next`, have run.
    pub(crate) fn asked_sockets(&mut self, polls: u64, queued: Option<usize>) {
        self.sockets_asked_at = polls;
        self.round_ends_at = queued.map_or(self.round_ends_at, |gs| polls + gs as u64 + 1);
    }

    #[inline]
    pub(crate) fn polls_since_sockets(&self, polls: u64) -> u64 {
        polls - self.sockets_asked_at
    }

    /// Before the round is over, new events would only queue up behind the last ones.
    pub(crate) fn round_is_over(&self, polls: u64) -> bool {
        polls >= self.round_ends_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A turn whose polls have each taken `nanos`, and its count of polls.
    fn after_polls_of(nanos: Nanos) -> (Turn, u64) {
        let mut turn = Turn::with_intervals(None, None);
        (1..=30).for_each(|polls| _ = turn.book(polls * nanos, polls));
        (turn, 30)
    }

    #[test]
    fn a_turn_is_61_polls_or_200_microseconds_and_at_least_one_poll() {
        let lengths = [100, 10_000, 5_000_000].map(|nanos| {
            let (turn, polls) = after_polls_of(nanos);
            turn.plan(polls) - polls
        });
        assert_eq!(lengths, [61, 20, 1]);
    }

    #[test]
    fn an_idle_time_is_not_taken_for_a_poll() {
        let (mut turn, polls) = after_polls_of(100);
        turn.resume(1_000_000_000, polls);
        assert_eq!(turn.book(1_000_000_100, polls + 1), (100, 1));
    }

    #[test]
    fn the_users_intervals_hold_unless_sysmon_ends_the_turn() {
        let mut turn = Turn::with_intervals(Some(3), Some(7));
        let mut polls = 0;
        let ends = [(); 5].map(|()| {
            let (at, Due { global, events }) = (polls, turn.end(polls, false));
            polls = turn.plan(polls);
            (at, global, events)
        });
        let expected = [
            (0, true, true),
            (3, true, false),
            (6, true, false),
            (7, false, true),
            (9, true, false),
        ];
        assert_eq!(ends, expected);
        assert_eq!(
            turn.end(10, true),
            Due {
                global: true,
                events: true
            }
        );
    }
}
