//! Whose turn it is on a P, and how long its polls take.
//!
//! The P's own Gs and the global queue take turns. The own turn lasts for about [`TURN`], and the
//! global queue then gets as long as that has really taken. So a stream of quick Gs from outside is
//! served whole between two slow polls, and slow ones from outside get one poll each.
//!
//! The rota belongs to the P, not to the M. A poll that loses its P has still used up its turn.

use crate::sched::tuning::{Nanos, POLLS_PER_CHECK, TIME_SLICE, TURN};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    Own,
    Global,
}

#[derive(Default)]
pub(crate) struct Rota {
    turn: Turn,
    /// The time up to which polls have been booked.
    booked_until: Nanos,
    /// What is left of the global queue's time, or what it has earned for its next turn.
    owed: Nanos,
    /// A running mean of the polls of the own turn.
    mean_poll: Nanos,
    /// When the P last did its chores, and the polls since. The chores are to take Gs from the
    /// global queue's overflow and from one other P, where they could otherwise starve.
    chores_done_at: Nanos,
    polls_since_chores: u64,
}

impl Rota {
    /// Charges the time up to `now`, in which `polls` were made, to whoever has the turn.
    pub(crate) fn book(&mut self, now: Nanos, polls: u64) -> Turn {
        let spent = now.saturating_sub(std::mem::replace(&mut self.booked_until, now));
        self.polls_since_chores += polls;
        match self.turn {
            Turn::Own => {
                // Capped, or one stalled poll would inflate `owed` and `mean_poll` for long after.
                let spent = spent.min(TIME_SLICE.as_nanos() as Nanos);
                self.owed = spent;
                if let Some(each) = spent.checked_div(polls) {
                    self.mean_poll = self.mean_poll.midpoint(each);
                }
            }
            Turn::Global => self.owed = self.owed.saturating_sub(spent),
        }
        self.turn
    }

    /// Starts an own turn after a search or an idle time, which must not be booked as polls.
    pub(crate) fn resume(&mut self, now: Nanos) {
        (self.turn, self.booked_until) = (Turn::Own, now);
    }

    /// Is the next poll the global queue's, if it has a G? After an own turn it always is.
    pub(crate) fn is_global_next(&self) -> bool {
        self.turn == Turn::Own || self.owed > 0
    }

    pub(crate) fn begin(&mut self, turn: Turn) {
        self.turn = turn;
    }

    pub(crate) fn mean_poll(&self) -> Nanos {
        self.mean_poll
    }

    /// How many polls fill an own turn.
    pub(crate) fn polls_per_turn(&self) -> u32 {
        (TURN / self.mean_poll.max(1)).clamp(1, POLLS_PER_CHECK.into()) as u32
    }

    /// Once in a [`TURN`], says how many Gs of the overflow are due: one for each poll.
    pub(crate) fn chores(&mut self, now: Nanos) -> Option<usize> {
        (now >= self.chores_done_at + TURN).then(|| {
            self.chores_done_at = now;
            std::mem::take(&mut self.polls_since_chores) as usize
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The polls that each side makes in the tenth round, when neither runs out of Gs.
    fn polls_in_a_round(own_poll: Nanos, global_poll: Nanos) -> (u32, u32) {
        let (mut rota, mut now) = (Rota::default(), 0);
        let round = |_| {
            let (own, mut global) = (rota.polls_per_turn(), 0);
            rota.begin(Turn::Own);
            now += own_poll * Nanos::from(own);
            rota.book(now, own.into());
            while rota.is_global_next() {
                rota.begin(Turn::Global);
                (now, global) = (now + global_poll, global + 1);
                rota.book(now, 1);
            }
            (own, global)
        };
        Vec::from_iter((0..10).map(round))[9]
    }

    #[test]
    fn the_global_queue_gets_as_much_time_as_the_own_turn_took_and_each_side_one_poll() {
        assert_eq!(polls_in_a_round(100, 100), (61, 61));
        assert_eq!(polls_in_a_round(50_000, 50_000), (4, 4));
        assert_eq!(polls_in_a_round(500_000, 1_000), (1, 500));
        assert_eq!(polls_in_a_round(100, 500_000), (61, 1));
        assert_eq!(polls_in_a_round(50_000_000, 50_000_000), (1, 1));
    }

    #[test]
    fn time_without_work_is_no_poll() {
        let mut rota = Rota::default();
        rota.resume(5_000_000);
        rota.book(5_001_000, 1);
        assert_eq!(rota.polls_per_turn(), 61);
    }
}
