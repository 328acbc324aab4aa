//! Counts an M's polls down to its next fairness check, and to the end of a streak or a round.

use std::cell::Cell;

use crate::sched::tuning::{RUN_NEXT_STREAK, SHORTEST_STREAK};

/// What a check is to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Due {
    pub(crate) global: bool,
    pub(crate) events: bool,
}

/// An interval that the user may have set, and the count of polls at which it next ends.
struct Interval {
    polls: Option<u32>,
    ends_at: Cell<u64>,
}

impl Interval {
    fn new(polls: Option<u32>) -> Self {
        Self {
            polls,
            ends_at: Cell::new(polls.map_or(0, u64::from)),
        }
    }

    /// Has the interval ended? If so, the next begins. One that is not set ends at every check.
    fn end(&self, count: u64, early: bool) -> bool {
        let ended = early || count >= self.ends_at.get();
        if ended {
            self.ends_at.set(count + self.polls.map_or(0, u64::from));
        }
        ended
    }

    fn next_end(&self, otherwise: u64) -> u64 {
        self.polls.map_or(otherwise, |_| self.ends_at.get())
    }
}

/// All counts are of the polls that this M has made.
pub(crate) struct Fairness {
    polls: Cell<u64>,
    /// The value of `polls` when the rota was last told of them.
    booked: Cell<u64>,
    check_at: Cell<u64>,
    global: Interval,
    events: Interval,
    /// Gs that have run from `run_next` in a row, and how many may.
    streak: Cell<u32>,
    longest_streak: Cell<u32>,
    sockets_asked_at: Cell<u64>,
    /// The count at which the Gs that the sockets last woke will all have run.
    round_ends_at: Cell<u64>,
}

impl Fairness {
    pub(crate) fn new(global_interval: Option<u32>, event_interval: Option<u32>) -> Self {
        Self {
            polls: Cell::new(0),
            booked: Cell::new(0),
            check_at: Cell::new(1),
            global: Interval::new(global_interval),
            events: Interval::new(event_interval),
            streak: Cell::new(0),
            longest_streak: Cell::new(RUN_NEXT_STREAK),
            sockets_asked_at: Cell::new(0),
            round_ends_at: Cell::new(0),
        }
    }

    #[inline]
    pub(crate) fn count_poll(&self) {
        self.polls.set(self.polls.get() + 1);
    }

    /// The polls since this was last asked.
    pub(crate) fn take_unbooked(&self) -> u64 {
        self.polls.get() - self.booked.replace(self.polls.get())
    }

    #[inline]
    pub(crate) fn check_is_due(&self) -> bool {
        self.polls.get() >= self.check_at.get()
    }

    /// Says what the check at the end of an own turn covers. One that is `early` covers everything.
    pub(crate) fn check(&self, early: bool) -> Due {
        Due {
            global: self.global.end(self.polls.get(), early),
            events: self.events.end(self.polls.get(), early),
        }
    }

    /// Plans an own turn of `polls`, unless the user's intervals say otherwise. It has at least one.
    pub(crate) fn plan_own_turn(&self, polls: u32) {
        let end = self.polls.get() + u64::from(polls);
        let end = self.global.next_end(end).min(self.events.next_end(end));
        self.check_at.set(end.max(self.polls.get() + 1));
        self.longest_streak
            .set(polls.clamp(SHORTEST_STREAK, RUN_NEXT_STREAK));
    }

    /// For a P that has run dry and found that its polls are slower than was planned for.
    pub(crate) fn shorten_own_turn(&self, polls: u32) {
        let planned = self.check_at.get();
        self.plan_own_turn(polls);
        self.check_at.set(self.check_at.get().min(planned));
    }

    /// Each G from the global queue is followed by a check, since nothing is known of its polls.
    pub(crate) fn plan_one_poll(&self) {
        self.check_at.set(self.polls.get() + 1);
    }

    #[inline]
    pub(crate) fn run_next_may_go(&self) -> bool {
        self.streak.get() < self.longest_streak.get()
    }

    #[inline]
    pub(crate) fn run_next_went(&self) {
        self.streak.set(self.streak.get() + 1);
    }

    #[inline]
    pub(crate) fn end_streak(&self) {
        self.streak.set(0);
    }

    pub(crate) fn asked_for_sockets(&self) {
        self.sockets_asked_at.set(self.polls.get());
    }

    #[inline]
    pub(crate) fn polls_since_sockets(&self) -> u64 {
        self.polls.get() - self.sockets_asked_at.get()
    }

    /// The round lasts until `queued` Gs in the ring, and the one in `run_next`, have run.
    pub(crate) fn begin_round(&self, queued: usize) {
        self.round_ends_at.set(self.polls.get() + queued as u64 + 1);
    }

    pub(crate) fn round_is_over(&self) -> bool {
        self.polls.get() > self.round_ends_at.get()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// After which of twelve polls the global queue is checked, and after which the events.
    fn checks(fairness: &Fairness, polls_per_turn: u32) -> [Vec<u64>; 2] {
        let [mut global, mut events] = [Vec::new(), Vec::new()];
        fairness.plan_own_turn(polls_per_turn);
        for poll in 1..=12 {
            fairness.count_poll();
            if fairness.check_is_due() {
                let due = fairness.check(false);
                global.extend(due.global.then_some(poll));
                events.extend(due.events.then_some(poll));
                fairness.plan_own_turn(polls_per_turn);
            }
        }
        [global, events]
    }

    #[test]
    fn checks_follow_the_rota_unless_the_user_has_set_the_intervals() {
        assert_eq!(checks(&Fairness::new(None, None), 4), [[4, 8, 12]; 2]);
        let set = Fairness::new(Some(3), Some(5));
        assert_eq!(checks(&set, 1), [vec![3, 6, 9, 12], vec![5, 10]]);
    }

    #[test]
    fn a_streak_lasts_for_a_turn_but_from_four_to_eight_polls() {
        for (polls_per_turn, expected) in [(61, 8), (5, 5), (1, 4)] {
            let fairness = Fairness::new(None, None);
            fairness.plan_own_turn(polls_per_turn);
            let go = || fairness.run_next_may_go().then(|| fairness.run_next_went());
            assert_eq!(std::iter::from_fn(go).count(), expected);
        }
    }
}
