//! Blocking calls that were announced: `block_in_place`, and the closures of `spawn_blocking`.
//!
//! A short call costs no thread switch, and a long one costs no P. Before a call from a site that
//! is new or has run long, the M and its P part. At a site that has been short, the M only *marks*
//! the P and goes on with it afterwards. If that guess is wrong, sysmon takes the P.
//!
//! A closure from a short site runs on the M that spawned it, between two polls, if the spawner is
//! about to wait for it. The M *promises* that. Any other gets a closure thread. Closures stay out
//! of the run queues, so sysmon can rescue them without touching any async G.

use std::sync::Arc;
use std::time::Duration;

use super::g0::{G0, Wakes, with_g0};
use super::{held_writes, slow};
use crate::coop::{self, Budget};
use crate::first_panic::contain;
use crate::observe::Event;
use crate::sched::blocking::mark::{Announced, Mark};
use crate::sched::blocking::queue::{Admission, Closure};
use crate::sched::blocking::sites::ClosureType;
use crate::sched::config::Flavor;
use crate::sched::g::current::{self, Mode};
use crate::sched::g::meta::Site;
use crate::sched::g::{G, yielding};
use crate::sched::m::{Arrival, Job};
use crate::sched::p::HeldP;
use crate::sched::shared::closures::Refused;
use crate::sched::shared::{Sched, observe};
use crate::sched::slow::queue::Permit;
use crate::sched::tuning::{Nanos, SYSMON_PAUSE_MAX};
use crate::sys;

/// Gives the P to another M, and keeps `permit` in exchange. If the OS refuses a thread, it returns
/// the P.
fn hand_off(g0: &G0, p: Box<HeldP>, permit: Option<Permit>) -> Option<Box<HeldP>> {
    let sched = &g0.sched;
    // The poll is about to go on for long, and may even wait for the closure that it has spawned.
    if let Some(closure) = p.status().promised.take() {
        sched.send_closure(closure);
    }
    let Ok(recruit) = sched.recruit() else {
        return Some(p);
    };
    match g0.release(p) {
        Some(p) => {
            g0.permit.replace(permit);
            sched
                .observer
                .note(&p.status().metrics, Event::Handoff { p: p.p.index });
            recruit.send(Job::Run(p, Arrival::MidPoll));
        }
        // sysmon has retaken the P meanwhile. Any permit that it left stands in for `permit`.
        None => recruit.send(Job::Nothing),
    }
    None
}

/// Parts with the P for a call that is not short. A slow poll gives up its permit instead, so that
/// it keeps no slow G waiting. At the cap on `block_in_place`, it keeps either.
fn detach_for(g0: &G0, call: Announced) {
    let has_p = g0.notice_retake();
    if !has_p && !g0.permit.borrow().as_ref().is_some_and(Permit::is_slow) {
        return;
    }
    let permit = match call {
        Announced::Closure => None,
        Announced::InPlace => match g0
            .sched
            .slow()
            .admit_in_place(g0.sched.config.max_blocking_threads)
        {
            None => return,
            permit => permit,
        },
    };
    match g0.take_lent() {
        Some(p) => g0.set_lent(hand_off(g0, p, permit)),
        None => {
            drop(g0.permit.replace(permit));
            slow::start_spare_ms(&g0.sched);
        }
    }
}

/// For a thread that is about to park inside an announced call: that call is not short after all.
pub(crate) fn before_parking() {
    with_g0(|g0| {
        if let Some((g0, mark)) = g0.and_then(|g0| Some((g0, g0.mark()?))) {
            detach_for(g0, mark.call);
        }
    });
}

/// Makes a blocking call from async code, without holding up the Gs that wait for this P.
pub(crate) fn block_in_place<R>(site: Site, call: impl FnOnce() -> R) -> R {
    // Tasks that have yielded in this poll would otherwise wait for as long as the call takes.
    contain(yielding::wake_deferred);
    // The call gets a span of its own, unless it holds up tasks that are pinned to this thread.
    // An observer then has to see it as part of the poll.
    let is_pinned = current::mode() == Mode::Pinned;
    let _mode = current::enter_mode(Mode::Blocking);
    with_g0(|g0| {
        let _in_place = g0
            .filter(|g0| g0.mark().is_none())
            .map(|g0| InPlace::begin(g0, site));
        let call = || coop::with_budget(Budget::UNLIMITED, call);
        observe::in_place((!is_pinned).then_some(site), call)
    })
}

/// A `block_in_place` on an M. It ends when this is dropped, also by a panic.
struct InPlace<'a> {
    g0: &'a G0,
    mark: Mark,
    began: Nanos,
}

impl InPlace<'_> {
    fn begin(g0: &G0, site: Site) -> InPlace<'_> {
        let sched = &g0.sched;
        held_writes::end_run(g0);
        g0.notes.stop_timing();
        g0.m.shutdown_hold
            .release_unless_closed(|| sched.is_closed());
        let mark = Mark {
            site: sched.sites.key(site),
            call: Announced::InPlace,
        };
        if !sched.sites.is_short(mark.site) {
            // If this fails the P is marked after all, and sysmon tries again.
            detach_for(g0, mark.call);
        }
        set_mark(g0, Some(mark));
        InPlace {
            g0,
            mark,
            began: sched.clock.nanos(),
        }
    }
}

impl Drop for InPlace<'_> {
    fn drop(&mut self) {
        let (g0, sched) = (self.g0, &self.g0.sched);
        let took = Duration::from_nanos(sched.clock.nanos().saturating_sub(self.began));
        sched.sites.record(self.mark.site, took, || true);
        set_mark(g0, None);
        g0.m.shutdown_hold.take();
        // It takes its old P if that is idle, or else any idle one, or ends its poll without one.
        if let Some(mut p) = (!g0.notice_retake())
            .then(|| sched.idle.take_p(g0.last_p()))
            .flatten()
        {
            let was_slow = g0.permit.borrow().as_ref().is_some_and(Permit::is_slow);
            g0.acquire(&mut p, Arrival::Handed);
            g0.set_lent(Some(p));
            if was_slow {
                slow::start_spare_ms(sched);
            }
        }
    }
}

/// Tells this thread, and sysmon if the M has a P, of the announced call that begins or has ended.
fn set_mark(g0: &G0, mark: Option<Mark>) {
    g0.call.set(mark);
    g0.with_lent(|p| {
        if let Some(p) = p {
            p.status().calls.add(1);
            p.status().mark.set(mark);
        }
    });
}

/// Accepts a G whose one poll is a blocking call.
pub(crate) fn spawn_closure(
    sched: &Arc<Sched>,
    g: G,
    closure_type: ClosureType,
    is_users: bool,
) -> Result<(), Refused> {
    sched.observer.note(None, Event::Wake(g.meta().id));
    let site = sched.sites.key_of_closure(g.meta().site, closure_type);
    // The shutdown drops the tasks, and their destructors may have files to flush.
    // On `current_thread` they may also wait for a closure that starts others, as on tokio.
    let drops_tasks = || sched.config.flavor == Flavor::CurrentThread && sched.alive() > 0;
    let privileged =
        || (current::is_dropping_a_task() || drops_tasks()) && !sched.lifecycle.is_over();
    match sched
        .closures
        .admit(Closure { g, site, is_users }, privileged)
    {
        Admission::Admitted(closure) => {
            return promise(sched, closure).or_else(|closure| sched.send_new_closure(closure));
        }
        Admission::Waits { room: true } => sched.retry_waiting_closures(),
        Admission::Waits { room: false } => {}
        Admission::Closed(closure) => return Err(Refused::ShutDown(closure.g)),
    }
    Ok(())
}

/// Has this M promise to run an admitted closure after its poll, or gives it back to get a thread.
fn promise(sched: &Sched, closure: Closure) -> Result<(), Closure> {
    if !sched.may_run_on_m(&closure) || !sched.sites.is_short(closure.site) {
        return Err(closure);
    }
    with_g0(|g0| {
        let Some(g0) = g0.filter(|g0| g0.executor == sched.id && g0.is_in_poll()) else {
            return Err(closure);
        };
        if g0.wakes.get() == Wakes::Noted {
            g0.runs_on.note_wake(|| sched.clock.nanos());
        }
        g0.with_lent(|p| match p {
            Some(p) if !g0.runs_on.is_expected() => {
                p.status().promised.put(closure, || p.lease.is_valid())
            }
            _ => Err(closure),
        })?;
        g0.has_promised.set(true);
        g0.has_chores.set(true);
        Ok(())
    })
}

/// Runs the closure that this M has promised to, if any. After a retake sysmon sees to that.
#[inline]
pub(crate) fn keep_promise(g0: &G0, p: Box<HeldP>) -> Option<Box<HeldP>> {
    match g0.has_promised.take() {
        true => call_promised(g0, g0.unless_retaken(p)?),
        false => Some(p),
    }
}

fn call_promised(g0: &G0, p: Box<HeldP>) -> Option<Box<HeldP>> {
    let sched = &g0.sched;
    let Some(closure) = p.status().promised.take() else {
        return Some(p);
    };
    sched.observer.note(&p.status().metrics, Event::Closure);
    p.status().polls.add(1);
    let (site, is_users) = (closure.site, closure.is_users);
    g0.m.shutdown_hold.release();
    let mut p = g0.lend(p, || call(g0, closure));
    if let Some(next) = sched.closures.end_one() {
        sched.send_closure(next);
    }
    if is_users
        && g0
            .settings
            .borrow_mut()
            .take_if(|it| !it.still_hold())
            .is_some()
    {
        sched.sites.record_changed_thread(site);
        // No task may run on this thread again. If the OS refuses another, the P has to wait.
        while let Some(kept) = p.and_then(|p| hand_off(g0, p, None)) {
            sys::pause(SYSMON_PAUSE_MAX);
            p = Some(kept);
        }
        return None;
    }
    g0.m.shutdown_hold.take();
    g0.unless_retaken(p?)
}

fn call(g0: &G0, closure: Closure) {
    set_mark(
        g0,
        Some(Mark {
            site: closure.site,
            call: Announced::Closure,
        }),
    );
    let _mode = current::enter_mode(Mode::Blocking);
    g0.sched.call(closure, g0.last_p());
    set_mark(g0, None);
}

/// For an M that exits. A closure may still wait because the OS refused it a thread, and after a
/// shutdown no sysmon asks again.
pub(crate) fn call_leftover_closures(g0: &G0) {
    let closures = &g0.sched.closures;
    let mut next = g0
        .sched
        .is_closed()
        .then(|| closures.admit_waiting())
        .flatten();
    while let Some(closure) = next {
        call(g0, closure);
        next = closures.end_one();
    }
}
