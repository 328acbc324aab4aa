//! Taking the P of a poll that does not end: whether to, and how.

use std::sync::Arc;
use std::time::Duration;

use super::limits::{self, Limits};
use super::seen::{Seen, Standstill};
use crate::observe::Event;
use crate::sched::blocking::mark::Announced;
use crate::sched::chaos;
use crate::sched::config::Retake;
use crate::sched::m::{Arrival, Job};
use crate::sched::p::detached::{DetachedPoll, Permit};
use crate::sched::p::ownership::Pushed;
use crate::sched::p::{HeldP, P};
use crate::sched::shared::Sched;
use crate::sched::slow::record::{Kind, SiteRecord};
use crate::sched::tuning::{LONG_POLL, Nanos, TIME_SLICE};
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
    /// For how long no P has run out of work. Nothing can have waited for longer.
    pub(crate) crowded_for: Duration,
    /// No P has given a sign of life for as long as a long poll takes.
    pub(crate) all_ps_stall: bool,
    pub(crate) setting: Retake,
    pub(crate) site: SiteRecord,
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

/// The reason to take the P, if there is one.
pub(crate) fn verdict(seen: Observation) -> Option<Reason> {
    if let Some(call) = seen.announced {
        return Some(Reason::Announced(call));
    }
    let kind = seen.kind().filter(|_| seen.work_waits)?;
    let will_compute = seen.site.is_slow() && seen.site.kind() == Kind::Computing;
    let retakes = match (seen.setting, kind) {
        (Retake::Never, _) | (Retake::Blocked, Kind::Computing) => false,
        (Retake::Blocked, Kind::Sleeping) => !will_compute,
        (Retake::All, Kind::Sleeping) => true,
        // While another P keeps up, one more thread would only take a core from this poll.
        (Retake::All, Kind::Computing) => seen.all_ps_stall || seen.crowded_for >= TIME_SLICE,
    };
    retakes.then_some(Reason::Slow(kind))
}

/// Asks the OS about a P's holder if that is still in the same poll. True if the P was retaken.
pub(crate) fn inspect(
    sched: &Arc<Sched>,
    limits: &mut Limits,
    (p, seen, still): (&Arc<P>, &mut Seen, &Standstill),
    work_waits: impl Fn() -> bool,
) -> bool {
    if chaos::strikes() && sched.config.retake != Retake::Never {
        (seen.cpu_at_start, seen.last_cpu) = (None, None);
        return retake(
            sched,
            limits,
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
    if leased.queue.has_next() || sched.has_work() {
        sched.fence_and_notify();
    }
    let holder = leased.status.holder();
    let cpu = holder.cpu_time();
    seen.cpu_at_start = seen.cpu_at_start.or(cpu);
    // To ask for the state takes ten times as long, so a thread that has kept computing is not.
    let last = std::mem::replace(&mut seen.last_cpu, cpu.map(|cpu| (cpu, held_for)));
    let is_awake = (cpu.zip(last)).is_some_and(|(cpu, (last_cpu, last_held_for))| {
        cpu.saturating_sub(last_cpu) > (held_for - last_held_for) / 2
    });
    let (mark, site) = (leased.status.mark.get(), holder.site.load());
    let work_waits = work_waits();
    let wants_judging = mark.is_none() && held_for >= LONG && holder.slice.long_poll().is_none();
    let wants_state = (work_waits || wants_judging) && sched.config.retake != Retake::Never;
    let mark = still.call.and(mark);
    let observation = Observation {
        // A `block_in_place` that finds its cap full is treated as a call that was not announced.
        announced: (mark.map(|mark| mark.call)).filter(|&call| {
            call != Announced::InPlace || sched.in_place.count() < sched.config.max_blocking_threads
        }),
        work_waits,
        crowded_for: sched.crowded_for(),
        all_ps_stall: sched.all_ps_stall(),
        setting: sched.config.retake,
        site: site
            .map(|site| sched.spawn_sites.get(site))
            .unwrap_or_default(),
        held_for,
        computed_for: (cpu.zip(seen.cpu_at_start)).map(|(now, start)| now.saturating_sub(start)),
        asleep: match is_awake {
            true => Some(false),
            false => (holder.probe.get().filter(|_| wants_state)).and_then(ThreadProbe::is_asleep),
        },
        waits_for_gmp: holder.naps.is_raised(),
    };
    if let Some(mark) = mark {
        sched.sites.record_long(mark.site);
    }
    // The poll may have ended while the OS was being asked.
    if leased.status.progress() != Some(still.progress) {
        return false;
    }
    if let Some((kind, site)) = observation
        .kind()
        .zip(site)
        .filter(|_| wants_judging && wants_state)
    {
        sched.spawn_sites.vote_long(site, kind);
        holder.slice.note_long_poll(kind);
        holder.slice.flag(still.slice_began);
    }
    verdict(observation).is_some_and(|reason| retake(sched, limits, (p, seen, still), reason))
}

/// Gives the P to another M. False at a limit, without a thread, or if the epoch has ended.
fn retake(
    sched: &Arc<Sched>,
    limits: &mut Limits,
    (p, seen, still): (&Arc<P>, &Seen, &Standstill),
    reason: Reason,
) -> bool {
    let (epoch, held_for) = (
        seen.epoch,
        still.poll.unwrap_or_default().as_nanos() as Nanos,
    );
    let status = &p.ownership.queue_of(epoch).status;
    let holder = status.holder();
    // The permit and the thread are found first, since a P that has been taken cannot be given back.
    let (why, permit) = match reason {
        Reason::Announced(Announced::Closure) => ("announced", Some(None)),
        Reason::Announced(Announced::InPlace) => {
            let room = sched.in_place.try_add(sched.config.max_blocking_threads);
            (
                "announced",
                room.map(|_room| Some(Permit::InPlace { _room })),
            )
        }
        Reason::Slow(kind) => {
            let poll = DetachedPoll {
                vitals: holder.clone(),
                site: holder.site.load(),
                began: sched.clock.nanos().saturating_sub(held_for),
                cpu_at_start: seen.cpu_at_start,
                from_queue: None,
            };
            let permit = (limits.allow_retake(sched, kind, held_for))
                .then(|| sched.admit_retake(kind, held_for, poll));
            (
                ["sleeping", "computing"][kind as usize],
                permit.flatten().map(Some),
            )
        }
    };
    let Some(permit) = permit else { return false };
    let recruit = match reason {
        Reason::Announced(_) => sched.recruit().ok(),
        Reason::Slow(_) => limits::recruit(sched),
    };
    let Some(recruit) = recruit else { return false };
    *status.permit.lock() = permit;
    let Some((mut lease, waiting)) = p.ownership.retake(epoch) else {
        // The M has released the P meanwhile.
        *status.permit.lock() = None;
        recruit.send(Job::Nothing);
        return false;
    };
    holder.slice.flag(still.slice_began);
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use Kind::{Computing, Sleeping};

    const MS: Duration = Duration::from_millis(1);

    /// A poll that has kept work waiting for `held` ms.
    fn poll(held: u32, cpu: Option<u32>, asleep: Option<bool>) -> Observation {
        Observation {
            announced: None,
            work_waits: true,
            crowded_for: held * MS,
            all_ps_stall: false,
            setting: Retake::All,
            site: SiteRecord::default(),
            held_for: held * MS,
            computed_for: cpu.map(|cpu| cpu * MS),
            asleep,
            waits_for_gmp: false,
        }
    }

    #[test]
    fn a_p_is_retaken_only_from_a_thread_that_sleeps_computes_or_has_announced() {
        for (seen, kind) in [
            (poll(0, Some(0), Some(true)), Some(Sleeping)),
            (poll(9, Some(9), Some(false)), None),
            (poll(10, Some(5), Some(false)), Some(Computing)),
            // Descheduled, however long.
            (poll(5000, Some(1), Some(false)), None),
            // The OS does not tell the state, or anything.
            (poll(9, Some(0), None), None),
            (poll(10, Some(0), None), Some(Sleeping)),
            (poll(10, Some(6), None), Some(Computing)),
            (poll(10, None, None), Some(Sleeping)),
        ] {
            let expected = kind.map(Reason::Slow);
            let only_blocked = expected.filter(|_| kind == Some(Sleeping));
            assert_eq!(verdict(seen), expected, "{seen:?}");
            assert_eq!(
                verdict(Observation {
                    work_waits: false,
                    ..seen
                }),
                None
            );
            assert_eq!(
                verdict(Observation {
                    setting: Retake::Never,
                    ..seen
                }),
                None
            );
            assert_eq!(
                verdict(Observation {
                    setting: Retake::Blocked,
                    ..seen
                }),
                only_blocked
            );
            assert_eq!(
                verdict(Observation {
                    crowded_for: 9 * MS,
                    ..seen
                }),
                only_blocked
            );
            let announced = Observation {
                announced: Some(Announced::InPlace),
                work_waits: false,
                setting: Retake::Never,
                ..seen
            };
            assert_eq!(
                verdict(announced),
                Some(Reason::Announced(Announced::InPlace))
            );
        }
    }

    #[test]
    fn a_poll_that_waits_for_a_lock_of_gmps_is_neither_judged_nor_retaken() {
        for asleep in [true, false] {
            let seen = Observation {
                waits_for_gmp: true,
                ..poll(30, Some(5), Some(asleep))
            };
            assert_eq!((seen.kind(), verdict(seen)), (None, None));
        }
    }

    #[test]
    fn a_poll_that_computes_gets_no_whole_slice_if_no_other_p_gets_on() {
        let seen = Observation {
            all_ps_stall: true,
            ..poll(2, Some(2), Some(false))
        };
        assert_eq!(verdict(seen), Some(Reason::Slow(Computing)));
    }

    #[test]
    fn a_g_that_blocks_and_then_computes_stays_on_its_p_if_the_user_says_so() {
        let site = (0..2).fold(SiteRecord::default(), |it, _| it.after_long_poll(Computing));
        let sleeps_first = Observation {
            site,
            setting: Retake::Blocked,
            ..poll(2, Some(0), Some(true))
        };
        assert_eq!(verdict(sleeps_first), None);
    }
}
