//! A P: the right to run Gs, with a local queue and a timer wheel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::atomic::AtomicCell;

use super::catch_up::Overtaken;
use super::g::G;
use super::handoff::Mark;
use super::idle::Indexed;
use super::lease::{Lease, Tenure};
use super::m::M;
use super::retake::Reason;
use crate::primitive::{AtomicU64, Mutex};
use crate::timers::Wheel;

/// A count with one writer at a time, which therefore needs no read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(super) fn add(&self, count: u64) {
        // Pairs with `get`, for the sake of `GList::alive`.
        self.0.store(self.0.load(Relaxed) + count, Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

/// What the M that holds a P tells others, and what sysmon tells it back.
#[derive(Default)]
pub(crate) struct Status {
    /// Polls begun. If it stands still, so does the M.
    pub(crate) polls: Counter,
    /// Time slices begun. A G from `run_next` begins none.
    pub(super) slices: Counter,
    /// Looks at the timers and sockets.
    pub(super) looks: Counter,
    /// Announced calls begun.
    pub(super) calls: Counter,
    /// The announced call that the M is in, if it has kept the P for it.
    pub(super) mark: AtomicCell<Mark>,
    /// Asks the M to look up after this poll.
    pub(super) nudged: AtomicBool,
    /// Why the lease was taken. sysmon sets it first.
    pub(super) lost_for: AtomicCell<Reason>,
    pub(super) holder: Mutex<Option<Arc<M>>>,

    pub(super) spawned: Counter,
    pub(super) ended: Counter,
    pub(crate) steals: Counter,
    pub(crate) overflows: Counter,
    pub(crate) handoffs: Counter,
    pub(crate) forced_yields: Counter,
    pub(crate) busy_nanos: Counter,
}

/// A P as everyone sees it.
pub(crate) struct P {
    pub(super) index: usize,
    pub(super) tenure: Arc<Tenure<G, Status>>,
    pub(super) wheel: Arc<Wheel>,
    /// Goes up when the P becomes idle and again when it is taken, so it is odd while idle.
    pub(crate) parks_and_unparks: Counter,
    /// Written by sysmon.
    pub(crate) retakes: Counter,
    pub(super) overtaken: Mutex<Overtaken>,
}

impl P {
    /// The sum of one counter over all of this P's holders.
    pub(crate) fn total(&self, read: fn(&Status) -> u64) -> u64 {
        self.tenure.statuses().map(read).sum()
    }

    /// The Gs in the ring, which leaves out `run_next`.
    pub(crate) fn queue_len(&self) -> usize {
        self.tenure.current_lane().queue.len()
    }

    pub(super) fn nudge(&self) {
        self.tenure
            .current_lane()
            .status
            .nudged
            .store(true, Relaxed);
    }

    pub(super) fn note_parked(&self) {
        self.parks_and_unparks.add(1);
    }

    pub(super) fn note_unparked(&self) {
        self.parks_and_unparks.add(self.parks_and_unparks.get() % 2);
    }
}

/// A P in hand: to have this value is to hold the P, for as long as the lease is valid.
pub(super) struct HeldP {
    pub(super) p: Arc<P>,
    pub(super) lease: Lease<G, Status>,
}

impl HeldP {
    pub(super) fn new(index: usize, wheel: Arc<Wheel>) -> HeldP {
        let (tenure, lease) = Tenure::new();
        let p: P = P {
            index,
            tenure,
            wheel,
            parks_and_unparks: Counter::default(),
            retakes: Counter::default(),
            overtaken: Mutex::default(),
        };
        HeldP {
            p: Arc::new(p),
            lease,
        }
    }

    #[inline]
    pub(super) fn status(&self) -> &Status {
        self.lease.status()
    }

    /// Has sysmon asked for a look? `None` if it has taken the P.
    #[inline]
    pub(super) fn is_nudged(&self) -> Option<bool> {
        (self.lease.is_valid()).then(|| self.status().nudged.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !self.lease.queue().has_next() && self.lease.queue().len() == 0
    }
}

impl Indexed for HeldP {
    fn index(&self) -> usize {
        self.p.index
    }
}
