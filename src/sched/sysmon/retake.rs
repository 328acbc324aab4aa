//! Taking the P of a poll that does not end: whether to, and how.

use std::sync::Arc;
use std::time::Duration;

use super::seen::{Seen, Standstill};
use crate::observe::Event;
use crate::sched::blocking::mark::Announced;
use crate::sched::chaos;
use crate::sched::config::Retake;
use crate::sched::m::{Arrival, Job};
use crate::sched::p::ownership::Pushed;
use crate::sched::p::{HeldP, P};
use crate::sched::shared::Sched;
use crate::sched::slow::score::Kind;
use crate::sched::slow::vitals::Stall;
use crate::sched::tuning::{LONG_POLL, Nanos, TIME_SLICE};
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
    /// A P is idle, and can take that work.
    pub(crate) has_idle_p: bool,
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
    // While a P is idle, one more thread beside a poll that computes would gain nothing.
    let helps = !(computes && seen.has_idle_p);
    (helps && seen.setting.covers(computes || seen.will_compute)).then_some(Reason::Slow(kind))
}

/// Asks the OS about a P's holder if that is still in the same poll. True if the P was retaken.
pub(crate) fn inspect(
    sched: &Arc<Sched>,
    keeper: &mut Keeper,
    (p, seen, still): (&Arc<P>, &mut Seen, &Standstill),
    work_waits: impl Fn() -> bool,
) -> bool {
    if chaos::strikes() && sched.config.retake != Retake::Never {
        (seen.cpu_at_start, seen.last_cpu) = (None, None);
        return retake(
            sched,
            keeper,
            (p, seen, still),
            Reason::Slow(Kind::Sleeping),
        );
    }
    let Some(held_for) = still.poll else {
        (seen.cpu_at_start, seen.last_cpu) = (None, None);
        return false;
    };
    let leased = p.ownership.queue_of(seen.epoch);
    // This poll may have left a G that has woken nobody: a lone `run_next`, or one from a batch of
    // wakes that is not over. An idle P can take it without any retake.
    let has_idle_p = sched.idle.idle_ps() > 0;
    if leased.queue.has_next() || sched.has_work() {
        sched.fence_and_notify();
    }
    let holder = leased.status.holder();
    let (cpu, age) = (holder.cpu_time(), held_for.as_nanos() as Nanos);
    seen.cpu_at_start = seen.cpu_at_start.or(cpu);
    // To ask for the state takes ten times as long, so a thread that has kept computing is not.
    let last = std::mem::replace(&mut seen.last_cpu, cpu.map(|cpu| (cpu, age)));
    let is_awake = cpu.zip(last).is_some_and(|(cpu, (last_cpu, last_age))| {
        cpu.saturating_sub(last_cpu) > (age - last_age) / 2
    });
    let (mark, site) = (leased.status.mark.get(), holder.site.load());
    let work_waits = work_waits();
    let wants_state = (work_waits || held_for >= LONG) && sched.config.retake != Retake::Never;
    let call = still.call.and(mark);
    let observation = Observation {
        // A `block_in_place` that finds its cap full is treated as a call that was not announced.
        announced: call.map(|mark| mark.call).filter(|&call| {
            call != Announced::InPlace
                || sched
                    .slow()
                    .has_room_in_place(sched.config.max_blocking_threads)
        }),
        work_waits,
        has_idle_p,
        setting: sched.config.retake,
        will_compute: site.and_then(|it| sched.slow.sites.score(it).slow_kind())
            == Some(Kind::Computing),
        held_for,
        computed_for: cpu.map(|_| Duration::from_nanos(seen.cpu_used())),
        asleep: match is_awake {
            true => Some(false),
            false => holder
                .probe
                .get()
                .filter(|_| wants_state)
                .and_then(ThreadProbe::is_asleep),
        },
        waits_for_gmp: holder.naps.is_raised(),
    };
    if let Some(mark) = call {
        sched.sites.record_long(mark.site);
    }
    // The poll may have ended while the OS was being asked.
    if leased.status.progress() != Some(still.progress) {
        return false;
    }
    let verdict = verdict(observation);
    if mark.is_none() && (held_for >= LONG || verdict.is_some()) {
        // The site hears of the poll now and not at its end, so that a burst from there is diverted.
        let mut stall = holder.stall.lock();
        let counted = stall
            .filter(|stall| stall.since == still.began)
            .and_then(|stall| stall.kind);
        let kind = observation.kind().filter(|_| wants_state);
        if let (None, Some(_), Some(site)) = (counted, kind, site) {
            sched.slow.sites.vote(site, kind);
        }
        *stall = Some(Stall {
            since: still.began,
            cpu: seen.cpu_at_start.unwrap_or(0),
            kind: counted.or(kind),
        });
        holder.raise_flag();
    }
    verdict.is_some_and(|reason| retake(sched, keeper, (p, seen, still), reason))
}

/// Gives the P to another M. False at a limit, without a thread, or if the epoch has ended.
fn retake(
    sched: &Arc<Sched>,
    keeper: &mut Keeper,
    (p, seen, still): (&Arc<P>, &Seen, &Standstill),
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
            let times = (still.began, sched.clock.nanos());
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
    holder.raise_flag();
    p.retakes.add(1);
    sched.observer.note(None, Event::Retake { p: p.index, why });
    // The Gs that waited stay with the P. In the global queue they would have to wait all over.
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

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// A poll that sleeps, with work behind it.
    const BLOCKED: Observation = Observation {
        announced: None,
        work_waits: true,
        has_idle_p: false,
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
                    has_idle_p: true,
                    ..BLOCKED
                },
                sleeps,
            ),
            (
                Observation {
                    has_idle_p: true,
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
