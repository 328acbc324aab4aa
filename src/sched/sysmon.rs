//! sysmon: the thread that notices when an M does not come back to its loop.
//!
//! It holds no P and calls no waker. What it finds, it gets an M to deal with: by a nudge, by
//! waking an idle P, or by giving a stalled P to another M.

use std::cell::LazyCell;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::Sched;
use super::chaos;
use super::closure_queue::Backlog;
use super::doze::{Outcome, Rhythm};
use super::g::G;
use super::handoff::Mark;
use super::lease::{Lane, Pushed, Term};
use super::m::{Arrival, Job, M};
use super::p::{HeldP, P, Status};
use super::retake::{self, Observation, Reason};
use super::spin::CORES;
use super::tuning::{SYSMON_PAUSE_MAX, SYSMON_PAUSE_MIN, SYSMON_SWEEP_PERIOD, TIME_SLICE};
use crate::sys::ThreadProbe;
use crate::trace::Event;

pub(super) fn start(sched: &Arc<Sched>) -> io::Result<()> {
    sched.spawn_quiet_thread("gmp-sysmon", run)
}

fn run(sched: &Arc<Sched>) {
    sched.sysmon.adopt_current_thread();
    let mut sysmon: Sysmon<'_> = Sysmon {
        sched,
        seen: Vec::new(),
        backlog: Backlog::default(),
    };
    let mut rhythm: Rhythm = Rhythm::new();
    while !sched.lifecycle.is_over() {
        if let Some(pause) = rhythm.pause_after(sysmon.look()) {
            serve_for(
                sched,
                if chaos::strikes() {
                    SYSMON_PAUSE_MIN
                } else {
                    pause
                },
            );
        } else {
            let needed = || {
                sched.idle.busy_ps() > 0
                    || sched.closures.backlog() != Backlog::default()
                    || sched.template.has_requests()
                    || sched.lifecycle.is_over()
            };
            sched.sysmon.sleep(needed, || match sweep_lanes(sched) {
                true => thread::park_timeout(SYSMON_SWEEP_PERIOD),
                false => thread::park(),
            });
        }
    }
    sched.template.close();
}

/// Pauses, and starts the threads that are asked for meanwhile. They do not end the pause: a call
/// that two looks in quick succession both saw would be taken for a long one.
fn serve_for(sched: &Sched, pause: Duration) {
    let end = Instant::now() + pause;
    loop {
        sched.template.serve();
        match end.checked_duration_since(Instant::now()) {
            Some(left) if !sched.lifecycle.is_over() => thread::park_timeout(left),
            _ => return,
        }
    }
}

/// A counter of the holder's, and when sysmon first saw it at that value.
#[derive(Clone, Copy, Default)]
struct Reading {
    value: u64,
    since: u64,
}

impl Reading {
    /// For how long the counter has stood still. `None` if it has moved since the last look.
    fn update(&mut self, value: u64, now: u64, same_term: bool) -> Option<Duration> {
        if same_term && value == self.value {
            return Some(Duration::from_nanos(now - self.since));
        }
        *self = Reading { value, since: now };
        None
    }
}

/// What sysmon remembers of a P.
#[derive(Default)]
struct Seen {
    term: Term,
    polls: Reading,
    slices: Reading,
    looks: Reading,
    calls: Reading,
    /// The holder's CPU time when its poll was first seen twice.
    cpu_at_start: Option<Duration>,
}

struct Sysmon<'a> {
    sched: &'a Arc<Sched>,
    seen: Vec<Seen>,
    backlog: Backlog,
}

impl Sysmon<'_> {
    fn look(&mut self) -> Outcome {
        let sched: &Arc<Sched> = self.sched;
        let now: u64 = sched.clock.nanos();
        let events_wait = LazyCell::new(|| events_wait(sched, now));
        let work_waits = LazyCell::new(|| sched.has_work() || *events_wait);

        sweep_lanes(sched);
        let mut outcome: Outcome = self.rescue_closures();
        for (index, p) in &sched.ps {
            self.seen
                .resize_with(self.seen.len().max(index + 1), Seen::default);
            outcome = outcome.max(inspect(sched, p, &mut self.seen[index], now, || {
                *work_waits
            }));
        }
        // With every M busy or on its mailbox, nobody else would get an idle P to these.
        if sched.idle.idle_ps() > 0 && *events_wait {
            sched.fence_and_notify();
        } else if sched.idle.idle_ps() == 0 && sched.next_deadline() <= now {
            // The timer may be that of a stalled P which cannot be retaken.
            sched.ps().for_each(P::nudge);
        }
        outcome
    }

    /// Gives a thread to a closure that no P has got to, or for which the OS had none.
    fn rescue_closures(&mut self) -> Outcome {
        let sched: &Arc<Sched> = self.sched;
        let before: Backlog = std::mem::replace(&mut self.backlog, sched.closures.backlog());
        if self.backlog.wants_thread {
            sched.retry_waiting_closures();
        }
        let passed_over: bool =
            before.first_ready.is_some() && before.first_ready == self.backlog.first_ready;
        if passed_over
            && sched
                .closures
                .take_ready(true)
                .is_some_and(|closure| sched.send_closure(closure))
        {
            return Outcome::Acted;
        }
        if self.backlog == Backlog::default() {
            Outcome::Quiet
        } else {
            Outcome::Busy
        }
    }
}

/// Rescues a G that went into `run_next` just as its P was retaken. False if no M has such a lane.
fn sweep_lanes(sched: &Sched) -> bool {
    let mut any: bool = false;
    for p in sched.ps().filter(|p| p.tenure.has_lanes_out()) {
        sched.submit_batch(p.tenure.sweep());
        any = true;
    }
    any
}

/// Is a timer due, or a socket ready, with nobody asleep in the netpoller to notice?
fn events_wait(sched: &Sched, now: u64) -> bool {
    let neglected = || sched.watch.nanos_since_poll(now) >= SYSMON_PAUSE_MIN.as_nanos() as u64;
    !sched.watch.is_kept()
        && (sched.next_deadline() <= now
            || sched.netpoller().has_sources()
                && neglected()
                && sched.netpoller().has_pending_events())
}

fn inspect(
    sched: &Arc<Sched>,
    p: &Arc<P>,
    seen: &mut Seen,
    now: u64,
    work_waits: impl Fn() -> bool,
) -> Outcome {
    let term: Term = p.tenure.term();
    let same_term: bool = std::mem::replace(&mut seen.term, term) == term;
    if !term.is_held() {
        return if same_term {
            Outcome::Quiet
        } else {
            Outcome::Light
        };
    }
    let lane: &Lane<G, Status> = p.tenure.lane(term);
    let status: &Status = &lane.status;
    let work_waits = || lane.queue.has_next() || work_waits();
    let holder = || {
        status
            .holder
            .lock()
            .clone()
            .expect("set before a term starts")
    };
    let in_poll_for: Option<Duration> = seen.polls.update(status.polls.get(), now, same_term);
    let in_call_for: Option<Duration> = seen.calls.update(status.calls.get(), now, same_term);

    // Polls that have just become slow would take 61 of them to reach the next look.
    let no_look_for: Option<Duration> = seen.looks.update(status.looks.get(), now, same_term);
    if no_look_for.is_some_and(|span| span >= SYSMON_PAUSE_MAX) {
        p.nudge();
    }
    let slice_age: Option<Duration> = seen.slices.update(status.slices.get(), now, same_term);
    let slice_began = seen.slices.since;
    if slice_age.is_some_and(|age| age >= TIME_SLICE) {
        let m = holder();
        m.slice.flag(slice_began);
        if sched.config.retake && work_waits() {
            m.slice.ask_for_the_p();
        }
    }

    if chaos::strikes() && sched.config.retake {
        holder().slice.flag(slice_began);
        match chaos::strikes() {
            true => holder().slice.ask_for_the_p(),
            false => _ = retake(sched, p, term, Reason::Sleeping),
        }
        return Outcome::Acted;
    }

    let Some(held_for) = in_poll_for else {
        seen.cpu_at_start = None;
        return Outcome::Busy;
    };
    // A lone `run_next` wakes nobody, nor does a batch of wakes until it is over.
    if lane.queue.has_next() || sched.has_work() {
        sched.fence_and_notify();
    }
    let m: Arc<M> = holder();
    let probe: Option<&ThreadProbe> = m.probe.get();
    let cpu: Option<Duration> = probe.and_then(ThreadProbe::cpu_time);
    seen.cpu_at_start = seen.cpu_at_start.or(cpu);
    let mark: Option<Mark> = in_call_for.and(status.mark.load().get());
    let work_waits: bool = work_waits();
    let observation: Observation = Observation {
        // At its cap, a call is no worse off than one that was not announced.
        announced: mark
            .map(|mark| mark.reason)
            .filter(|&reason| !sched.detached.is_in_place_full(reason, sched)),
        work_waits,
        retake_enabled: sched.config.retake,
        held_for,
        computed_for: cpu
            .zip(seen.cpu_at_start)
            .map(|(now, start)| now.saturating_sub(start))
            .map(|cpu| retake::crowded_time(cpu, held_for, sched.detached.computing(), *CORES)),
        asleep: probe
            .filter(|_| work_waits && sched.config.retake)
            .and_then(ThreadProbe::is_asleep),
    };
    if let Some(mark) = mark {
        sched.sites.record_rescue(mark.site);
    }
    // The poll may have ended while the OS was being asked.
    let reason: Option<Reason> =
        retake::verdict(observation).filter(|_| status.polls.get() == seen.polls.value);
    if reason.is_some_and(|reason| retake(sched, p, term, reason)) {
        m.slice.flag(slice_began);
        Outcome::Acted
    } else {
        Outcome::Busy
    }
}

/// Gives the P to another M. False at a cap, without a thread, or if the term has ended.
fn retake(sched: &Arc<Sched>, p: &Arc<P>, term: Term, reason: Reason) -> bool {
    if !sched.detached.try_add(reason, sched) {
        return false;
    }
    let Ok(recruit) = sched.recruit() else {
        sched.detached.remove(reason);
        return false;
    };
    p.tenure.lane(term).status.lost_for.store(reason);
    let Some((mut lease, waiting)) = p.tenure.retake(term) else {
        sched.detached.remove(reason);
        recruit.send(Job::Nothing);
        return false;
    };
    p.retakes.add(1);
    sched.observer.emit(|| Event::Retake {
        p: p.index,
        why: reason.word(),
    });
    // They keep their place. At the back of the global queue they would wait their turn again.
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
    true
}
