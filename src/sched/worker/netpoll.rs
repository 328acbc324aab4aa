//! An M's checks of the timers and the sockets, none of which blocks.
//!
//! Those that return a `bool` tell whether they have woken anything.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::put::wake_batch;
use super::wakes::WakeTarget;
use crate::sched::tuning::{FEWEST_EVENTS, Nanos, RING_SIZE, TIME_SLICE};
use crate::timers::Wheel;

/// A busy P's check. Unless it is `urgent`, it skips the netpoller if that was asked lately.
pub(crate) fn check_events(g0: &G0, now: Nanos, urgent: bool) {
    let sched = &g0.sched;
    g0.with_p(|held| held.status().event_checks.add(1));
    let before = g0.wakes.aim_at(WakeTarget::Behind);
    run_own_timers(g0, now);
    // A P that is idle or out of service has no M to run its timers, and only the watcher would.
    let orphans = sched.idle.busy_ps() < sched.ps.count();
    if (orphans || urgent) && !sched.netpoll_sleep.is_kept() {
        run_all_timers(g0, now);
    }
    // Before the round is over, new events would only queue up behind the last ones.
    let wanted = g0.fairness.round_is_over();
    if urgent || wanted {
        poll_sockets(g0);
    }
    g0.wakes.aim_at(before);
    if g0.wakes.take_owed_notify() {
        sched.notify();
    }
}

/// Queues what is ready, so that a G that yields goes behind it. Sockets are asked once for
/// each round of the ring, since those who yield later in that round go behind them too.
#[inline]
pub(crate) fn check_before_yielding(g0: &G0) {
    let Some((timers, queued)) = g0.with_p(|held| {
        // Most yields need not read the clock. A timer that was over a slice away at the last
        // fairness check cannot be due yet, unless sysmon has nudged this P for taking so long.
        let soon = g0.busy_since() + TIME_SLICE.as_nanos() as u64;
        (
            held.p.wheel.next_deadline() <= soon || held.status().nudged.load(Relaxed),
            held.lease.queue().len() as u64,
        )
    }) else {
        return;
    };
    let sockets = g0.fairness.polls_since_sockets() > queued && g0.sched.netpoller().has_sources();
    if timers || sockets {
        let now = g0.sched.clock.nanos();
        run_own_timers(g0, now);
        if sockets {
            poll_sockets(g0);
        }
    }
}

pub(crate) fn run_own_timers(g0: &G0, now: Nanos) -> bool {
    let due = g0.with_p(|held| (held.p.wheel.next_deadline() <= now).then(|| held.p.wheel.clone()));
    due.flatten()
        .is_some_and(|wheel| run_timers(g0, &wheel, now))
}

pub(crate) fn run_all_timers(g0: &G0, now: Nanos) {
    for p in g0.sched.ps() {
        run_timers(g0, &p.wheel, now);
    }
}

pub(crate) fn run_timers(g0: &G0, wheel: &Wheel, now: Nanos) -> bool {
    let due = wheel.next_deadline() <= now;
    if due {
        wake_batch(g0, || _ = wheel.fire_due(now));
    }
    due
}

pub(crate) fn poll_sockets(g0: &G0) -> bool {
    g0.fairness.asked_for_sockets();
    let most = g0.sched.config.events_per_look().min(room_for_events(g0));
    g0.sched
        .netpoll_sleep
        .poll(&mut g0.batch.borrow_mut(), most);
    wake_sockets(g0)
}

/// Events that do not fit in the ring are better left with the OS, which keeps them in order.
/// In the global queue, later ones would pass them.
pub(crate) fn room_for_events(g0: &G0) -> usize {
    let queued = g0.ring_len();
    (RING_SIZE / 2).saturating_sub(queued).max(FEWEST_EVENTS)
}

/// Wakes the Gs whose sockets the last poll or wait found ready.
pub(crate) fn wake_sockets(g0: &G0) -> bool {
    let any = !g0.batch.borrow().is_empty();
    if any {
        wake_batch(g0, || g0.batch.borrow_mut().wake_all());
        let queued = g0.ring_len();
        g0.fairness.begin_round(queued);
    }
    any
}
