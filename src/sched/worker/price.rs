//! What a thief takes a move to cost. It learns that from its own steals, since a cache line takes
//! 85 ns between some cores and 400 between others.
//!
//! Gs that share a channel or a lock get slower when they are spread over cores. With a fixed
//! price, their longer polls would make each backlog look worth the next steal, for good.

use std::cell::Cell;

use crate::sched::tuning::{LOWEST_PRICE, Nanos, TURN};

#[derive(Default)]
pub(crate) struct Price {
    /// How far it is above [`LOWEST_PRICE`].
    extra: Cell<Nanos>,
    /// The victims' shortest mean poll since the thief last left them alone.
    undisturbed: Cell<Option<Nanos>>,
    has_stolen: Cell<bool>,
}

impl Price {
    /// The backlog that is worth a steal.
    pub(crate) fn get(&self) -> Nanos {
        LOWEST_PRICE + self.extra.get()
    }

    fn set(&self, price: Nanos) {
        self.extra
            .set(price.clamp(LOWEST_PRICE, TURN) - LOWEST_PRICE);
    }

    /// The thief has taken Gs from a P with that mean poll.
    pub(crate) fn stole(&self, mean_poll: Nanos) {
        let shortest = self.undisturbed.get().unwrap_or(mean_poll).min(mean_poll);
        self.undisturbed.set(Some(shortest));
        self.has_stolen.set(true);
    }

    /// The thief has run dry, with that mean poll. If the move has more than doubled the polls, two
    /// cores did less than one.
    pub(crate) fn ran_dry(&self, mean_poll: Nanos) {
        if let Some(before) = self.undisturbed.get().filter(|_| self.has_stolen.take()) {
            // Polls that are longer by more than sharing memory can explain are just other polls.
            let was_vain = mean_poll > 2 * before && mean_poll < before + LOWEST_PRICE;
            self.set(if was_vain {
                2 * self.get()
            } else {
                self.get() * 7 / 8
            });
        }
    }

    /// The thief has left Gs where they are. The price falls slowly, so that it tries again.
    pub(crate) fn declined(&self) {
        self.undisturbed.set(None);
        self.set(self.get() * 15 / 16);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The price after 20 steals that each turn polls of `before` ns into polls of `after`.
    fn after_steals(price: &Price, before: Nanos, after: Nanos) -> Nanos {
        price.stole(before);
        for _ in 0..20 {
            price.ran_dry(after);
            price.stole(after);
        }
        price.get()
    }

    #[test]
    fn only_steals_that_slow_short_polls_down_raise_the_price() {
        for (before, after, expected) in [
            (100, 500, TURN),
            (100, 150, LOWEST_PRICE),
            (100, 9000, LOWEST_PRICE),
        ] {
            assert_eq!(after_steals(&Price::default(), before, after), expected);
        }
    }

    #[test]
    fn a_high_price_comes_down_again() {
        let price = Price::default();
        after_steals(&price, 100, 500);
        price.declined();
        assert!(after_steals(&price, 500, 500) < TURN / 10);
        after_steals(&price, 500, 500);
        assert_eq!(after_steals(&price, 500, 500), LOWEST_PRICE);

        let price = Price::default();
        after_steals(&price, 100, 500);
        (0..100).for_each(|_| price.declined());
        assert_eq!(price.get(), LOWEST_PRICE);
    }
}
