//! The retake rule: **a P is taken from a poll that sleeps, or that computes, while work waits.**
//!
//! sysmon never times a poll. It sees that a P's count of polls has not moved since its last look,
//! and then asks the OS what the thread is doing.

use std::sync::Arc;
use std::time::Duration;

use crate::observe::Event;
use crate::sched::blocking::mark::Announced;
use crate::sched::chaos;
use crate::sched::config::Retake;
use crate::sched::m::{Arrival, Job};
use crate::sched::p::ownership::{Epoch, Pushed};
use crate::sched::p::status::Status;
use crate::sched::p::{HeldP, P};
use crate::sched::shared::Sched;
use crate::sched::slow::score::Kind;
use crate::sched::slow::vitals::Stall;
use crate::sched::tuning::{LONG_POLL, LONG_SLEEP, Nanos, TIME_SLICE};
use crate::sched::worker::slow::Keeper;
use crate::sys::{Activity, ThreadProbe};

const LONG: Duration = Duration::from_nanos(LONG_POLL);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Announced(Announced),
    Slow(Kind),
}

/// What sysmon knows of a poll that it has seen on two looks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    /// The announced call that it was in on both.
    pub(crate) announced: Option<Announced>,
    /// Queued Gs, a due timer, or ready sockets that nobody watches.
    pub(crate) work_waits: bool,
    /// A P is idle, and will find that work. Gs behind this very poll it may overlook, since a thief
    /// watches one P at a time.
    pub(crate) idle_p_will_do: bool,
    pub(crate) setting: Retake,
    /// Polls from its G's spawn site go on to compute.
    pub(crate) will_compute: bool,
    pub(crate) held_for: Duration,
    /// The thread's own CPU time in that span, if the OS tells.
    pub(crate) computed_for: Option<Duration>,
    /// Whether the thread sleeps or wants a CPU, if the OS tells.
    pub(crate) asleep: Option<bool>,
    /// It waits for one of gmp's spin locks, as the P's next M probably would.
    pub(crate) waits_for_gmp: bool,
}

impl Observation {
    /// Whether the poll sleeps or computes. `None` if it waits for a core or for gmp, or that is
    /// not known.
    fn kind(self) -> Option<Kind> {
        match Activity::of(self.asleep, self.computed_for, LONG) {
            _ if self.waits_for_gmp => None,
            Activity::Sleeping => Some(Kind::Sleeping),
            Activity::Computing => Some(Kind::Computing),
            // The machine is overloaded, and more threads would make that worse.
            Activity::Starved => None,
            // A thread that has used next to no CPU for a whole slice is taken to sleep.
            Activity::Unknown => (self.held_for >= TIME_SLICE).then_some(Kind::Sleeping),
        }
    }
}

/// The retake rule: the reason to take the P, if there is one.
pub(crate) fn verdict(seen: Observation) -> Option<Reason> {
    if let Some(call) = seen.announced {
        return Some(Reason::Announced(call));
    }
    let kind = seen.kind().filter(|_| seen.work_waits)?;
    let computes = kind == Kind::Computing;
    // If an idle P will do, one more thread beside a poll that computes would gain nothing.
    let helps = !(computes && seen.idle_p_will_do);
    (helps && seen.setting.covers(computes || seen.will_compute)).then_some(Reason::Slow(kind))
}

/// What sysmon remembers of a P.
#[derive(Default)]
pub(crate) struct Seen {
    epoch: Epoch,
    polls: u64,
    /// When it first saw that count.
    since: Nanos,
    calls: u64,
    /// No announced call has begun or ended since the last look.
    is_same_call: bool,
    /// The holder's CPU time when its poll was first seen twice.
    cpu_at_start: Option<Nanos>,
    /// Its CPU time at the last look, and the time of that.
    last_cpu: Option<(Nanos, Nanos)>,
}

impl Seen {
    /// Returns whether the holder is still in the poll of the last look.
    pub(crate) fn update(&mut self, epoch: Epoch, status: &Status, now: Nanos) -> bool {
        let (polls, calls) = (status.polls.get(), status.calls.get());
        let is_same_poll = (epoch, polls) == (self.epoch, self.polls);
        if !is_same_poll {
            *self = Seen {
                epoch,
                polls,
                since: now,
                ..Seen::default()
            };
        }
        self.is_same_call = std::mem::replace(&mut self.calls, calls) == calls && is_same_poll;
        is_same_poll
    }
}

/// Asks the OS about a P's holder if that is still in the same poll. True if the P was retaken.
pub(crate) fn inspect(
    sched: &Arc<Sched>,
    keeper: &mut Keeper,
    (p, seen): (&Arc<P>, &mut Seen),
    now: Nanos,
    work_waits: impl Fn() -> bool,
) -> bool {
    let held_for = Duration::from_nanos(now - seen.since);
    if chaos::strikes() {
        let reason = Reason::Slow(Kind::Sleeping);
        return sched.config.retake != Retake::Never && retake(sched, keeper, (p, seen), reason);
    }
    // It has been seen only once.
    if held_for.is_zero() {
        return false;
    }
    let leased = p.ownership.queue_of(seen.epoch);
    // This poll may have left a G that has woken nobody: a lone `run_next`, or one from a batch of
    // wakes that is not over. An idle P can take it without any retake.
    let has_idle_p = sched.idle.idle_ps() > 0;
    let work_waits = work_waits();
    if has_idle_p && work_waits {
        sched.fence_and_notify();
    }
    let holder = leased.status.holder();
    let cpu = holder.cpu_time();
    seen.cpu_at_start = seen.cpu_at_start.or(cpu);
    // To ask for the state takes ten times as long, so a thread that has kept computing is not.
    let last = std::mem::replace(&mut seen.last_cpu, cpu.map(|cpu| (cpu, now)));
    let is_awake = cpu
        .zip(last)
        .is_some_and(|(cpu, (last_cpu, at))| cpu.saturating_sub(last_cpu) > (now - at) / 2);
    let (mark, site) = (leased.status.mark.get(), holder.site());
    let may_be_due = work_waits && now - seen.since >= LONG_SLEEP || held_for >= LONG;
    let wants_state = may_be_due && sched.config.retake != Retake::Never;
    let call = mark.filter(|_| seen.is_same_call);
    let observation = Observation {
        // A `block_in_place` that finds its cap full is treated as a call that was not announced.
        announced: call.map(|mark| mark.call).filter(|&call| {
            call != Announced::InPlace
                || sched
                    .slow()
                    .has_room_in_place(sched.config.max_blocking_threads)
        }),
        work_waits,
        idle_p_will_do: has_idle_p && leased.queue.len() == 0 && !leased.queue.has_next(),
        setting: sched.config.retake,
        will_compute: site.and_then(|it| sched.slow.sites.score(it).slow_kind())
            == Some(Kind::Computing),
        held_for,
        computed_for: cpu
            .zip(seen.cpu_at_start)
            .map(|(cpu, start)| Duration::from_nanos(cpu.saturating_sub(start))),
        asleep: match is_awake {
            true => Some(false),
            false => holder
                .probe()
                .filter(|_| wants_state)
                .and_then(ThreadProbe::is_asleep),
        },
        waits_for_gmp: holder.naps.is_raised(),
    };
    if let Some(mark) = call {
        sched.sites.record_long(mark.site);
    }
    // The poll may have ended while the OS was being asked.
    if leased.status.polls.get() != seen.polls {
        return false;
    }
    let verdict = verdict(observation);
    if mark.is_none() && site.is_some() && (held_for >= LONG || verdict.is_some()) {
        // The site hears of the poll now and not at its end, so that a burst from there is diverted.
        let mut stall = holder.stall.lock();
        let counted = stall
            .filter(|stall| stall.since == seen.since)
            .and_then(|stall| stall.kind);
        let kind = observation.kind().filter(|_| wants_state);
        if let (None, Some(_), Some(site)) = (counted, kind, site) {
            sched.slow.sites.vote(site, kind);
        }
        *stall = Some(Stall {
            since: seen.since,
            cpu: seen.cpu_at_start.unwrap_or(0),
            kind: counted.or(kind),
        });
        holder.raise_flag();
    }
    verdict.is_some_and(|reason| retake(sched, keeper, (p, seen), reason))
}

/// Gives the P to another M. False at a limit, without a thread, or if the epoch has ended.
fn retake(
    sched: &Arc<Sched>,
    keeper: &mut Keeper,
    (p, seen): (&Arc<P>, &Seen),
    reason: Reason,
) -> bool {
    let status = &p.ownership.queue_of(seen.epoch).status;
    let holder = status.holder();
    // The permit and the thread are found first, since a P that has been taken cannot be given back.
    let with_m = |permit| Some((permit, sched.recruit().ok()?));
    let (why, admitted) = match reason {
        Reason::Announced(Announced::Closure) => ("announced", with_m(None)),
        Reason::Announced(Announced::InPlace) => {
            let permit = sched
                .slow()
                .admit_in_place(sched.config.max_blocking_threads);
            ("announced", permit.map(Some).and_then(with_m))
        }
        Reason::Slow(kind) => {
            let times = (seen.since, sched.clock.nanos());
            let admitted = keeper.admit_retake(sched, (kind, holder.clone()), times);
            let why = ["sleeping", "computing"][kind as usize];
            (
                why,
                admitted.map(|(permit, recruit)| (Some(permit), recruit)),
            )
        }
    };
    let Some((permit, recruit)) = admitted else {
        return false;
    };
    *status.permit.lock() = permit;
    let Some((mut lease, waiting)) = p.ownership.retake(seen.epoch) else {
        // The M has released the P meanwhile.
        *status.permit.lock() = None;
        recruit.send(Job::Nothing);
        return false;
    };
    // The M notices at the end of its turn, which is now.
    status.nudge();
    p.retakes.add(1);
    sched.observer.note(None, Event::Retake { p: p.index, why });
    // The Gs that waited stay with the P. In the global queue they would have to wait all over.
    match lease.push_all(waiting) {
        Pushed::Spilled(gs) => sched.submit_batch(gs),
        Pushed::Next | Pushed::Ring if lease.queue().len() > 0 => sched.notify(),
        Pushed::Next | Pushed::Ring => {}
    }
    recruit.send(Job::Run(
        HeldP::with_lease(p.clone(), lease, &sched.config),
        Arrival::MidPoll,
    ));
    // No later look will try again, so this waits for the cork's lock.
    if let Some(cork) = holder.cork.get() {
        cork.pull();
    }
    if let Some(closure) = status.promised.take() {
        sched.send_closure(closure);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// A poll that sleeps, with work behind it.
    const BLOCKED: Observation = Observation {
        announced: None,
        work_waits: true,
        idle_p_will_do: false,
        setting: Retake::All,
        will_compute: false,
        held_for: MS,
        computed_for: Some(Duration::ZERO),
        asleep: Some(true),
        waits_for_gmp: false,
    };
    const COMPUTING: Observation = Observation {
        computed_for: Some(LONG),
        asleep: Some(false),
        ..BLOCKED
    };

    #[test]
    fn a_p_is_taken_from_a_poll_that_sleeps_or_computes_while_work_waits() {
        let [sleeps, computes] = Kind::BOTH.map(|kind| Some(Reason::Slow(kind)));
        let call = Announced::Closure;
        let table = [
            (BLOCKED, sleeps),
            (COMPUTING, computes),
            (
                Observation {
                    work_waits: false,
                    ..BLOCKED
                },
                None,
            ),
            (
                Observation {
                    work_waits: false,
                    ..COMPUTING
                },
                None,
            ),
            (
                Observation {
                    idle_p_will_do: true,
                    ..BLOCKED
                },
                sleeps,
            ),
            (
                Observation {
                    idle_p_will_do: true,
                    ..COMPUTING
                },
                None,
            ),
            (
                Observation {
                    computed_for: Some(MS),
                    held_for: 99 * MS,
                    ..COMPUTING
                },
                None,
            ),
            (
                Observation {
                    waits_for_gmp: true,
                    ..BLOCKED
                },
                None,
            ),
            (
                Observation {
                    asleep: None,
                    ..BLOCKED
                },
                None,
            ),
            (
                Observation {
                    asleep: None,
                    held_for: TIME_SLICE,
                    ..BLOCKED
                },
                sleeps,
            ),
            (
                Observation {
                    setting: Retake::Never,
                    ..BLOCKED
                },
                None,
            ),
            (
                Observation {
                    setting: Retake::Blocked,
                    ..BLOCKED
                },
                sleeps,
            ),
            (
                Observation {
                    setting: Retake::Blocked,
                    ..COMPUTING
                },
                None,
            ),
            (
                Observation {
                    setting: Retake::Blocked,
                    will_compute: true,
                    ..BLOCKED
                },
                None,
            ),
            (
                Observation {
                    announced: Some(call),
                    setting: Retake::Never,
                    work_waits: false,
                    ..BLOCKED
                },
                Some(Reason::Announced(call)),
            ),
        ];
        for (seen, expected) in table {
            assert_eq!(verdict(seen), expected, "{seen:?}");
        }
    }
}
