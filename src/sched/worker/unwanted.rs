//! Ends a poll that nobody wants any more. If its G has been aborted or its runtime is shutting
//! down, and it has run for a whole time slice, its budget is spent and so it yields.

use std::cell::Cell;
use std::time::Instant;

use super::g0::{G0, with_g0};
use crate::sched::g::current::current_g_id;
use crate::sched::g::meta::GId;
use crate::sched::shared::current::with_current;
use crate::sched::tuning::TIME_SLICE;
use crate::sys;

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

/// What a gmp operation calls while its G is aborted or its runtime is closing. True if the poll is
/// to lose the rest of its coop budget, which makes it yield.
pub(crate) fn at_operation(aborted: bool) -> bool {
    with_g0(|g0| {
        let g0 = g0.filter(|g0| g0.mark().is_none());
        let unwanted = aborted || g0.is_some_and(|g0| g0.sched.is_closed());
        unwanted && must_stop(g0)
    })
}

/// True once for each unwanted poll, when it has outrun its slice. With no sysmon to time the
/// poll, the slice is counted from the first operation that finds it unwanted.
fn must_stop(g0: Option<&G0>) -> bool {
    // A test on a paused clock must not depend on the speed of the machine.
    if with_current(|sched| sched.is_ok_and(|sched| sched.clock.is_paused())) {
        return false;
    }
    let g = current_g_id();
    let known = UNWANTED.get().filter(|known| known.g == g);
    let Some(since) = known.map_or_else(|| Some(sys::now()), |known| known.since) else {
        return false;
    };
    let outrun = sys::now() - since >= TIME_SLICE || g0.is_some_and(has_outrun_its_slice);
    let since = (!outrun).then_some(since);
    UNWANTED.set(Some(Unwanted { g, since }));
    outrun
}

fn has_outrun_its_slice(g0: &G0) -> bool {
    let began = g0.notes.start.get().map(|start| start.at);
    let began = began.or_else(|| g0.vitals.stall.lock().map(|stall| stall.since));
    began.is_some_and(|began| g0.sched.clock.nanos() >= began + TIME_SLICE.as_nanos() as u64)
}
