//! An M's checks of the timers and the sockets, none of which blocks.
//!
//! They run wakers, which are the program's code. So each takes the P, and may lose it.

use super::g0::G0;
use super::put::wake_batch;
use crate::sched::p::HeldP;
use crate::sched::tuning::{FEWEST_EVENTS, Nanos, RING_SIZE, TIME_SLICE};
use crate::timers::Wheel;

/// A busy P's check, after its own turn. Unless it `must_ask` the sockets, it does so only once in
/// a round of the Gs that they have woken.
pub(crate) fn check_events(
    g0: &G0,
    p: Box<HeldP>,
    now: Nanos,
    must_ask: bool,
) -> Option<Box<HeldP>> {
    let sched = &g0.sched;
    let mut p = run_own_timers(g0, p, now)?;
    // A P that is idle, out of service or stalled does not run its timers. The watcher would.
    let has_orphans = must_ask || sched.idle.busy_ps() < sched.ps.count();
    if has_orphans && !sched.netpoll_sleep.is_kept() {
        p = run_all_timers(g0, p, now)?;
    }
    match must_ask || p.turn.round_is_over(p.polls()) {
        true => poll_sockets(g0, p),
        false => Some(p),
    }
}

/// Queues what is ready, so that a G that yields goes behind it. Sockets are asked once for
/// each round of the ring, since those who yield later in that round go behind them too.
#[inline(always)]
pub(crate) fn check_before_yielding(g0: &G0, mut p: Box<HeldP>) -> Option<Box<HeldP>> {
    // Most yields need not read the clock. A timer that was over a slice away when the turn began
    // cannot be due yet, unless sysmon has nudged this P for taking so long.
    let soon = p.turn.booked_at() + TIME_SLICE.as_nanos() as Nanos;
    if p.p.wheel.next_deadline() <= soon || p.status().is_nudged() {
        p = run_own_timers_now(g0, p)?;
    }
    let is_due = || p.turn.polls_since_sockets(p.polls()) > p.ring_len() as u64;
    match g0.sched.netpoller().has_sources() && is_due() {
        true => poll_sockets(g0, p),
        false => Some(p),
    }
}

#[inline(never)]
fn run_own_timers_now(g0: &G0, p: Box<HeldP>) -> Option<Box<HeldP>> {
    run_own_timers(g0, p, g0.sched.clock.nanos())
}

pub(crate) fn run_own_timers(g0: &G0, p: Box<HeldP>, now: Nanos) -> Option<Box<HeldP>> {
    if p.p.wheel.next_deadline() > now {
        return Some(p);
    }
    let wheel = p.p.wheel.clone();
    run_timers(g0, p, &wheel, now)
}

pub(crate) fn run_all_timers(g0: &G0, p: Box<HeldP>, now: Nanos) -> Option<Box<HeldP>> {
    g0.sched
        .wheels
        .due_by(now)
        .try_fold(p, |p, wheel| run_timers(g0, p, wheel, now))
}

pub(crate) fn run_timers(g0: &G0, p: Box<HeldP>, wheel: &Wheel, now: Nanos) -> Option<Box<HeldP>> {
    wake_batch(g0, p, || _ = wheel.fire_due(now))
}

pub(crate) fn poll_sockets(g0: &G0, p: Box<HeldP>) -> Option<Box<HeldP>> {
    let most = g0
        .sched
        .config
        .events_per_look()
        .min(room_for_events(p.ring_len()));
    g0.sched
        .netpoll_sleep
        .poll(&mut g0.batch.borrow_mut(), most);
    wake_sockets(g0, p)
}

/// Events that do not fit in the ring are better left with the OS, which keeps them in order.
pub(crate) fn room_for_events(in_ring: usize) -> usize {
    (RING_SIZE / 2).saturating_sub(in_ring).max(FEWEST_EVENTS)
}

/// Wakes the Gs whose sockets the last poll or wait found ready.
pub(crate) fn wake_sockets(g0: &G0, mut p: Box<HeldP>) -> Option<Box<HeldP>> {
    let has_any = !g0.batch.borrow().is_empty();
    if has_any {
        p = wake_batch(g0, p, || g0.batch.borrow_mut().wake_all())?;
    }
    p.turn
        .asked_sockets(p.polls(), has_any.then(|| p.ring_len()));
    Some(p)
}
