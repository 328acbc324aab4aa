//! A time slice: how long one poll, and the Gs that follow it through `run_next`, have kept a P.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::atomic::AtomicCell;

use crate::sched::slow::record::Kind;
use crate::sched::tuning::TIME_SLICE;

/// What an M is told of its time slice. These are hints, so all accesses are relaxed.
#[derive(Default)]
pub(crate) struct Slice {
    /// Raised once `ends_at` is known. While it is, each gmp operation of the poll calls
    /// `at_operation`, and the poll's end calls `judge_poll`.
    pub(crate) flag: AtomicBool,
    ends_at: AtomicU64,
    /// sysmon has found the poll in progress long, and has voted on its site.
    found_long: AtomicCell<Option<Kind>>,
}

impl Slice {
    #[inline]
    pub(crate) fn begin(&self) {
        if self.is_flagged() {
            self.flag.store(false, Relaxed);
            self.found_long.store(None);
        }
    }

    #[inline]
    pub(crate) fn is_flagged(&self) -> bool {
        self.flag.load(Relaxed)
    }

    /// Raises the flag on a slice that `began` then: because it is over, or has a long poll, or its
    /// M has no P. sysmon times only the slices of Ms that hold one, so that M must time its own.
    pub(crate) fn flag(&self, began: u64) {
        if !self.is_flagged() {
            self.ends_at
                .store(began + TIME_SLICE.as_nanos() as u64, Relaxed);
            self.flag.store(true, Relaxed);
        }
    }

    /// When the slice began. The value is stale unless the slice is flagged.
    pub(crate) fn began(&self) -> u64 {
        (self.ends_at.load(Relaxed)).saturating_sub(TIME_SLICE.as_nanos() as u64)
    }

    pub(crate) fn note_long_poll(&self, kind: Kind) {
        self.found_long.store(Some(kind));
    }

    pub(crate) fn long_poll(&self) -> Option<Kind> {
        self.found_long.load()
    }

    pub(crate) fn take_long_poll(&self) -> Option<Kind> {
        self.long_poll().and_then(|_| self.found_long.take())
    }

    pub(crate) fn is_over(&self, now: u64) -> bool {
        self.is_flagged() && self.ends_at.load(Relaxed) <= now
    }
}
