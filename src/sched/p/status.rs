//! What the M that holds a P tells sysmon, and what sysmon tells it back.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::metrics::{Counter, Metrics};
use super::slice::Slice;
use crate::primitive::Mutex;
use crate::sched::blocking::caps::{CapRoom, MarkCell};
use crate::sys::ThreadProbe;

/// The side of an M that sysmon needs: how to ask the OS about it, and how to end its slice.
#[derive(Default)]
pub(crate) struct Vitals {
    pub(crate) probe: OnceLock<ThreadProbe>,
    pub(crate) slice: CachePadded<Slice>,
}

/// It is leased along with the queue, so an M that has lost its P writes only to its old one.
#[derive(Default)]
pub(crate) struct Status {
    /// Polls begun. If it stands still, so does the M.
    pub(crate) polls: Counter,
    /// Time slices begun. A G from `run_next` begins none.
    pub(crate) slices: Counter,
    /// Checks of the timers and sockets.
    pub(crate) event_checks: Counter,
    /// Announced calls begun.
    pub(crate) calls: Counter,
    /// The announced call that the M is in, if it has kept the P for it.
    pub(crate) mark: MarkCell,
    /// Asks the M for a fairness check after this poll.
    pub(crate) nudged: AtomicBool,
    /// What sysmon has counted the M under. It is put here before the P is retaken.
    pub(crate) cap_room: Mutex<Option<CapRoom>>,
    pub(crate) holder: Mutex<Option<Arc<Vitals>>>,
    pub(crate) metrics: Metrics,
}

impl Status {
    /// Only for the status of a P that has been seen held.
    pub(crate) fn holder(&self) -> Arc<Vitals> {
        (self.holder.lock().clone()).expect("set before the P is held")
    }
}
