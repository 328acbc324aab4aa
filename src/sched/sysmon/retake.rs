//! Taking the P of a poll that does not end: whether to, and how.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::seen::{Seen, Standstill};
use crate::sched::blocking::caps::Reason;
use crate::sched::chaos;
use crate::sched::m::spin::CORES;
use crate::sched::m::{Arrival, Job};
use crate::sched::p::ownership::{Epoch, Pushed};
use crate::sched::p::{HeldP, P};
use crate::sched::shared::Sched;
use crate::sched::tuning::{MAX_COMPUTING_PER_P, TIME_SLICE};
use crate::sys::{Activity, ThreadProbe};
use crate::trace::Event;

/// What sysmon knows of a poll that it has seen on two looks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    /// The announced call that it was in on both.
    pub(crate) announced: Option<Reason>,
    /// Queued Gs, a due timer, or ready sockets that nobody watches.
    pub(crate) work_waits: bool,
    /// No P has run out of work for a whole slice.
    pub(crate) crowded: bool,
    pub(crate) retake_enabled: bool,
    pub(crate) held_for: Duration,
    /// The thread's own CPU time in that span, if the OS tells.
    pub(crate) computed_for: Option<Duration>,
    /// Whether the thread sleeps or wants a CPU, if the OS tells.
    pub(crate) asleep: Option<bool>,
}

/// The reason to take the P, if there is one.
pub(crate) fn verdict(seen: Observation) -> Option<Reason> {
    if seen.announced.is_some() {
        return seen.announced;
    }
    if !seen.work_waits || !seen.retake_enabled {
        return None;
    }
    match Activity::of(seen.asleep, seen.computed_for, TIME_SLICE) {
        Activity::Sleeping => Some(Reason::Sleeping),
        // While another P keeps up, one more thread would only take a core from this poll.
        Activity::Computing => seen.crowded.then_some(Reason::Computing),
        // The machine is overloaded, and more threads would make that worse.
        Activity::Starved => None,
        // A thread that has used next to no CPU for a whole slice is taken to sleep.
        Activity::Unknown => {
            let idle = seen.computed_for.unwrap_or_default() < seen.held_for / 10;
            (seen.held_for >= TIME_SLICE && idle).then_some(Reason::Sleeping)
        }
    }
}

/// Can work have waited for a whole slice? Not if a P has had none to do in that time.
pub(crate) fn is_crowded(sched: &Sched) -> bool {
    let since = (sched.clock.nanos()).saturating_sub(TIME_SLICE.as_nanos() as u64);
    sched.idle.idle_ps() == 0 && sched.held_ps().all(|it| it.dry_at.load(Relaxed) <= since)
}

/// What a poll's CPU time counts for, while it shares the `cores` with `computing` Ms that have lost
/// their P. Those would otherwise stretch each further stall by their own number.
pub(crate) fn crowded_time(
    cpu: Duration,
    held_for: Duration,
    computing: usize,
    cores: usize,
) -> Duration {
    let slowdown = (1 + computing / cores).min(1 + MAX_COMPUTING_PER_P);
    (cpu * slowdown as u32).min(held_for).max(cpu)
}

/// Asks the OS about a P's holder if that is still in the same poll. True if the P was retaken.
pub(crate) fn inspect(
    sched: &Arc<Sched>,
    p: &Arc<P>,
    seen: &mut Seen,
    still: &Standstill,
    work_waits: impl Fn() -> bool,
) -> bool {
    if chaos::strikes() && sched.config.retake {
        return retake(sched, p, seen.epoch, Reason::Sleeping, still.slice_began);
    }
    let Some(held_for) = still.poll else {
        seen.cpu_at_start = None;
        return false;
    };
    let leased = p.ownership.queue_of(seen.epoch);
    // This poll may have left a G that has woken nobody: a lone `run_next`, or one from a batch of
    // wakes that is not over. An idle P can take it without any retake.
    if leased.queue.has_next() || sched.has_work() {
        sched.fence_and_notify();
    }
    let holder = leased.status.holder();
    let probe = holder.probe.get();
    let cpu = probe.and_then(ThreadProbe::cpu_time);
    seen.cpu_at_start = seen.cpu_at_start.or(cpu);
    let mark = still.call.and(leased.status.mark.get());
    let work_waits = work_waits();
    let observation = Observation {
        // A `block_in_place` that finds its cap full is treated as a call that was not announced.
        announced: (mark.map(|mark| mark.reason))
            .filter(|&reason| reason != Reason::InPlace || !sched.caps.is_in_place_full()),
        work_waits,
        crowded: is_crowded(sched),
        retake_enabled: sched.config.retake,
        held_for,
        computed_for: (cpu.zip(seen.cpu_at_start))
            .map(|(now, start)| now.saturating_sub(start))
            .map(|cpu| crowded_time(cpu, held_for, sched.caps.computing(), *CORES)),
        asleep: (probe.filter(|_| work_waits && sched.config.retake))
            .and_then(ThreadProbe::is_asleep),
    };
    if let Some(mark) = mark {
        sched.sites.record_rescue(mark.site);
    }
    // The poll may have ended while the OS was being asked.
    let reason = verdict(observation).filter(|_| leased.status.progress() == Some(still.progress));
    reason.is_some_and(|reason| retake(sched, p, seen.epoch, reason, still.slice_began))
}

/// Gives the P to another M. False at a cap, without a thread, or if `epoch` has ended.
fn retake(sched: &Arc<Sched>, p: &Arc<P>, epoch: Epoch, reason: Reason, slice_began: u64) -> bool {
    // Both are found first, since a P that has been taken cannot be given back.
    let Some(room) = sched.caps.try_add(reason, sched.procs()) else {
        return false;
    };
    let Ok(recruit) = sched.recruit() else {
        return false;
    };
    let status = &p.ownership.queue_of(epoch).status;
    let holder = status.holder();
    *status.cap_room.lock() = Some(room);
    let Some((mut lease, waiting)) = p.ownership.retake(epoch) else {
        // The M has released the P meanwhile.
        *status.cap_room.lock() = None;
        recruit.send(Job::Nothing);
        return false;
    };
    holder.slice.flag(slice_began);
    p.retakes.add(1);
    sched.observer.emit(|| Event::Retake {
        p: p.index,
        why: reason.word(),
    });
    // The Gs that waited stay with the P. At the back of the global queue they would wait their turn again.
    match lease.push_all(waiting) {
        Pushed::Spilled(gs) => sched.submit_batch(gs),
        Pushed::Next | Pushed::Ring if lease.queue().len() > 0 => sched.notify(),
        Pushed::Next | Pushed::Ring => {}
    }
    recruit.send(Job::Run(
        HeldP {
            p: p.clone(),
            lease,
        },
        Arrival::MidPoll,
    ));
    if let Some(closure) = status.promised.take() {
        sched.send_closure(closure);
    }
    true
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use Reason::{Closure, Computing, InPlace, Sleeping};

    #[test]
    fn cpu_time_counts_for_more_only_when_retaken_polls_crowd_the_cores() {
        let ms = Duration::from_millis;
        // CPU ms, held ms, computing, cores, counted ms
        for (cpu, held, computing, cores, counted) in [
            (5, 50, 0, 2, 5),
            (5, 50, 8, 64, 5),
            (5, 50, 2, 2, 10),
            (5, 7, 2, 2, 7),
            (1, 50, 200, 2, 5),
            (0, 50, 8, 2, 0),
        ] {
            assert_eq!(
                crowded_time(ms(cpu), ms(held), computing, cores),
                ms(counted)
            );
        }
    }

    #[test]
    fn a_p_is_retaken_only_from_a_thread_that_sleeps_computes_or_has_announced() {
        // announced, work waits, enabled, held ms, CPU ms, asleep, verdict
        let table = [
            (None, true, true, 0, Some(0), Some(true), Some(Sleeping)),
            (None, true, true, 50, Some(9), Some(false), None),
            (None, true, true, 10, Some(10), Some(false), Some(Computing)),
            // Descheduled, however long.
            (None, true, true, 5000, Some(0), Some(false), None),
            // Nothing waits, or the user has said no.
            (None, false, true, 50, Some(0), Some(true), None),
            (None, false, true, 50, Some(50), Some(false), None),
            (None, true, false, 50, Some(0), Some(true), None),
            (None, true, false, 50, Some(50), Some(false), None),
            // Neither stops the rescue of an announced call.
            (Some(Closure), false, false, 0, None, None, Some(Closure)),
            (Some(InPlace), false, false, 0, None, None, Some(InPlace)),
            // The OS does not tell the state, or anything.
            (None, true, true, 9, Some(0), None, None),
            (None, true, true, 10, Some(0), None, Some(Sleeping)),
            (None, true, true, 12, Some(6), None, None),
            (None, true, true, 20, Some(10), None, Some(Computing)),
            (None, true, true, 10, None, None, Some(Sleeping)),
        ];
        for (announced, work_waits, retake_enabled, held, cpu, asleep, expected) in table {
            let seen = Observation {
                announced,
                work_waits,
                crowded: true,
                retake_enabled,
                held_for: Duration::from_millis(held),
                computed_for: cpu.map(Duration::from_millis),
                asleep,
            };
            assert_eq!(verdict(seen), expected, "{seen:?}");
            let keeps_up = Observation {
                crowded: false,
                ..seen
            };
            assert_eq!(verdict(keeps_up), expected.filter(|&it| it != Computing));
        }
    }
}
