//! Whose turn it is on a busy P: `run_next`'s, the ring's, the global queue's or the sockets'.

use std::cell::Cell;

use crate::sched::tuning::{POLLS_PER_LOOK, RUN_NEXT_STREAK, TIME_PER_BATCH, TIME_PER_LOOK};

/// What a look is to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Due {
    pub(crate) global: bool,
    pub(crate) events: bool,
}

struct Countdown {
    /// The user's interval. Without one it follows how long polls take.
    fixed: Option<u32>,
    left: Cell<u32>,
}

impl Countdown {
    fn new(fixed: Option<u32>) -> Self {
        Self {
            fixed,
            left: Cell::new(fixed.unwrap_or(POLLS_PER_LOOK)),
        }
    }

    fn expire(&self, polls: u32, adaptive: u32, early: bool) -> bool {
        let left = self.left.get().saturating_sub(polls);
        let due = left == 0 || early;
        self.left.set(if due {
            self.fixed.unwrap_or(adaptive)
        } else {
            left
        });
        due
    }
}

pub(crate) struct Pace {
    global: Countdown,
    events: Countdown,
    /// Polls since the last look, and how many there may be.
    polls: Cell<u32>,
    limit: Cell<u32>,
    looked_at: Cell<u64>,
}

impl Pace {
    pub(crate) fn new(global_interval: Option<u32>, event_interval: Option<u32>) -> Self {
        let (global, events) = (
            Countdown::new(global_interval),
            Countdown::new(event_interval),
        );
        let limit = global.left.get().min(events.left.get());
        Self {
            global,
            events,
            polls: Cell::new(0),
            limit: Cell::new(limit),
            looked_at: Cell::new(0),
        }
    }

    /// Leaves the time before `now`, when the M had no P, out of the estimate.
    pub(crate) fn restart(&self, now: u64) {
        self.looked_at.set(now);
    }

    /// Counts a poll that is about to be made. True if a look comes first.
    #[inline]
    pub(crate) fn tick(&self) -> bool {
        self.polls.set(self.polls.get() + 1);
        self.polls.get() >= self.limit.get()
    }

    /// Would the next [`tick`](Self::tick) ask for a look?
    #[inline]
    pub(crate) fn look_is_next(&self) -> bool {
        self.polls.get() + 1 >= self.limit.get()
    }

    /// Says what this look covers, and plans the next. One that is `early` covers everything.
    pub(crate) fn look(&self, now: u64, early: bool) -> Due {
        let polls = self.polls.replace(0);
        let elapsed = now.saturating_sub(self.looked_at.replace(now)).max(1);
        let fitting = u64::from(polls) * TIME_PER_LOOK.as_nanos() as u64 / elapsed;
        let adaptive = fitting.clamp(1, POLLS_PER_LOOK.into()) as u32;
        let due = Due {
            global: self.global.expire(polls, adaptive, early),
            events: self.events.expire(polls, adaptive, early),
        };
        self.limit
            .set(self.global.left.get().min(self.events.left.get()));
        due
    }
}

pub(crate) struct Fairness {
    pub(crate) pace: Pace,
    /// Gs run from `run_next` in this time slice.
    streak: Cell<u32>,
    /// The polls that this M has made, and how many of them came before it last asked for sockets.
    polls: Cell<u64>,
    polls_at_netpoll: Cell<u64>,
    /// The count of polls at which all that was queued then will have run.
    round_ends_at: Cell<u64>,
    /// When a check last took a whole batch from the global queue.
    batch_taken_at: Cell<u64>,
    /// The count of polls up to which the P's own Gs come before the global queue.
    own_turn_until: Cell<u64>,
}

impl Fairness {
    pub(crate) fn new(pace: Pace) -> Self {
        Self {
            pace,
            streak: Cell::new(0),
            polls: Cell::new(0),
            polls_at_netpoll: Cell::new(0),
            round_ends_at: Cell::new(0),
            batch_taken_at: Cell::new(0),
            own_turn_until: Cell::new(0),
        }
    }

    #[inline]
    pub(crate) fn polls(&self) -> u64 {
        self.polls.get()
    }

    #[inline]
    pub(crate) fn count_poll(&self) {
        self.polls.set(self.polls.get() + 1);
    }

    #[inline]
    pub(crate) fn run_next_may_go(&self) -> bool {
        self.streak.get() < RUN_NEXT_STREAK
    }

    #[inline]
    pub(crate) fn run_next_went(&self) {
        self.streak.set(self.streak.get() + 1);
    }

    #[inline]
    pub(crate) fn end_streak(&self) {
        self.streak.set(0);
    }

    pub(crate) fn is_own_turn(&self) -> bool {
        self.polls() < self.own_turn_until.get()
    }

    pub(crate) fn give_own_turn(&self, polls: u64) {
        self.own_turn_until.set(self.polls() + polls);
    }

    pub(crate) fn batch_is_due(&self, now: u64) -> bool {
        now >= self.batch_taken_at.get() + TIME_PER_BATCH.as_nanos() as u64
    }

    pub(crate) fn took_batch(&self, now: u64) {
        self.batch_taken_at.set(now);
    }

    pub(crate) fn asked_for_sockets(&self) {
        self.polls_at_netpoll.set(self.polls());
    }

    #[inline]
    pub(crate) fn polls_since_sockets(&self) -> u64 {
        self.polls() - self.polls_at_netpoll.get()
    }

    pub(crate) fn begin_round(&self, queued: usize) {
        self.round_ends_at.set(self.polls() + queued as u64 + 2);
    }

    pub(crate) fn round_is_over(&self) -> bool {
        self.polls() >= self.round_ends_at.get()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The polls at which the global queue and the events are looked at, when each takes `nanos`.
    fn looks(pace: &Pace, nanos: u64, polls: u64) -> (Vec<u64>, Vec<u64>) {
        let (mut global, mut events) = (Vec::new(), Vec::new());
        for poll in (1..=polls).filter(|_| pace.tick()) {
            let due = pace.look(poll * nanos, false);
            global.extend(due.global.then_some(poll));
            events.extend(due.events.then_some(poll));
        }
        (global, events)
    }

    #[test]
    fn fast_polls_get_a_look_every_61() {
        assert_eq!(
            looks(&Pace::new(None, None), 100, 190),
            (vec![61, 122, 183], vec![61, 122, 183])
        );
    }

    #[test]
    fn slow_polls_get_a_look_every_200_microseconds() {
        assert_eq!(looks(&Pace::new(None, None), 50_000, 70).0, [61, 65, 69]);
        assert_eq!(looks(&Pace::new(None, None), 5_000_000, 63).0, [61, 62, 63]);
    }

    #[test]
    fn intervals_that_the_user_has_set_hold_however_slow_polls_are() {
        let pace = Pace::new(Some(3), Some(5));
        assert_eq!(looks(&pace, 5_000_000, 10), (vec![3, 6, 9], vec![5, 10]));
    }
}
