//! The search of a P that has run dry, in the order in which it tries things.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::netpoll::{poll_sockets, run_own_timers, run_timers};
use super::put::put_all;
use super::steal::{steal, wake_more_thieves};
use crate::sched::m::cores::cores;
use crate::sched::m::wait::relax;
use crate::sched::p::HeldP;
use crate::sched::tuning::{MOVE, Nanos, RING_SIZE, THREAD_WAKE, TURN};
use crate::sys;

/// How a search has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    /// The P has Gs again.
    Work,
    Nothing,
    /// Gs wait on another P, which will get to them soon enough.
    NothingThatPays,
}

/// Finds work for a P that has none.
#[inline(never)]
pub(crate) fn find_runnable(g0: &G0, mut p: Box<HeldP>) -> Option<(Box<HeldP>, Found)> {
    let sched = &g0.sched;
    let began = sched.clock.nanos();
    p.book(began);
    g0.price.ran_dry(p.turn.mean_poll());
    let (mut now, mut spins, mut suspect) = (began, None, None);
    let found = loop {
        p = g0.unless_retaken(p)?;
        // A P above the limit takes no new work.
        if hand_over_if_surplus(g0, &p) {
            break Found::Nothing;
        }
        // Its own timers, or its share of the global queue.
        p = run_own_timers(g0, p, now)?;
        if !p.is_empty() || take_global_share(g0, &mut p) {
            break Found::Work;
        }
        // Another P's Gs. They come before the sockets, since they are older than new events.
        if sched.idle.busy_ps() > 1 {
            if steal(g0, &mut p, now, &mut suspect) {
                break Found::Work;
            }
            // A timer that its own P has left waiting is stolen like a G.
            let mut wheels = sched.busy_ps(0).map(|other| &other.wheel);
            if let Some(wheel) = wheels.find(|it| it.next_deadline().saturating_add(MOVE) <= now) {
                p = run_timers(g0, p, wheel, now)?;
                continue;
            }
        }
        // The spin rule: for as long as a wake would take, while a core is free and spins succeed.
        // A suspect is watched for as long as it takes to tell whether it stands still.
        let may_spin = now - began < THREAD_WAKE && sched.has_free_core(1);
        let goes_on = match suspect {
            Some(_) => may_spin || now - began < MOVE,
            None => may_spin && *spins.get_or_insert_with(|| g0.spin.should_spin()),
        };
        // Only a spinner looks more than once, and there may be only so many of those.
        if !goes_on || !g0.is_spinning.get() && !sched.idle.start_spinning(cores().div_ceil(2)) {
            break if goes_on || suspect.is_none() {
                Found::Nothing
            } else {
                Found::NothingThatPays
            };
        }
        g0.is_spinning.set(true);
        // The sockets, since this M will not yet become the watcher.
        p = poll_sockets(g0, p)?;
        if !p.is_empty() {
            g0.spin.waited_for_a_socket();
            break Found::Work;
        }
        match suspect {
            // Each look costs that P a cache miss.
            Some(_) => {
                while sched.clock.nanos() < now + MOVE {
                    spin_loop()
                }
            }
            // Work that comes now needs no wake.
            None => _ = relax(sys::now()),
        }
        now = sched.clock.nanos();
        p.status().heartbeat.store(now, Relaxed);
    };
    if found == Found::Work {
        if g0.is_spinning.get() {
            g0.stop_spinning();
            wake_more_thieves(sched, &p);
        }
        now = sched.clock.nanos();
    } else if found == Found::NothingThatPays {
        g0.price.declined();
    }
    if spins == Some(true) {
        g0.spin.report(found == Found::Work && now - began < TURN);
    }
    p.turn.resume(now, p.polls());
    p.turn.end_streak();
    // The polls may have been slower than was planned for. What was found gets at least one.
    let planned = p.status().turn_ends_at.load(Relaxed);
    let ends_at = planned.clamp(p.polls() + 1, p.turn.plan(p.polls()));
    p.status().turn_ends_at.store(ends_at, Relaxed);
    Some((p, found))
}

/// One P's share of the Gs that are `waiting` in the global queue. It leaves half the ring free,
/// and is at most a turn's work, since Gs that come later would pass those that are left over.
pub(crate) fn share_of(waiting: usize, procs: usize, mean_poll: Nanos) -> usize {
    let in_a_turn = (TURN / mean_poll.max(1)).max(1) as usize;
    (waiting / procs + 1).min(RING_SIZE / 2).min(in_a_turn)
}

/// Returns whether there were any.
fn take_global_share(g0: &G0, p: &mut HeldP) -> bool {
    let global = &g0.sched.global;
    if global.is_empty() {
        return false;
    }
    let share = share_of(global.len(), g0.sched.idle.procs(), p.turn.mean_poll());
    let mut gs = Vec::from_iter(std::iter::from_fn(|| global.pop_arrival()).take(share));
    gs.append(&mut global.take_overflow(share - gs.len()));
    put_all(g0, p, gs)
}

/// If the P is above the limit, sends its Gs to the global queue. The M then parks.
pub(crate) fn hand_over_if_surplus(g0: &G0, p: &HeldP) -> bool {
    let is_surplus = p.p.index >= g0.sched.idle.procs();
    if is_surplus {
        g0.sched.submit_batch(p.lease.queue().drain());
    }
    is_surplus
}
