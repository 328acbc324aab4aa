//! An M's checks of the timers and the sockets, none of which blocks.
//!
//! Those that return a `bool` tell whether they have woken anything.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::put::wake_batch;
use crate::sched::tuning::{FEWEST_EVENTS, NETPOLL_FRESH_FOR, RING_SIZE, TIME_SLICE};
use crate::timers::Wheel;

/// A busy P's look. Unless it is `urgent`, it skips the netpoller if that was asked lately.
pub(crate) fn look_at_events(g0: &G0, now: u64, urgent: bool) {
    g0.with_p(|held| held.status().event_checks.add(1));
    run_own_timers(g0, now);
    // An idle or out_of_service P has no M to run its timers, and only the watcher would.
    let orphans = g0.sched.idle.busy_ps() < g0.sched.ps.count();
    if (orphans || urgent) && !g0.sched.netpoll_sleep.is_kept() {
        run_all_timers(g0, now);
    }
    // New events would only queue up behind the last ones, and could overflow the ring.
    let wanted = g0.fairness.round_is_over()
        && g0.sched.netpoll_sleep.nanos_since_poll(now) >= NETPOLL_FRESH_FOR.as_nanos() as u64;
    if urgent || wanted {
        poll_sockets(g0, now);
    }
}

/// Queues what is ready, so that a G that yields goes behind it. Sockets are asked once for
/// each round of the ring, since those who yield later in that round go behind them too.
#[inline]
pub(crate) fn look_before_yielding(g0: &G0) {
    let Some((timers, queued)) = g0.with_p(|held| {
        // To spare most yields a reading of the clock: a timer that was far off at the last
        // look is not due, or else so much time has passed that sysmon has asked for another.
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
            poll_sockets(g0, now);
        }
    }
}

pub(crate) fn run_own_timers(g0: &G0, now: u64) -> bool {
    let due = g0.with_p(|held| (held.p.wheel.next_deadline() <= now).then(|| held.p.wheel.clone()));
    due.flatten()
        .is_some_and(|wheel| run_timers(g0, &wheel, now))
}

pub(crate) fn run_all_timers(g0: &G0, now: u64) {
    for p in g0.sched.ps() {
        run_timers(g0, &p.wheel, now);
    }
}

pub(crate) fn run_timers(g0: &G0, wheel: &Wheel, now: u64) -> bool {
    let due = wheel.next_deadline() <= now;
    if due {
        wake_batch(g0, || _ = wheel.fire_due(now));
    }
    due
}

pub(crate) fn poll_sockets(g0: &G0, now: u64) -> bool {
    g0.fairness.asked_for_sockets();
    let most = g0.sched.config.events_per_look().min(room_for_events(g0));
    g0.sched
        .netpoll_sleep
        .poll(&mut g0.batch.borrow_mut(), most, now);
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
