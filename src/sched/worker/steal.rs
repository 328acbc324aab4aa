//! How an M takes Gs from other Ps. [`thief`](super::thief) has the rule for when.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::netpoll::run_timers;
use super::put::{follow_up, put_behind};
use super::thief::{Glance, Prospect};
use crate::observe::Event;
use crate::sched::chaos;
use crate::sched::p::{HeldP, P};
use crate::sched::tuning::{MOVE, Nanos};

/// One pass over the other Ps in a random order, for an M that has no work . If it has got none, it returns the best prospect that it saw.
pub(crate) fn steal(g0: &G0, now: Nanos) -> Result<(), Prospect> {
    if g0.sched.ps.count() == 1 {
        return Err(Prospect::Nothing);
    }
    let own = g0.p_index();
    let victims = random_order(g0.sched.ps.count(), crate::random::generator().u64(..))
        .filter(|&index| Some(index) != own)
        .filter_map(|index| g0.sched.p(index));
    let mut best = Prospect::Nothing;
    for victim in victims {
        let Err(prospect) = steal_from(g0, victim, now) else {
            return Ok(());
        };
        best = best.max(prospect);
        // A timer that its own P has left waiting is stolen like a G.
        if victim.wheel.next_deadline().saturating_add(MOVE) <= now {
            run_timers(g0, &victim.wheel, now);
            return Ok(());
        }
    }
    Err(best)
}

fn steal_from(g0: &G0, victim: &P, now: Nanos) -> Result<(), Prospect> {
    let leased = victim.ownership.current_queue();
    let glance = Glance {
        at: now,
        polls: leased.status.polls.get(),
        pushes: leased.queue.pushes(),
        in_ring: leased.queue.len(),
        has_next: leased.queue.has_next(),
        mean_poll: leased.status.mean_poll.load(Relaxed),
    };
    let prospect = (g0.thief).sighting(victim.index, |it| it.judge(glance));
    let stole = match prospect {
        Prospect::StealHalf => steal_half(g0, victim),
        Prospect::StealNext => steal_run_next(g0, victim),
        _ => chaos::strikes() && (steal_half(g0, victim) || steal_run_next(g0, victim)),
    };
    stole
        .then_some(())
        .ok_or(prospect.min(Prospect::WaitForBacklog))
}

fn steal_half(g0: &G0, victim: &P) -> bool {
    let stole = g0.with_p(|held| {
        let (count, pushed) = (held.lease).steal_half(&victim.ownership.current_queue().queue)?;
        count_steal(g0, held, victim, count);
        follow_up(g0, held, pushed);
        Some(())
    });
    stole.flatten().is_some()
}

fn steal_run_next(g0: &G0, victim: &P) -> bool {
    let Some(g) = victim.ownership.current_queue().queue.take_next() else {
        return false;
    };
    g0.with_p(|held| count_steal(g0, held, victim, 1));
    put_behind(g0, g);
    true
}

fn count_steal(g0: &G0, held: &HeldP, victim: &P, tasks: usize) {
    let event = Event::Steal {
        p: held.p.index,
        victim: victim.index,
        tasks,
    };
    g0.sched.observer.note(&held.status().metrics, event);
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
