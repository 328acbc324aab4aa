//! What an M remembers of the wakes that happen on its thread.

use std::cell::Cell;

use crate::sched::g::G;
use crate::sched::g::meta::{Meta, RunsOn};
use crate::sched::tuning::Nanos;

/// Where a G goes that is woken on this thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum WakeTarget {
    /// Into `run_next`: the poll that wakes it has probably just made its input.
    #[default]
    Next,
    /// Behind all that waits. Timers and sockets wake their Gs in batches, which keep their order.
    Behind,
}

#[derive(Clone, Copy)]
struct TimedPoll {
    record: RunsOn,
    is_first: bool,
    first_wake_at: Option<Nanos>,
}

#[derive(Default)]
pub(crate) struct Wakes {
    target: Cell<WakeTarget>,
    /// The batch of wakes in progress has queued work that another M could take.
    owes_notify: Cell<bool>,
    /// The G whose poll has just ended, if it was woken during that poll.
    again: Cell<Option<G>>,
    /// Whether polls are timed: the next, or all because they are slow enough to afford it.
    time_next: Cell<bool>,
    time_all: Cell<bool>,
    /// The poll in progress, if it is timed.
    timed: Cell<Option<TimedPoll>>,
    /// Whether first polls on this M tend to run on. A new G has no record yet, and goes by this.
    of_new_gs: Cell<RunsOn>,
}

impl Wakes {
    pub(crate) fn time_next_poll(&self) {
        self.time_next.set(true);
    }

    pub(crate) fn time_every_poll(&self, every: bool) {
        self.time_all.set(every);
    }

    /// True if the poll of this G is timed, and [`end_poll`](Self::end_poll) has to follow it. A G
    /// that is expected to run on always is, so that it soon stops causing wakes if it does not.
    #[inline]
    pub(crate) fn begin_poll(&self, meta: &Meta) -> bool {
        let is_first = meta.list_key().is_none();
        let record = if is_first {
            self.of_new_gs.get()
        } else {
            meta.runs_on()
        };
        let timed = self.time_next.get() | self.time_all.get() | record.is_expected();
        if timed {
            self.time_next.set(false);
            (self.timed).set(Some(TimedPoll {
                record,
                is_first,
                first_wake_at: None,
            }));
        }
        timed
    }

    /// The wake rule: will the poll in progress go on for longer than a thread takes to wake?
    #[inline]
    pub(crate) fn poll_runs_on(&self) -> bool {
        self.timed
            .get()
            .is_some_and(|poll| poll.record.is_expected())
    }

    /// The poll in progress has woken a G, or has spawned a G or a closure.
    #[inline]
    pub(crate) fn note_wake(&self, now: impl FnOnce() -> Nanos) {
        if let Some(poll) = self.timed.get().filter(|poll| poll.first_wake_at.is_none()) {
            self.timed.set(Some(TimedPoll {
                first_wake_at: Some(now()),
                ..poll
            }));
        }
    }

    pub(crate) fn end_poll(&self, meta: &Meta, now: impl FnOnce() -> Nanos) {
        // A poll that has woken nothing says nothing of what follows a wake.
        if let Some(TimedPoll {
            record,
            is_first,
            first_wake_at: Some(woke_at),
        }) = self.timed.take()
        {
            let record = record.after(now().saturating_sub(woke_at));
            meta.set_runs_on(record);
            if is_first {
                self.of_new_gs.set(record);
            }
        }
    }

    #[inline]
    pub(crate) fn target(&self) -> WakeTarget {
        self.target.get()
    }

    /// Returns the target from before.
    #[inline]
    pub(crate) fn aim_at(&self, target: WakeTarget) -> WakeTarget {
        self.target.replace(target)
    }

    #[inline]
    pub(crate) fn owe_notify(&self) {
        self.owes_notify.set(true);
    }

    pub(crate) fn take_owed_notify(&self) -> bool {
        self.owes_notify.take()
    }

    #[inline]
    pub(crate) fn keep_for_requeue(&self, g: G) {
        self.again.set(Some(g));
    }

    #[inline]
    pub(crate) fn take_for_requeue(&self) -> Option<G> {
        self.again.take()
    }
}
