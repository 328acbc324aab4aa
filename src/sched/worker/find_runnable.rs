//! The search for the next G, in the order in which an M tries things.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::g0::G0;
use super::netpoll::{check_events, poll_sockets, run_own_timers};
use super::put::{demote_run_next, put_all, put_next};
use super::steal::steal;
use super::thief::Prospect;
use crate::sched::chaos;
use crate::sched::g::G;
use crate::sched::m::cores::cores;
use crate::sched::p::rota::Turn;
use crate::sched::tuning::{BETWEEN_GLANCES, MOVE, Nanos, RING_SIZE, THREAD_WAKE, TURN};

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
    // When the turn of the P's own Gs is over, the timers, the sockets and the global queue get one.
    if g0.fairness.check_is_due() && has_more_to_do(g0) || nudged || chaos::strikes() {
        if let Some(g) = fairness_check(g0, nudged) {
            return Found::G(g);
        }
    }
    // Otherwise its own Gs come first: `run_next`, and then the ring.
    if let Some(g) = take_local(g0) {
        return Found::G(g);
    }
    // The P has run dry.
    again_if(refill(g0))
}

/// A P that is about to run dry keeps its check for later, since `refill` looks at the same things.
fn has_more_to_do(g0: &G0) -> bool {
    g0.has_local_work() || !g0.sched.global.is_empty()
}

/// Finds work for a P that has none. False if there is none anywhere.
#[inline(never)]
pub(crate) fn refill(g0: &G0) -> bool {
    let (sched, thief) = (&g0.sched, &g0.thief);
    let began = sched.clock.nanos();
    book_polls(g0, began);
    let (mut now, mut spins) = (began, None);
    let found = loop {
        // A P above the limit takes no new work.
        if hand_over_if_surplus(g0) || !g0.has_p() {
            break false;
        }
        // Its own timers, or its share of the global queue.
        if run_own_timers(g0, now) || take_global_share(g0) {
            break true;
        }
        // Another P's Gs. They come before the sockets, since they are older than new events.
        let Err(prospect) = steal(g0, now) else {
            break true;
        };
        thief.has_declined.set(prospect == Prospect::WaitForBacklog);
        // It spins for as long as a wake would take, unless that keeps a core from somebody.
        let may_spin = now - began < THREAD_WAKE && sched.has_free_core(1);
        let goes_on = prospect != Prospect::Nothing
            || may_spin && *spins.get_or_insert_with(|| thief.spin_policy().should_spin());
        // The sockets, if it will not park. As the watcher it finds their events anyway.
        if goes_on && poll_sockets(g0) {
            if now > began {
                thief.spin_policy().waited_for_a_socket();
            }
            break true;
        }
        // Only a spinner looks more than once, and there may be only so many of those.
        if !goes_on || !thief.is_spinning() && !sched.idle.start_spinning(cores().div_ceil(2)) {
            break false;
        }
        thief.set_spinning(true);
        match prospect {
            // Nothing waits, but work that comes now would need no wake. The thread that would
            // make that work may be waiting for this core.
            Prospect::Nothing => thread::yield_now(),
            // Gs wait elsewhere, and may soon be worth taking.
            _ if may_spin => pause(g0, now),
            _ => break false,
        }
        now = sched.clock.nanos();
        give_sign_of_life(g0, now);
    };
    let ended = if found { sched.clock.nanos() } else { now };
    if spins == Some(true) && now > began {
        thief.spin_policy().report(found && ended - began < TURN);
    }
    g0.with_p(|held| held.p.rota.lock().resume(ended));
    g0.end_streak();
    found
}

fn pause(g0: &G0, since: Nanos) {
    while g0.sched.clock.nanos() < since + BETWEEN_GLANCES {
        spin_loop();
    }
}

#[inline]
fn take_local(g0: &G0) -> Option<G> {
    if g0.fairness.run_next_may_go() && !chaos::strikes() {
        if let Some(g) = g0.with_p(|held| held.lease.queue().take_next())? {
            g0.fairness.run_next_went();
            return Some(g);
        }
    }
    g0.end_streak();
    g0.with_p(|held| (held.lease.queue().pop()).or_else(|| held.lease.queue().take_next()))?
}

/// Notes that this P is not stuck.
fn give_sign_of_life(g0: &G0, now: Nanos) {
    g0.with_p(|held| held.status().alive_at.store(now, Relaxed));
}

/// Tells the rota of the polls since it last heard. Returns whose turn they were, and their mean.
fn book_polls(g0: &G0, now: Nanos) -> Option<(Turn, Nanos)> {
    give_sign_of_life(g0, now);
    g0.with_p(|held| {
        let mut rota = held.p.rota.lock();
        let turn = rota.book(now, g0.fairness.take_unbooked());
        held.status().mean_poll.store(rota.mean_poll(), Relaxed);
        g0.fairness.shorten_own_turn(rota.polls_per_turn());
        (g0.wakes).time_every_poll(rota.mean_poll() >= MOVE);
        (turn, rota.mean_poll())
    })
}

/// Gives a turn to all that a busy P would otherwise starve. One that is `urgent` leaves nothing
/// out. Returns a G from the global queue for as long as that has the turn.
#[cold]
fn fairness_check(g0: &G0, urgent: bool) -> Option<G> {
    let sched = &g0.sched;
    g0.with_p(|held| held.status().nudged.store(false, Relaxed));
    if hand_over_if_surplus(g0) {
        return None;
    }
    let now = sched.clock.nanos();
    g0.book_busy_time(now);
    let (ended, _) = book_polls(g0, now)?;

    // A user who has set the interval has chosen the global queue's share: one G each time.
    let mut global_is_due = sched.config.global_queue_interval.is_none();
    if ended == Turn::Own || urgent {
        let due = g0.fairness.check(urgent);
        global_is_due = due.global;
        do_chores(g0, now);
        if due.events {
            check_events(g0, now, urgent || sched.config.event_interval.is_some());
        }
        g0.wakes.time_next_poll();
    }
    let g = g0.with_p(|held| {
        let mut rota = held.p.rota.lock();
        let g = (global_is_due && rota.is_global_next()).then(|| sched.global.pop_arrival());
        let g = g.flatten();
        rota.begin(g.as_ref().map_or(Turn::Own, |_| Turn::Global));
        match g {
            Some(_) => g0.fairness.plan_one_poll(),
            None => g0.fairness.plan_own_turn(rota.polls_per_turn()),
        }
        g
    })??;
    // This G came from the global queue, not the ring. Keep the streak, or two tasks that wake
    // each other would get 8 more turns while the ring still waits.
    Some(g)
}

/// Takes in Gs that have been left waiting in the overflow.
fn do_chores(g0: &G0, now: Nanos) {
    let Some(due) = g0.with_p(|held| held.p.rota.lock().chores(now)).flatten() else {
        return;
    };
    // Leave half the ring free: an overfull one would spill its oldest Gs, which were about to run.
    // A fuller ring still takes one G, or the overflow could starve.
    let room = (RING_SIZE / 2).saturating_sub(g0.ring_len()).max(1);
    put_all(g0, g0.sched.global.take_overflow(due.min(room)));
}

/// One P's share of the Gs that are `waiting` in the global queue. It leaves half the ring free,
/// and is at most a turn's work, since Gs that come later would pass those that are left over.
pub(crate) fn share_of(waiting: usize, procs: usize, mean_poll: Nanos) -> usize {
    let in_a_turn = (TURN / mean_poll.max(1)).max(1) as usize;
    (waiting / procs + 1).min(RING_SIZE / 2).min(in_a_turn)
}

fn take_global_share(g0: &G0) -> bool {
    let global = &g0.sched.global;
    if global.is_empty() {
        return false;
    }
    let mean_poll = g0.with_p(|held| held.status().mean_poll.load(Relaxed));
    let share = |waiting| share_of(waiting, g0.sched.idle.procs(), mean_poll.unwrap_or(0));
    let arrivals = std::iter::from_fn(|| global.pop_arrival()).take(share(global.arrived()));
    let mut gs = Vec::from_iter(arrivals);
    gs.extend(global.take_overflow(share(global.overflowed()).min(RING_SIZE / 2 - gs.len())));
    if gs.is_empty() {
        return false;
    }
    // A check that has been put off would let a later arrival go before the first of these.
    if g0.fairness.check_is_due() {
        g0.fairness.plan_one_poll();
    }
    // The first goes into `run_next`, so that a lone G wakes no other M.
    put_next(g0, gs.remove(0));
    put_all(g0, gs);
    true
}

/// If the P is above the limit, sends its Gs to the global queue. The M then parks.
fn hand_over_if_surplus(g0: &G0) -> bool {
    let surplus = (g0.p_index()).is_none_or(|index| index >= g0.sched.idle.procs());
    if surplus {
        let gs = g0.with_p(|held| held.lease.queue().drain());
        g0.sched.submit_batch(gs.unwrap_or_default());
    }
    surplus
}

/// For an M that has been given the P of a poll that has not ended. That poll's turn is over.
pub(crate) fn end_stalled_turn(g0: &G0) {
    // If every poll stalls and leaves its successor in `run_next`, the ring would never get a turn.
    demote_run_next(g0);
    // Count the stalled poll here too, or the rota would leave its time out of the mean poll.
    g0.fairness.count_poll();
    g0.with_p(|held| held.status().nudged.store(true, Relaxed));
}
