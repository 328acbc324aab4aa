//! Whether a G tends to *run on*: to keep its P for long after it has made work for another.
//!
//! Most polls end right after they wake a G, which then runs next on a warm cache. To wake a
//! thread for it would only cost time. But a producer that goes on to its next item would keep its
//! consumer waiting beside an idle P. So some polls are timed from their first wake to their end.

use std::cell::Cell;

use crate::sched::slow::score::Standing;
use crate::sched::tuning::{Nanos, RUNS_ON_MEMORY, THREAD_WAKE};

#[derive(Default)]
pub(crate) struct RunsOn {
    /// The record that the poll in progress goes by: zero, unless it is expected to run on.
    record: Cell<u8>,
    first_wake_at: Cell<Option<Nanos>>,
    is_first_poll: Cell<bool>,
    /// A new G has no record yet, and goes by that of the last ones on this M.
    of_new_gs: Cell<u8>,
}

impl RunsOn {
    #[inline]
    pub(crate) fn is_expected_of_new_gs(&self) -> bool {
        self.of_new_gs.get() > 0
    }

    /// For a poll that is timed, of a G that has had this `standing` until now.
    pub(crate) fn begin_poll(&self, standing: Standing) {
        self.is_first_poll.set(standing.age == 0);
        self.record.set(if standing.age == 0 {
            self.of_new_gs.get()
        } else {
            standing.runs_on
        });
    }

    /// Will the poll in progress go on for longer than a thread takes to wake?
    pub(crate) fn is_expected(&self) -> bool {
        self.record.get() > 0
    }

    /// The poll has woken a G, or has spawned a G or a closure.
    pub(crate) fn note_wake(&self, now: impl FnOnce() -> Nanos) {
        self.first_wake_at
            .set(self.first_wake_at.get().or_else(|| Some(now())));
    }

    /// The G's new record. A poll that has woken nothing says nothing of its own G's wakes. It
    /// does count for the new Gs, or one that ran on long ago would have them all timed.
    pub(crate) fn end_poll(&self, now: impl FnOnce() -> Nanos) -> Option<u8> {
        let tail = self.first_wake_at.take().map(|at| now().saturating_sub(at));
        let record = match tail > Some(THREAD_WAKE) {
            true => RUNS_ON_MEMORY,
            false => self.record.get().saturating_sub(1),
        };
        self.record.set(0);
        if self.is_first_poll.take() {
            self.of_new_gs.set(record);
        }
        tail.map(|_| record)
    }

    /// Forgets the wakes that have followed the poll's end, such as its joiner's.
    pub(crate) fn reset(&self) {
        self.record.set(0);
        self.first_wake_at.set(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_g_is_expected_to_run_on_for_three_polls_after_one_that_did() {
        let (runs_on, mut standing) = (
            RunsOn::default(),
            Standing {
                age: 1,
                ..Standing::default()
            },
        );
        let expected = [5, 100, 5, 5, 5, 5].map(|micros| {
            runs_on.begin_poll(standing);
            let is_expected = runs_on.is_expected();
            runs_on.note_wake(|| 0);
            standing.runs_on = runs_on.end_poll(|| micros * 1000).unwrap();
            is_expected
        });
        assert_eq!(expected, [false, false, true, true, true, false]);
    }
}
