//! The end of a time slice, in ways that the task cannot see.
//!
//! A slice is the time for which one poll, and the Gs that follow it through `run_next`, may keep
//! a P from other work. When it is over, the poll's next operation passes the P on, and the poll
//! carries on without it. A poll that makes no operation is left to sysmon's retake.
//!
//! The one thing that a task can see is the end of a poll that nobody wants any more. If it has
//! been aborted or its runtime is shutting down, and it has outrun its slice, its budget is spent.

use std::cell::Cell;
use std::time::Instant;

use super::g0::{G0, with_g0};
use super::hand_off::{break_promise, hand_off};
use crate::sched::g::current::current_g_id;
use crate::sched::g::meta::GId;
use crate::sched::p::detached::DetachedPoll;
use crate::sched::shared::current::with_current;
use crate::sched::slow::record::Kind;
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

/// What a gmp operation calls while its G is aborted or its slice is flagged. True if the poll is
/// to lose the rest of its coop budget, which makes it yield.
pub(crate) fn at_operation(aborted: bool) -> bool {
    with_g0(|g0| {
        let g0 = g0.filter(|g0| g0.call.mark().is_none());
        let unwanted = aborted || g0.is_some_and(|g0| g0.sched.is_closed());
        if unwanted && must_stop(g0) {
            return true;
        }
        if let Some(g0) = g0.filter(|g0| g0.slice().take_request_for_the_p()) {
            pass_the_p_on(g0);
        }
        false
    })
}

fn pass_the_p_on(g0: &G0) {
    let (sched, vitals) = (&g0.sched, &g0.m.vitals);
    break_promise(g0);
    let poll = DetachedPoll {
        vitals: vitals.clone(),
        site: vitals.site.load(),
        began: g0.slice().began(),
        cpu_at_start: vitals.cpu_time(),
        from_queue: None,
    };
    let held_for = sched.clock.nanos().saturating_sub(poll.began);
    let permit = g0
        .has_p()
        .then(|| sched.admit_retake(Kind::Computing, held_for, poll));
    if let Some(permit) = permit.flatten() {
        hand_off(g0, Some(permit));
    }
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
    let outrun = sys::now() - since >= TIME_SLICE
        || g0.is_some_and(|g0| g0.slice().is_over(g0.sched.clock.nanos()));
    let since = (!outrun).then_some(since);
    UNWANTED.set(Some(Unwanted { g, since }));
    outrun
}
