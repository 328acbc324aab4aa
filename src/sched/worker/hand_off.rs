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

use super::g0::{G0, with_g0};
use super::slow;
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
use crate::sched::shared::closures::Refused;
use crate::sched::shared::{Sched, observe};
use crate::sched::slow::queue::Permit;
use crate::sched::tuning::SYSMON_PAUSE_MAX;

/// Gives the P to another M, unless the OS refuses a thread. The M keeps `permit` in exchange.
pub(crate) fn hand_off(g0: &G0, permit: Option<Permit>) {
    let sched = &g0.sched;
    let Ok(recruit) = sched.recruit() else { return };
    let Some(held) = g0.release_p() else {
        // sysmon has retaken the P meanwhile. Any permit that it left stands in for `permit`.
        return recruit.send(Job::Nothing);
    };
    g0.permit.replace(permit);
    // sysmon no longer watches this poll, so it has to notice a shutdown itself.
    g0.m.vitals.raise_flag();
    held.status().metrics.handoffs.add(1);
    sched
        .observer
        .note(None, Event::Handoff { p: held.p.index });
    recruit.send(Job::Run(held, Arrival::MidPoll));
}

/// Parts with the P for a call that is not short. A poll that has no P gives up its permit
/// instead, so that it keeps no slow G waiting. At the cap on `block_in_place`, it keeps either.
fn detach_for(g0: &G0, call: Announced) {
    break_promise(g0);
    g0.notice_retake();
    let is_slow = g0.permit.borrow().as_ref().is_some_and(Permit::is_slow);
    let permit = match call {
        _ if !g0.has_p() && !is_slow => return,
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
    if g0.has_p() {
        hand_off(g0, permit);
    } else {
        drop(g0.permit.replace(permit));
        slow::start_spare_ms(&g0.sched);
    }
}

/// Gives a closure thread the closure that this M has promised to run after its poll. The poll is about
/// to go on for long, and may even wait for that closure.
pub(crate) fn break_promise(g0: &G0) {
    if let Some(closure) = take_promised(g0) {
        g0.sched.send_closure(closure);
    }
}

/// For a thread that is about to park inside an announced call: that call is not short after all.
pub(crate) fn before_parking() {
    with_g0(|g0| {
        if let Some((g0, mark)) = g0.and_then(|g0| Some((g0, g0.call.mark()?))) {
            detach_for(g0, mark.call);
        }
    });
}

/// Makes a blocking call from async code, without holding up the Gs that wait for this P.
pub(crate) fn block_in_place<R>(site: Site, call: impl FnOnce() -> R) -> R {
    struct InPlace<'a>(&'a G0);
    impl Drop for InPlace<'_> {
        fn drop(&mut self) {
            time_call(self.0);
            unmark(self.0);
            self.0.m.shutdown_hold.take();
            self.0.reacquire_p();
        }
    }
    // Tasks that have yielded in this poll would otherwise wait for as long as the call takes.
    contain(yielding::wake_deferred);
    // The call gets a span of its own, unless it holds up tasks that are pinned to this thread.
    // An observer then has to see it as part of the poll.
    let is_pinned = current::mode() == Mode::Pinned;
    let _mode = current::enter_mode(Mode::Blocking);
    with_g0(|g0| {
        let _in_place = g0.filter(|g0| g0.call.mark().is_none()).map(|g0| {
            begin_call_in_place(g0, site);
            InPlace(g0)
        });
        let call = || coop::with_budget(Budget::UNLIMITED, call);
        observe::in_place((!is_pinned).then_some(site), call)
    })
}

fn begin_call_in_place(g0: &G0, site: Site) {
    g0.notes.stop_timing();
    (g0.m.shutdown_hold).release_unless_closed(|| g0.sched.is_closed());
    let (site, call) = (g0.sched.sites.key(site), Announced::InPlace);
    if !g0.sched.sites.is_short(site) {
        // If this fails the P is marked after all, and sysmon tries again.
        detach_for(g0, call);
    }
    begin_call(g0, Mark { site, call });
}

fn begin_call(g0: &G0, mark: Mark) {
    g0.with_p(|held| {
        held.status().calls.add(1);
        held.status().mark.set(Some(mark));
    });
    g0.call.begin(mark, g0.sched.clock.nanos());
}

/// Tells the site of a `block_in_place` how long the call has taken.
fn time_call(g0: &G0) {
    if let Some((mark, began)) = g0.call.current() {
        let took = Duration::from_nanos(g0.sched.clock.nanos().saturating_sub(began));
        g0.sched.sites.record(mark.site, took, || true);
    }
}

fn unmark(g0: &G0) {
    g0.call.end();
    g0.with_p(|held| held.status().mark.set(None));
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
        let Some(g0) = g0.filter(|g0| g0.sched.id == sched.id && g0.call.mark().is_none()) else {
            return Err(closure);
        };
        g0.wakes.note_wake(|| sched.clock.nanos());
        g0.with_p_or_none(|held| match held {
            Some(held) if !g0.wakes.poll_runs_on() => held
                .status()
                .promised
                .put(closure, || held.lease.is_valid()),
            _ => Err(closure),
        })?;
        g0.call.promise_closure();
        Ok(())
    })
}

/// `None` if this M has promised none, or sysmon has found it a thread meanwhile.
fn take_promised(g0: &G0) -> Option<Closure> {
    (g0.call.take_promise()).then(|| g0.with_p(|held| held.status().promised.take()))??
}

/// Runs the closure that this M has promised to, unless its P is gone.
pub(crate) fn keep_promise(g0: &G0) {
    let sched = &g0.sched;
    let Some(closure) = take_promised(g0) else {
        return;
    };
    if !g0.has_p() {
        sched.send_closure(closure);
        return;
    }
    g0.stop_spinning();
    g0.with_p(|held| sched.observer.note(&held.status().metrics, Event::Closure));
    g0.count_poll();
    g0.m.shutdown_hold.release();
    if let Some(next) = call_on_m(g0, closure) {
        sched.send_closure(next);
    }
    g0.m.shutdown_hold.take();
}

/// Runs a closure on this M, and returns the one that has been admitted in its place.
pub(crate) fn call_on_m(g0: &G0, closure: Closure) -> Option<Closure> {
    let (site, is_users) = (closure.site, closure.is_users);
    begin_call(
        g0,
        Mark {
            site,
            call: Announced::Closure,
        },
    );
    let mode = current::enter_mode(Mode::Blocking);
    g0.sched.call(closure, g0.p_index());
    drop(mode);
    let next = g0.sched.closures.end_one();
    if is_users && g0.call.check_thread() {
        g0.sched.sites.record_changed_thread(site);
        // No task may run on this thread again. If the OS refuses another, the P has to wait.
        hand_off(g0, None);
        while g0.has_p() {
            crate::sys::pause(SYSMON_PAUSE_MAX);
            hand_off(g0, None);
        }
    }
    unmark(g0);
    g0.m.vitals.lower_flag();
    next
}
