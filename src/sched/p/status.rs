//! What the M that holds a P tells sysmon, and what sysmon tells it back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::observe::{Counter, Counters};
use crate::primitive::Mutex;
use crate::sched::blocking::mark::MarkCell;
use crate::sched::blocking::queue::{Closure, Promised};
use crate::sched::slow::queue::Permit;
use crate::sched::slow::vitals::Vitals;

/// Each leased queue has its own status, so an M that has lost its P cannot write over the status
/// of the new holder.
#[derive(Default)]
pub(crate) struct Status {
    /// Polls begun. If it stands still, so does the M.
    pub(crate) polls: Counter,
    /// A copy of the turn's mean poll length, in nanoseconds, which others read with no lock.
    pub(crate) mean_poll: AtomicU64,
    /// When the holder took the P, last ended a turn, or last searched.
    pub(crate) heartbeat: AtomicU64,
    /// Goes up as an announced call begins, and as it ends.
    pub(crate) calls: Counter,
    /// The announced call that the M is in, if it has kept the P for it.
    pub(crate) mark: MarkCell,
    /// The quick closure that the M will run when its poll ends.
    pub(crate) promised: Promised<Closure>,
    /// The count of polls at which the turn ends. sysmon *nudges* the M by setting it to zero.
    pub(crate) turn_ends_at: AtomicU64,
    /// The permit for the poll to go on without the P. sysmon leaves it here before a retake, and
    /// the M takes it when it notices.
    pub(crate) permit: Mutex<Option<Permit>>,
    pub(crate) holder: Mutex<Option<Arc<Vitals>>>,
    pub(crate) metrics: Counters,
}

impl Status {
    pub(crate) fn nudge(&self) {
        self.turn_ends_at.store(0, Relaxed);
    }

    #[inline]
    pub(crate) fn is_nudged(&self) -> bool {
        self.turn_ends_at.load(Relaxed) == 0
    }

    /// The M that holds this queue, or held it last. It panics if no M ever has.
    pub(crate) fn holder(&self) -> Arc<Vitals> {
        (self.holder.lock().clone()).expect("set before the P is held")
    }
}
