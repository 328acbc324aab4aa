//! Counts polls down to a busy P's next look at the global queue, the timers and the sockets.

use std::cell::Cell;

use super::tuning::{POLLS_PER_LOOK, TIME_PER_LOOK};

/// What a look is to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Due {
    pub(super) global: bool,
    pub(super) events: bool,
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
        let left: u32 = self.left.get().saturating_sub(polls);
        let due: bool = left == 0 || early;
        self.left.set(if due {
            self.fixed.unwrap_or(adaptive)
        } else {
            left
        });
        due
    }
}

pub(super) struct Pace {
    global: Countdown,
    events: Countdown,
    /// Polls since the last look, and how many there may be.
    polls: Cell<u32>,
    limit: Cell<u32>,
    looked_at: Cell<u64>,
}

impl Pace {
    pub(super) fn new(global_interval: Option<u32>, event_interval: Option<u32>) -> Self {
        let (global, events) = (
            Countdown::new(global_interval),
            Countdown::new(event_interval),
        );
        let limit: u32 = global.left.get().min(events.left.get());
        Self {
            global,
            events,
            polls: Cell::new(0),
            limit: Cell::new(limit),
            looked_at: Cell::new(0),
        }
    }

    /// Leaves the time before `now`, when the M had no P, out of the estimate.
    pub(super) fn restart(&self, now: u64) {
        self.looked_at.set(now);
    }

    /// Counts a poll that is about to be made. True if a look comes first.
    #[inline]
    pub(super) fn tick(&self) -> bool {
        self.polls.set(self.polls.get() + 1);
        self.polls.get() >= self.limit.get()
    }

    /// Would the next [`tick`](Self::tick) ask for a look?
    #[inline]
    pub(super) fn look_is_next(&self) -> bool {
        self.polls.get() + 1 >= self.limit.get()
    }

    /// Says what this look covers, and plans the next. One that is `early` covers everything.
    pub(super) fn look(&self, now: u64, early: bool) -> Due {
        let polls: u32 = self.polls.replace(0);
        let elapsed: u64 = now.saturating_sub(self.looked_at.replace(now)).max(1);
        let fitting: u64 = u64::from(polls) * TIME_PER_LOOK.as_nanos() as u64 / elapsed;
        let adaptive: u32 = fitting.clamp(1, POLLS_PER_LOOK.into()) as u32;
        let due: Due = Due {
            global: self.global.expire(polls, adaptive, early),
            events: self.events.expire(polls, adaptive, early),
        };
        self.limit
            .set(self.global.left.get().min(self.events.left.get()));
        due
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
