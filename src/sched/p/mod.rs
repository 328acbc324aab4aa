//! A P: the right to run Gs, with a local queue and a timer wheel.

pub(crate) mod meters;
pub(crate) mod ownership;
pub(crate) mod run_queue;
pub(crate) mod status;
pub(crate) mod turn;

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use self::meters::PMeters;
use self::ownership::{Lease, Ownership};
use self::run_queue::Item;
use self::status::Status;
use self::turn::Turn;
use crate::observe::Counter;
use crate::sched::config::{Config, Flavor};
use crate::sched::g::G;
use crate::sched::tuning::Nanos;
use crate::timers::Wheel;
use crate::unstable::Unstable;

/// A P as everyone sees it.
pub(crate) struct P {
    pub(crate) index: usize,
    pub(crate) ownership: Arc<Ownership<G, Status>>,
    pub(crate) wheel: Arc<Wheel>,
    pub(crate) meters: Unstable<PMeters>,
    /// Goes up when the P becomes idle and again when it is taken, so it is odd while idle.
    pub(crate) parks_and_unparks: Counter,
    /// The poll in progress is part of the global queue's turn. This has to outlast a retake.
    pub(crate) serves_global: AtomicBool,
    /// Written by sysmon.
    pub(crate) retakes: Counter,
    /// The polls that this P has sent to the slow queue, and the time in them.
    pub(crate) slow_polls: AtomicU64,
    pub(crate) slow_nanos: AtomicU64,
    /// The highest result of `task_polls` so far.
    task_polls_reported: AtomicU64,
}

impl P {
    /// The sum of one counter over all of this P's holders.
    pub(crate) fn total(&self, read: fn(&Status) -> u64) -> u64 {
        self.ownership.statuses().map(read).sum()
    }

    /// The polls of tasks. The difference of the two counters can be too low for a
    /// moment, and a count must never be seen to fall.
    pub(crate) fn task_polls(&self) -> u64 {
        let polls = self.total(|status| status.polls.get());
        let at_least = polls.saturating_sub(self.total(|status| status.metrics.not_polls.get()));
        let reported = self.task_polls_reported.fetch_max(at_least, Relaxed);
        reported.max(at_least) + self.slow_polls.load(Relaxed)
    }

    pub(crate) fn busy_nanos(&self) -> u64 {
        self.total(|status| status.metrics.busy_nanos.get()) + self.slow_nanos.load(Relaxed)
    }

    /// The Gs in the ring, which leaves out `run_next`.
    pub(crate) fn queue_len(&self) -> usize {
        self.ownership.current_queue().queue.len()
    }

    /// Ends the holder's turn after its poll in progress.
    pub(crate) fn nudge(&self) {
        self.ownership.current_queue().status.nudge();
    }

    pub(crate) fn note_parked(&self) {
        (self.meters).with(|it| it.note_idle(self.total(|status| status.polls.get())));
        self.parks_and_unparks.add(1);
    }

    pub(crate) fn note_unparked(&self) {
        self.parks_and_unparks.add(self.parks_and_unparks.get() % 2);
    }
}

/// A P with its lease, which passes between the Ms and the idle list. An M that has this value
/// holds the P, until sysmon retakes that and so makes the lease void.
pub(crate) struct HeldP {
    pub(crate) p: Arc<P>,
    pub(crate) lease: Lease<G, Status>,
    pub(crate) turn: Turn,
    /// The time up to which the P's busy time has been counted.
    pub(crate) busy_until: Nanos,
}

impl HeldP {
    /// For a lease that nobody has held yet.
    pub(crate) fn with_lease(p: Arc<P>, lease: Lease<G, Status>, config: &Config) -> Box<HeldP> {
        let turn = Turn::new(config);
        // The driver of one thread measures no mean, and the metrics then show zero.
        if config.flavor == Flavor::MultiThread {
            lease.status().mean_poll.store(turn.mean_poll(), Relaxed);
        }
        Box::new(HeldP {
            p,
            lease,
            turn,
            busy_until: 0,
        })
    }

    pub(crate) fn new(index: usize, wheel: Arc<Wheel>, config: &Config) -> Box<HeldP> {
        let (ownership, lease) = Ownership::new();
        let p = P {
            index,
            ownership,
            wheel,
            meters: Unstable::default(),
            parks_and_unparks: Counter::default(),
            serves_global: AtomicBool::new(false),
            retakes: Counter::default(),
            slow_polls: AtomicU64::new(0),
            slow_nanos: AtomicU64::new(0),
            task_polls_reported: AtomicU64::new(0),
        };
        HeldP::with_lease(Arc::new(p), lease, config)
    }

    #[inline]
    pub(crate) fn status(&self) -> &Status {
        self.lease.status()
    }

    #[inline]
    pub(crate) fn polls(&self) -> u64 {
        self.status().polls.get()
    }

    /// The Gs in the ring, which leaves out `run_next`.
    #[inline]
    pub(crate) fn ring_len(&self) -> usize {
        self.lease.queue().len()
    }

    /// Has the turn had its polls, or has sysmon ended it?
    #[inline]
    pub(crate) fn turn_is_over(&self) -> bool {
        self.polls() >= self.status().turn_ends_at.load(Relaxed)
    }

    /// Plans the next turn. A nudge that this overwrites has had its effect.
    pub(crate) fn begin_turn(&mut self, now: Nanos) {
        self.turn.resume(now, self.polls());
        self.status()
            .turn_ends_at
            .store(self.turn.plan(self.polls()), Relaxed);
    }

    /// Books the polls up to `now`, and shows the others how long they are. Returns their time, and
    /// their number.
    pub(crate) fn book(&mut self, now: Nanos) -> (Nanos, u64) {
        let booked = self.turn.book(now, self.polls());
        self.status()
            .mean_poll
            .store(self.turn.mean_poll(), Relaxed);
        self.status().heartbeat.store(now, Relaxed);
        self.count_busy_time(now);
        booked
    }

    pub(crate) fn count_busy_time(&mut self, now: Nanos) {
        let since = std::mem::replace(&mut self.busy_until, now);
        self.status()
            .metrics
            .busy_nanos
            .add(now.saturating_sub(since));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.lease.queue().has_next() && self.lease.queue().len() == 0
    }
}

impl Item for G {
    #[inline]
    fn into_raw(self) -> NonNull<()> {
        self.into_pointer()
    }

    #[inline]
    unsafe fn from_raw(raw: NonNull<()>) -> G {
        // SAFETY: the caller passes what `into_raw` gave, once.
        unsafe { G::from_pointer(raw) }
    }
}
