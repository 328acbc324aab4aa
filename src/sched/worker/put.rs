//! Where an M puts a G that is spawned or woken on its thread, and whom it tells.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::g0::G0;
use super::slow;
use super::wakes::WakeTarget;
use crate::first_panic::contain;
use crate::observe::Event;
use crate::sched::g::G;
use crate::sched::p::HeldP;
use crate::sched::p::ownership::Pushed;

/// Queues a G of this runtime that was spawned or woken on this thread.
#[inline]
pub(crate) fn put(g0: &G0, g: G, after_own_poll: bool) {
    g0.sched.observer.note(None, Event::Wake(g.meta().id));
    if after_own_poll {
        // Whether it has yielded, and so where it goes, is for the loop to decide.
        return g0.wakes.keep_for_requeue(g);
    }
    g0.notes.pass_turn_to(g.meta());
    match g0.wakes.target() {
        WakeTarget::Next => {}
        WakeTarget::Behind => return put_behind(g0, g),
    }
    // A lone `run_next` wakes nobody. If this poll will keep the G waiting and nothing else is
    // queued, it goes into the ring instead: it is still the next to run, and an idle P is woken.
    let runs_on = g0.wakes.poll_runs_on();
    let skips_run_next = g0.sched.config.skips_run_next();
    push(g0, g, |held, g| {
        match skips_run_next || runs_on && held.is_empty() {
            true => held.lease.push_back(g),
            false => held.lease.push_next(g),
        }
    });
    g0.wakes.note_wake(|| g0.sched.clock.nanos());
}

/// Into `run_next`, whose old occupant goes to the ring's tail.
#[inline]
pub(crate) fn put_next(g0: &G0, g: G) {
    push(g0, g, |held, g| held.lease.push_next(g));
}

/// Behind all that waits. If nothing does, `run_next` is as good, and wakes nobody.
pub(crate) fn put_behind(g0: &G0, g: G) {
    push(g0, g, |held, g| match held.is_empty() {
        true => held.lease.push_next(g),
        false => held.lease.push_back(g),
    });
}

/// Moves the G in `run_next` behind those in the ring.
pub(crate) fn demote_run_next(g0: &G0) {
    if let Some(g) = g0.with_p(|held| held.lease.queue().take_next()).flatten() {
        put_behind(g0, g);
    }
}

/// At the ring's tail, in order.
pub(crate) fn put_all(g0: &G0, gs: Vec<G>) {
    if gs.is_empty() {
        return;
    }
    g0.with_p_or_none(|held| match held {
        Some(held) => {
            let pushed = held.lease.push_all(gs);
            follow_up(g0, held, pushed);
        }
        None => g0.sched.submit_batch(gs),
    });
}

/// Runs wakers that are not part of any poll.
///
/// Another M is woken only after the last of them. The OS may give that M this very core, and the
/// rest of the batch would then be out of everyone's reach for a whole time slice.
pub(crate) fn wake_batch(g0: &G0, wake: impl FnOnce()) {
    // Wakers are user code and may block, and a spinner keeps other Ms from being woken.
    g0.stop_spinning();
    let before = g0.wakes.aim_at(WakeTarget::Behind);
    contain(wake);
    g0.wakes.aim_at(before);
    if g0.wakes.take_owed_notify() {
        g0.sched.notify();
    }
}

#[inline]
fn push(g0: &G0, g: G, push: impl FnOnce(&mut HeldP, G) -> Pushed<G>) {
    g0.with_p_or_none(|held| match held {
        Some(held) => {
            let pushed = push(held, g);
            follow_up(g0, held, pushed);
        }
        None => {
            // A slow G need not wake a P, only to be diverted by that.
            if let Some(g) = slow::divert(g0, g) {
                g0.sched.submit_one(g);
            }
        }
    });
}

/// Does what a push has left to its caller.
#[inline]
pub(crate) fn follow_up(g0: &G0, held: &HeldP, pushed: Pushed<G>) {
    match pushed {
        Pushed::Next => {}
        Pushed::Ring => notify(g0),
        Pushed::Spilled(gs) => spill(g0, held, gs),
    }
}

#[cold]
fn spill(g0: &G0, held: &HeldP, gs: Vec<G>) {
    if !held.lease.is_valid() {
        // This wakes an M at once, even inside a batch. sysmon does not watch an M with no P, so a
        // waker that blocks would put off the batch's end, and its wake, for ever.
        return g0.sched.submit_batch(gs);
    }
    let event = Event::Overflow { p: held.p.index };
    g0.sched.observer.note(&held.status().metrics, event);
    g0.sched.global.push_overflow(gs);
    // Pairs with the fence in `Idle::look_again`.
    fence(SeqCst);
    notify(g0);
}

#[inline]
fn notify(g0: &G0) {
    match g0.wakes.target() {
        WakeTarget::Behind => g0.wakes.owe_notify(),
        _ => g0.sched.notify(),
    }
}
