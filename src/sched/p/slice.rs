//! A time slice: how long one poll, and the Gs that follow it through `run_next`, have kept a P.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::sched::tuning::TIME_SLICE;

/// What an M is told of its time slice. These are hints, so all accesses are relaxed.
#[derive(Default)]
pub(crate) struct Slice {
    /// Raised once `ends_at` is known. Each operation reads it.
    pub(crate) flag: AtomicBool,
    ends_at: AtomicU64,
    /// Other work waits for the P.
    pass_on: AtomicBool,
}

impl Slice {
    #[inline]
    pub(crate) fn begin(&self) {
        if self.is_flagged() {
            self.flag.store(false, Relaxed);
            self.pass_on.store(false, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_flagged(&self) -> bool {
        self.flag.load(Relaxed)
    }

    /// For a slice that is over, or whose M loses its P and so leaves sysmon's sight.
    pub(crate) fn flag(&self, began: u64) {
        if !self.is_flagged() {
            self.ends_at
                .store(began + TIME_SLICE.as_nanos() as u64, Relaxed);
            self.flag.store(true, Relaxed);
        }
    }

    pub(crate) fn ask_for_the_p(&self) {
        self.pass_on.store(true, Relaxed);
    }

    /// True once for each time that sysmon has asked.
    pub(crate) fn take_request_for_the_p(&self) -> bool {
        self.pass_on.load(Relaxed) && self.pass_on.swap(false, Relaxed)
    }

    pub(crate) fn is_over(&self, now: u64) -> bool {
        self.is_flagged() && self.ends_at.load(Relaxed) <= now
    }
}
