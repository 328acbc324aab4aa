//! What sysmon asks of an M that keeps its P too long, short of taking it.

use std::sync::atomic::Ordering::Relaxed;

use super::limits::Limits;
use super::seen::Standstill;
use crate::sched::chaos;
use crate::sched::g::G;
use crate::sched::p::ownership::LeasedQueue;
use crate::sched::p::status::Status;
use crate::sched::shared::Sched;
use crate::sched::slow::record::Kind;
use crate::sched::tuning::{Nanos, SYSMON_PAUSE_MAX, TIME_SLICE};

pub(crate) fn inspect(
    sched: &Sched,
    limits: &mut Limits,
    leased: &LeasedQueue<G, Status>,
    still: &Standstill,
    work_waits: impl Fn() -> bool,
) {
    // The M counts polls between its checks of timers and sockets. If polls have just become slow,
    // the next check would be 61 of them away.
    if (still.since_event_check).is_some_and(|span| span >= SYSMON_PAUSE_MAX) {
        leased.status.nudged.store(true, Relaxed);
    }
    if still.slice.is_some_and(|age| age >= TIME_SLICE) || chaos::strikes() {
        let slice = &leased.status.holder().slice;
        slice.flag(still.slice_began);
        let age = still.slice.unwrap_or_default().as_nanos() as Nanos;
        if sched.detaches(Kind::Computing)
            && leased.status.mark.get().is_none()
            && sched.crowded_for() >= TIME_SLICE
            && work_waits()
            && limits.allow_retake(sched, Kind::Computing, age)
        {
            slice.ask_for_the_p();
        }
    }
}
