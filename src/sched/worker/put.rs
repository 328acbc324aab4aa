//! Where an M puts a G that is spawned or woken on its thread, and the wake rule.
//!
//! **An idle P is woken when more than one G is queued, or the waking G tends to run on.** A G that
//! is alone in `run_next` wakes nobody, since most polls end before a thread could wake. So each
//! push to the ring notifies, and a poll that is expected to run on pushes there.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::g0::{G0, Wakes};
use super::slow;
use crate::coop::{self, Yield};
use crate::first_panic::contain;
use crate::observe::Event;
use crate::sched::g::meta::Meta;
use crate::sched::g::{G, yielding};
use crate::sched::p::HeldP;
use crate::sched::p::ownership::Pushed;
use crate::sched::tuning::{Nanos, TURN};

/// Queues a G of this runtime that the program's code has woken on this thread. The usual cases
/// call nothing, so they save no registers.
#[inline(always)]
pub(crate) fn put_woken(g0: &G0, g: G, after_own_poll: bool) {
    if g0.sched.observer.is_on() {
        return put_out_of_line(g0, g, after_own_poll);
    }
    if after_own_poll {
        return g0.again.set(Some(g));
    }
    let left = g0.with_lent(|p| match p {
        Some(p) if goes_next(g0) => p.lease.fill_next(g).err(),
        _ => Some(g),
    });
    if let Some(g) = left {
        put_out_of_line(g0, g, false);
    }
}

#[inline(always)]
fn goes_next(g0: &G0) -> bool {
    g0.wakes.get() == Wakes::Plain && !g0.sched.config.skips_run_next()
}

#[inline(never)]
fn put_out_of_line(g0: &G0, g: G, after_own_poll: bool) {
    put(g0, g, after_own_poll);
}

/// Queues a G of this runtime that the program's code has spawned or woken on this thread.
#[inline(always)]
pub(crate) fn put(g0: &G0, g: G, after_own_poll: bool) {
    g0.sched.observer.note(None, Event::Wake(g.meta().id));
    if after_own_poll {
        // Whether it has yielded, and so where it goes, is for the loop to decide.
        return g0.again.set(Some(g));
    }
    g0.with_lent(|p| match p {
        Some(p) if goes_next(g0) => {
            let pushed = p.lease.push_next(g);
            follow_up(g0, p, pushed);
        }
        p => put_with_care(g0, p, g),
    });
}

#[inline(never)]
fn put_with_care(g0: &G0, p: Option<&mut HeldP>, g: G) {
    g0.notes.pass_turn_to(g.meta());
    let Some(p) = p else {
        return put_without_p(g0, g);
    };
    if g0.wakes.get() == Wakes::Behind {
        return put_behind(g0, p, g);
    }
    // Alone in the ring it is still the next to run, and an idle P is woken for it.
    let pushed = match g0.sched.config.skips_run_next() || g0.runs_on.is_expected() && p.is_empty()
    {
        true => p.lease.push_back(g),
        false => p.lease.push_next(g),
    };
    follow_up(g0, p, pushed);
    if g0.wakes.get() == Wakes::Noted {
        g0.runs_on.note_wake(|| g0.sched.clock.nanos());
    }
}

/// Into the global queue. A slow G need not wake a P, only to be diverted by that.
pub(crate) fn put_without_p(g0: &G0, g: G) {
    if let Some(g) = slow::divert(g0, g) {
        g0.sched.submit_one(g);
    }
}

/// Queues what a poll that has lost its P has left: its own G, and the yields that it has deferred.
pub(crate) fn requeue_without_p(g0: &G0) {
    if coop::take_yield() == Some(Yield::Forced) {
        g0.sched
            .meters
            .with(|it| _ = it.forced_without_p.fetch_add(1, Relaxed));
    }
    if let Some(g) = g0.again.take() {
        put_without_p(g0, g);
    }
    contain(yielding::wake_deferred);
}

/// For a G that has ended, just before its joiner is woken.
///
/// One that ends in its first poll, and came from the ring, probably has siblings there. From
/// `run_next` the joiner would be polled once for each of them. So it goes behind them, if they
/// will all have run within a turn.
#[inline]
pub(crate) fn note_end(g0: &G0, p: &HeldP, meta: &Meta) {
    if meta.list_key().is_none()
        && p.turn.is_from_ring()
        && p.ring_len() as Nanos * p.turn.mean_poll() < TURN
    {
        g0.wakes.set(Wakes::Behind);
    }
}

/// Behind all that waits. If nothing does, `run_next` is as good, and wakes nobody.
#[inline(always)]
pub(crate) fn put_behind(g0: &G0, p: &mut HeldP, g: G) {
    let pushed = match p.is_empty() {
        true => p.lease.push_next(g),
        false => p.lease.push_back(g),
    };
    follow_up(g0, p, pushed);
}

/// Moves the G in `run_next` behind those in the ring.
pub(crate) fn demote_run_next(g0: &G0, p: &mut HeldP) {
    if let Some(g) = p.lease.queue().take_next() {
        put_behind(g0, p, g);
    }
}

/// Behind all that waits, in order. Returns whether there were any.
pub(crate) fn put_all(g0: &G0, p: &mut HeldP, gs: Vec<G>) -> bool {
    let mut gs = gs.into_iter();
    let Some(first) = gs.next() else { return false };
    put_behind(g0, p, first);
    if gs.len() > 0 {
        let pushed = p.lease.push_all(gs);
        follow_up(g0, p, pushed);
    }
    true
}

/// Runs wakers or hooks that are not part of any poll. Their Gs keep their order.
///
/// Another M is woken only after the last of them. The OS may give that M this very core, and the
/// rest of the batch would then be out of everyone's reach for a whole time slice.
pub(crate) fn wake_batch(g0: &G0, p: Box<HeldP>, wake: impl FnOnce()) -> Option<Box<HeldP>> {
    // Wakers are the program's code and may block, and a spinner keeps other Ms from being woken.
    g0.stop_spinning();
    g0.wakes.set(Wakes::Behind);
    let p = g0.lend(p, || contain(wake));
    end_batch(g0);
    p
}

#[inline]
pub(crate) fn end_batch(g0: &G0) {
    g0.wakes.set(Wakes::Plain);
    if g0.owes_notify.take() {
        g0.sched.notify();
    }
}

/// Does what a push has left to its caller.
#[inline(always)]
pub(crate) fn follow_up(g0: &G0, p: &HeldP, pushed: Pushed<G>) {
    match pushed {
        Pushed::Next => {}
        Pushed::Ring => notify(g0),
        Pushed::Spilled(gs) => spill(g0, p, gs),
    }
}

#[cold]
fn spill(g0: &G0, p: &HeldP, gs: Vec<G>) {
    if !p.lease.is_valid() {
        // This wakes an M at once, even inside a batch. sysmon does not watch an M with no P, so a
        // waker that blocks would put off the batch's end, and its wake, for ever.
        return g0.sched.submit_batch(gs);
    }
    g0.sched
        .observer
        .note(&p.status().metrics, Event::Overflow { p: p.p.index });
    g0.sched.global.push_overflow(gs);
    // Pairs with the fence in `Idle::look_again`.
    fence(SeqCst);
    notify(g0);
}

#[inline]
fn notify(g0: &G0) {
    match g0.wakes.get() {
        Wakes::Behind => {
            g0.owes_notify.set(true);
            g0.has_chores.set(true);
        }
        _ => g0.sched.notify(),
    }
}
