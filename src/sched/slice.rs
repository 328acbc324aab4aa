//! The end of a time slice, in ways that the task cannot see.
//!
//! A slice is the time for which one poll, and the Gs that follow it through `run_next`, may keep
//! a P from other work. When it is over, the poll's next operation passes the P on, and the poll
//! carries on without it. A poll that makes no operation is left to sysmon's retake.
//!
//! The one thing that a task can see is the end of a poll that nobody wants any more. If it has
//! been aborted or its runtime is shutting down, and it has outrun its slice, its budget is spent.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use super::context;
use super::g::GId;
use super::g0::G0;
use super::retake::Reason;
use super::tuning::TIME_SLICE;

/// What an M is told of its time slice. These are hints, so all accesses are relaxed.
#[derive(Default)]
pub(super) struct Slice {
    /// Raised once `ends_at` is known. Each operation reads it.
    pub(super) flag: AtomicBool,
    ends_at: AtomicU64,
    /// Other work waits for the P.
    pass_on: AtomicBool,
}

impl Slice {
    #[inline]
    pub(super) fn begin(&self) {
        if self.is_flagged() {
            self.flag.store(false, Relaxed);
            self.pass_on.store(false, Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_flagged(&self) -> bool {
        self.flag.load(Relaxed)
    }

    /// For a slice that is over, or whose M loses its P and so leaves sysmon's sight.
    pub(super) fn flag(&self, began: u64) {
        if !self.is_flagged() {
            self.ends_at
                .store(began + TIME_SLICE.as_nanos() as u64, Relaxed);
            self.flag.store(true, Relaxed);
        }
    }

    pub(super) fn ask_for_the_p(&self) {
        self.pass_on.store(true, Relaxed);
    }

    fn is_over(&self, now: u64) -> bool {
        self.is_flagged() && self.ends_at.load(Relaxed) <= now
    }
}

/// The last poll on this thread that was found to be unwanted. Its G is never polled again.
#[derive(Clone, Copy)]
struct Unwanted {
    g: Option<GId>,
    /// When that was found. `None` once its budget has been spent.
    since: Option<Instant>,
}

thread_local! {
    static UNWANTED: Cell<Option<Unwanted>> = const { Cell::new(None) };
}

/// What an operation calls while a flag is raised. True if the budget is to be spent.
pub(super) fn at_operation(aborted: bool) -> bool {
    context::with_g0(|g0| {
        let g0 = g0.filter(|g0| g0.call.get().is_none());
        let unwanted = aborted || g0.is_some_and(|g0| g0.sched.is_closed());
        if unwanted && must_stop(g0) {
            return true;
        }
        if let Some(g0) = g0.filter(|g0| g0.m.slice.pass_on.load(Relaxed)) {
            g0.m.slice.pass_on.store(false, Relaxed);
            g0.hand_off(Reason::SliceOver);
        }
        false
    })
}

/// True once for each unwanted poll, when it has outrun its slice. With no sysmon to time the
/// poll, the slice is counted from the first operation that finds it unwanted.
fn must_stop(g0: Option<&G0>) -> bool {
    let g = context::current_g_id();
    let known = UNWANTED.get().filter(|known| known.g == g);
    let Some(since) = known.map_or_else(|| Some(Instant::now()), |known| known.since) else {
        return false;
    };
    let outrun = since.elapsed() >= TIME_SLICE
        || g0.is_some_and(|g0| g0.m.slice.is_over(g0.sched.clock.nanos()));
    let since = (!outrun).then_some(since);
    UNWANTED.set(Some(Unwanted { g, since }));
    outrun
}
