//! How an M takes Gs from other Ps.

use std::hint::spin_loop;
use std::time::Duration;

use super::g0::G0;
use super::netpoll::run_timers;
use super::put::{follow_up, put_next};
use super::thief::Glance;
use crate::sched::p::{HeldP, P};
use crate::sched::tuning::{RUN_NEXT_GRACE, TIME_PER_LOOK};
use crate::trace::Event;

/// One pass over the other Ps, in a random order. The last pass also runs their timers, and
/// takes a `run_next` that is being kept waiting.
pub(crate) fn steal(g0: &G0, last_pass: bool) -> bool {
    let own = g0.p_index();
    let count = g0.sched.ps.count();
    let mut victims = random_order(count, fastrand::u64(..))
        .filter(|&index| Some(index) != own)
        .filter_map(|index| g0.sched.p(index));
    victims.any(|victim| steal_half(g0, victim) || last_pass && steal_leftovers(g0, victim))
}

fn steal_half(g0: &G0, victim: &P) -> bool {
    let stole = g0.with_p(|held| {
        let (count, pushed) = held
            .lease
            .steal_half(&victim.ownership.current_queue().queue)?;
        count_steal(g0, held, victim, count);
        follow_up(g0, held, pushed);
        Some(())
    });
    stole.flatten().is_some()
}

fn count_steal(g0: &G0, held: &HeldP, victim: &P, tasks: usize) {
    held.status().metrics.steals.add(1);
    g0.thief
        .backoff
        .stole(g0.sched.clock.nanos(), g0.fairness.polls());
    g0.sched.observer.emit(|| Event::Steal {
        p: held.p.index,
        victim: victim.index,
        tasks,
    });
}

fn steal_leftovers(g0: &G0, victim: &P) -> bool {
    if run_timers(g0, &victim.wheel, g0.sched.clock.nanos()) {
        return true;
    }
    let leased = victim.ownership.current_queue();
    if !leased.queue.has_next() {
        return false;
    }
    let polls = leased.status.polls.get();
    spin_for(g0, RUN_NEXT_GRACE);
    leased.status.polls.get() == polls && steal_run_next(g0, victim)
}

fn steal_run_next(g0: &G0, victim: &P) -> bool {
    let Some(g) = victim.ownership.current_queue().queue.take_next() else {
        return false;
    };
    g0.with_p(|held| count_steal(g0, held, victim, 1));
    g0.end_streak();
    put_next(g0, g);
    true
}

/// Touches nothing that other threads write for that long, and returns the time then.
pub(crate) fn spin_for(g0: &G0, length: Duration) -> u64 {
    let end = g0.sched.clock.nanos() + length.as_nanos() as u64;
    loop {
        spin_loop();
        let now = g0.sched.clock.nanos();
        if now >= end {
            return now;
        }
    }
}

/// For a busy P. Thieves come only when they have no work, so on a busy runtime nobody would
/// take the Gs behind a long poll. So each P keeps an eye on one other, and steals if that has
/// begun no poll for a while.
pub(crate) fn relieve_neighbour(g0: &G0, now: u64) {
    let last = g0.thief.neighbour.get();
    if now < last.at + TIME_PER_LOOK.as_nanos() as u64 || g0.sched.idle.busy_ps() < 2 {
        return;
    }
    let polls_of = |p: &P| p.ownership.current_queue().status.polls.get();
    let own = g0.p_index();
    let relieved = (g0.sched.p(last.index))
        .filter(|p| Some(p.index) != own && polls_of(p) == last.polls)
        .is_some_and(|p| steal_half(g0, p) | steal_run_next(g0, p));
    let count = g0.sched.ps.count();
    let next = (usize::from(!relieved)..=count)
        .filter_map(|step| g0.sched.p((last.index + step) % count))
        .find(|p| Some(p.index) != own);
    if let Some(p) = next {
        g0.thief.neighbour.set(Glance {
            index: p.index,
            polls: polls_of(p),
            at: now,
        });
    }
}

/// Each of `0..count` once: from a random start, with a random stride that is coprime to `count`.
fn random_order(count: usize, random: u64) -> impl Iterator<Item = usize> {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let start = random as u32 as usize % count;
    let mut stride = (random >> 32) as usize % count + 1;
    while gcd(stride, count) != 1 {
        stride += 1;
    }
    (0..count).map(move |step| (start + step * stride) % count)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashSet;

    use super::random_order;

    #[test]
    fn a_pass_visits_every_victim_once_and_passes_differ() {
        let mut rng = fastrand::Rng::with_seed(61);
        for count in 1..=40 {
            let orders: HashSet<Vec<usize>> = (0..200)
                .map(|_| random_order(count, rng.u64(..)).collect())
                .collect();
            assert!(orders.len() >= if count > 2 { count + 1 } else { count });
            for mut order in orders {
                order.sort_unstable();
                assert_eq!(order, (0..count).collect::<Vec<_>>());
            }
        }
    }
}
