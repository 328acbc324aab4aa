//! The search for the next G, in the order in which an M tries things.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::g0::G0;
use super::netpoll::{look_at_events, poll_sockets, run_own_timers};
use super::put::{put_all, put_behind, put_next};
use super::steal::{relieve_neighbour, spin_for, steal};
use crate::sched::chaos;
use crate::sched::g::G;
use crate::sched::m::spin::CORES;
use crate::sched::p::HeldP;
use crate::sched::tuning::{
    RING_SIZE, RUN_NEXT_GRACE, SPIN_WINDOW, SPIN_YIELD_LIMIT, STEAL_PASSES,
};

/// What a search has found.
#[must_use]
pub(crate) enum Found {
    G(G),
    /// Something has changed: the P's queue has been filled, or a closure waits. Ask again.
    Again,
    /// No work, or no P to do it on. The M parks.
    Nothing,
}

#[inline]
pub(crate) fn find_runnable(g0: &G0) -> Found {
    let again_if = |found| if found { Found::Again } else { Found::Nothing };
    // An M that has lost its P needs another before it may poll anything.
    let Some(nudged) = g0.with_p(|held| held.is_nudged()).flatten() else {
        return again_if(g0.reacquire_p());
    };
    // Now and then, all that a busy P would starve gets a turn.
    if g0.fairness.pace.tick() || nudged || chaos::strikes() {
        if let Some(g) = fairness_check(g0, nudged) {
            return Found::G(g);
        }
    }
    // Otherwise the P's own Gs come first: `run_next`, and then the ring.
    if let Some(g) = take_local(g0) {
        return Found::G(g);
    }
    again_if(refill(g0))
}

/// Finds work for a P that has none. False if there is none anywhere.
#[inline(never)]
pub(crate) fn refill(g0: &G0) -> bool {
    let (sched, thief) = (&g0.sched, &g0.thief);
    // A P above the limit takes no new work.
    if hand_over_if_surplus(g0) {
        return false;
    }
    let mut now = sched.clock.nanos();
    if *CORES > 1 {
        thief.backoff.ran_dry(now, g0.fairness.polls());
    }
    // The P's timers, waiting closures, and the global queue.
    if look_nearby(g0, now) {
        return true;
    }
    // Other Ps, before the sockets: Gs that wait are older than new events.
    if sched.idle.busy_ps() > 1 && now >= thief.backoff.not_before() && steal(g0, false) {
        return true;
    }
    // The sockets, without blocking.
    if poll_sockets(g0, now) {
        return true;
    }
    // The rest is for spinners, of which there may be only so many.
    if !thief.spinning.get() {
        thief
            .spinning
            .set(sched.idle.start_spinning(CORES.div_ceil(2)));
    }
    if !thief.spinning.get() {
        return false;
    }
    // A thief whose last hauls were not worth the trip waits before it steals again.
    let mut saw_work_at = now;
    while now < thief.backoff.not_before() {
        now = spin_for(g0, RUN_NEXT_GRACE);
        if look_nearby(g0, now) || poll_sockets(g0, now) {
            return true;
        }
        if sched.has_work() {
            saw_work_at = now;
        } else if now - saw_work_at > SPIN_WINDOW.as_nanos() as u64 / 2 {
            return false;
        }
    }
    // A few passes over the other Ps. The last also takes their due timers and `run_next`.
    if (1..=STEAL_PASSES).any(|pass| steal(g0, pass == STEAL_PASSES)) {
        return true;
    }
    // All of that again for a little while, unless a poll that computes without a P wants the core.
    let may_spin = *CORES > 1 && sched.caps.computing() == 0;
    may_spin && thief.spin.should_spin() && spin_for_work(g0, now)
}

#[inline]
fn take_local(g0: &G0) -> Option<G> {
    if g0.fairness.run_next_may_go() && !g0.slice().is_flagged() && !chaos::strikes() {
        if let Some(g) = g0.with_p(|held| held.lease.queue().take_next())? {
            g0.fairness.run_next_went();
            return Some(g);
        }
    }
    g0.end_streak();
    g0.with_p(|held| (held.lease.queue().pop()).or_else(|| held.lease.queue().take_next()))?
}

/// Would the M's next step be to pop its ring, which has room for one more?
#[inline]
pub(crate) fn ring_is_next(g0: &G0) -> bool {
    let plain = |held: &mut HeldP| {
        let queue = held.lease.queue();
        !held.status().nudged.load(Relaxed) && !queue.has_next() && queue.len() < RING_SIZE
    };
    !g0.fairness.pace.look_is_next()
        && !g0.call.owes_closure()
        && !g0.sched.closures.any_offered()
        && g0.with_p(plain) == Some(true)
}

/// Queues a G that has yielded and takes the next in one move, when the ring is next.
#[inline]
pub(crate) fn change_places(g0: &G0, g: G) -> Option<G> {
    g0.fairness.pace.tick();
    let rotated = g0
        .with_p(|held| held.lease.rotate(g))
        .expect("only an M with a P has a ring");
    rotated.map_err(|gs| g0.sched.submit_batch(gs)).ok()
}

/// Gives a turn to all that a busy P would otherwise starve.
#[cold]
fn fairness_check(g0: &G0, nudged: bool) -> Option<G> {
    g0.with_p(|held| held.status().nudged.store(false, Relaxed));
    if hand_over_if_surplus(g0) {
        return None;
    }
    let now = g0.sched.clock.nanos();
    g0.book_busy_time(now);
    relieve_neighbour(g0, now);
    let due = g0.fairness.pace.look(now, nudged);
    if due.events {
        look_at_events(g0, now, nudged || g0.sched.config.event_interval.is_some());
    }
    // When polls are so slow that each has a look, the P's own Gs still get every other turn.
    let own_turn = g0.fairness.is_own_turn() && g0.has_local_work();
    let (g, mut rest) = (due.global && !own_turn).then(|| g0.sched.global.pop())??;
    g0.fairness.give_own_turn(2);
    let batch_is_due = g0.fairness.batch_is_due(now);
    // To make room for a batch would send back Gs that are close to their turn.
    if batch_is_due && g0.ring_len() + rest.len() < RING_SIZE {
        // Sockets can keep a ring from ever running dry, which is when it would take its share.
        // A user who has set the interval has chosen the share.
        if g0.sched.netpoller().has_sources()
            && g0.ring_len() <= RING_SIZE / 2
            && g0.sched.config.global_queue_interval.is_none()
        {
            fill_to_share(g0, &mut rest);
        }
        g0.fairness.took_batch(now);
        put_all(g0, rest);
    } else {
        g0.sched.submit_batch(rest);
    }
    // This G came from the global queue, not the ring. Keep the streak, or two tasks that wake
    // each other would get 8 more turns while the ring still waits.
    g0.begin_slice();
    Some(g)
}

/// If the P is above the limit, sends its Gs to the global queue. The M then parks.
fn hand_over_if_surplus(g0: &G0) -> bool {
    let surplus = g0
        .p_index()
        .is_none_or(|index| index >= g0.sched.idle.procs());
    if surplus {
        g0.sched.submit_batch(
            g0.with_p(|held| held.lease.queue().drain())
                .unwrap_or_default(),
        );
    }
    surplus
}

/// This P's timers, waiting closures, and the global queue.
fn look_nearby(g0: &G0, now: u64) -> bool {
    run_own_timers(g0, now) || g0.sched.closures.any_offered() || take_global_batch(g0)
}

/// Keeps looking for a little while, since work that comes now needs no thread wake.
fn spin_for_work(g0: &G0, began: u64) -> bool {
    for round in 1_u32.. {
        // The thread that would make work for us may be waiting for this core.
        thread::yield_now();
        let now = g0.sched.clock.nanos();
        let spun = Duration::from_nanos(now - began);
        let found = look_nearby(g0, now) || steal(g0, round % 8 == 0) || poll_sockets(g0, now);
        if found || spun >= SPIN_WINDOW {
            g0.thief.spin.report(found && spun < SPIN_YIELD_LIMIT);
            return found;
        }
    }
    false
}

/// Takes this P's share of the global queue.
fn take_global_batch(g0: &G0) -> bool {
    let Some((first, mut rest)) = g0.sched.global.pop() else {
        return false;
    };
    fill_to_share(g0, &mut rest);
    g0.end_streak();
    put_next(g0, first);
    put_all(g0, rest);
    true
}

fn fill_to_share(g0: &G0, taken: &mut Vec<G>) {
    let share = (g0.sched.global.len() / g0.sched.idle.procs()).min(RING_SIZE / 2 - 1);
    while taken.len() < share {
        let Some((g, more)) = g0.sched.global.pop() else {
            break;
        };
        taken.push(g);
        taken.extend(more);
    }
}

/// What runs first on a P that comes from a poll that blocks or computes.
///
/// The timers and sockets that nobody has served do, since some of the Gs that waited behind
/// that poll may well stall it again. But if every poll stalls, no holder gets to a fairness
/// check. So this is also where the ring's older Gs and the global queue are sure of their turn.
pub(crate) fn catch_up(g0: &G0) {
    if hand_over_if_surplus(g0) {
        return;
    }
    // It would inherit a time slice that is over.
    if let Some(g) = g0.with_p(|held| held.lease.queue().take_next()).flatten() {
        put_behind(g0, g);
    }
    let waiting = g0.ring_len();
    look_at_events(g0, g0.sched.clock.nanos(), true);
    let overdue = g0.ring_len().saturating_sub(waiting);
    if overdue > 0 && waiting > 0 {
        bring_forward(g0, overdue);
    }
    g0.fairness.give_own_turn(overdue as u64 + 1);
    if let Some((g, mut rest)) = g0.sched.global.pop() {
        if g0.ring_len() + rest.len() + 1 >= RING_SIZE {
            g0.sched.submit_batch(std::mem::take(&mut rest));
        }
        rest.insert(0, g);
        put_all(g0, rest);
    }
}

/// Moves the last `overdue` Gs of the ring to its head, if that starves nobody.
fn bring_forward(g0: &G0, overdue: usize) {
    let reordered: Option<Vec<G>> = g0.with_p(|held| {
        let mut gs: Vec<G> = std::iter::from_fn(|| held.lease.queue().pop()).collect();
        // Thieves may have taken some from the head.
        let older = gs.len().saturating_sub(overdue);
        let ids = gs[..older].iter().map(|g| g.meta().id);
        if held.p.overtaken.lock().allow(ids, overdue) {
            gs.rotate_left(older);
        }
        gs
    });
    put_all(g0, reordered.unwrap_or_default());
}
