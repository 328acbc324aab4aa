//! The search for the next G, in the order in which an M tries things.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::chaos;
use super::g::G;
use super::g0::G0;
use super::lease::{Lane, Pushed};
use super::p::{HeldP, P, Status};
use super::pace::Due;
use super::run_queue::RunQueue;
use super::spin::CORES;
use super::tuning::{
    RING_SIZE, RUN_NEXT_GRACE, RUN_NEXT_STREAK, SPIN_WINDOW, SPIN_YIELD_LIMIT, STEAL_PASSES,
    TIME_PER_BATCH,
};
use crate::trace::Event;

impl G0 {
    /// The next G of a P that has work: now and then one from the global queue, and otherwise
    /// `run_next` and then the ring.
    #[inline]
    pub(super) fn next_g(&self, nudged: bool) -> Option<G> {
        if self.pace.tick() || nudged || chaos::strikes() {
            if let Some(g) = self.look_up(nudged) {
                return Some(g);
            }
        }
        self.take_local()
    }

    #[inline]
    fn take_local(&self) -> Option<G> {
        if self.streak.get() < RUN_NEXT_STREAK && !self.m.slice.is_flagged() && !chaos::strikes() {
            if let Some(g) = self.with_p(|held| held.lease.queue().take_next())? {
                self.streak.set(self.streak.get() + 1);
                return Some(g);
            }
        }
        self.begin_slice();
        self.with_p(|held| {
            held.lease
                .queue()
                .pop()
                .or_else(|| held.lease.queue().take_next())
        })?
    }

    /// Would the M's next step be to pop its ring, which has room for one more?
    #[inline]
    pub(super) fn ring_is_next(&self) -> bool {
        let plain = |held: &mut HeldP| {
            let queue: &RunQueue<G> = held.lease.queue();
            !held.status().nudged.load(Relaxed) && !queue.has_next() && queue.len() < RING_SIZE
        };
        !self.pace.look_is_next()
            && !self.owes_closure.get()
            && !self.sched.closures.any_offered()
            && self.with_p(plain) == Some(true)
    }

    /// Queues a G that has yielded and takes the next in one move, when the ring is next.
    #[inline]
    pub(super) fn change_places(&self, g: G) -> Option<G> {
        self.pace.tick();
        let rotated: Result<G, Vec<G>> = self
            .with_p(|held| held.lease.rotate(g))
            .expect("only an M with a P has a ring");
        rotated.map_err(|gs| self.sched.submit_batch(gs)).ok()
    }

    /// Gives a turn to all that a busy P would otherwise starve.
    #[cold]
    fn look_up(&self, nudged: bool) -> Option<G> {
        self.with_p(|held| held.status().nudged.store(false, Relaxed));
        if self.hand_over_if_surplus() {
            return None;
        }
        let now: u64 = self.sched.clock.nanos();
        self.book_busy_time(now);
        self.relieve_neighbour(now);
        let due: Due = self.pace.look(now, nudged);
        if due.events {
            self.look_at_events(now, nudged || self.sched.config.event_interval.is_some());
        }
        // When polls are so slow that each has a look, the P's own Gs still get every other turn.
        let own_turn: bool = self.polls.get() < self.own_turn_until.get()
            && self.with_p(|held| held.is_empty()) == Some(false);
        let (g, mut rest): (G, Vec<G>) =
            (due.global && !own_turn).then(|| self.sched.global.pop())??;
        self.own_turn_until.set(self.polls.get() + 2);
        let batch_is_due: bool =
            now >= self.batch_taken_at.get() + TIME_PER_BATCH.as_nanos() as u64;
        // To make room for a batch would send back Gs that are close to their turn.
        if batch_is_due && self.ring_len() + rest.len() < RING_SIZE {
            // Sockets can keep a ring from ever running dry, which is when it would take its share.
            // A user who has set the interval has chosen the share.
            if self.sched.netpoller().has_sources()
                && self.ring_len() <= RING_SIZE / 2
                && self.sched.config.global_queue_interval.is_none()
            {
                self.fill_to_share(&mut rest);
            }
            self.batch_taken_at.set(now);
            self.push_all(rest);
        } else {
            self.sched.submit_batch(rest);
        }
        // The ring has had no turn, so `run_next` gets no new ones.
        let streak: u32 = self.streak.get();
        self.begin_slice();
        self.streak.set(streak);
        Some(g)
    }

    /// If the P is above the limit, sends its Gs to the global queue. The M then parks.
    pub(super) fn hand_over_if_surplus(&self) -> bool {
        let surplus: bool = self
            .p_index()
            .is_none_or(|index| index >= self.sched.idle.procs());
        if surplus {
            self.sched.submit_batch(
                self.with_p(|held| held.lease.queue().drain())
                    .unwrap_or_default(),
            );
        }
        surplus
    }

    pub(super) fn push_all(&self, gs: Vec<G>) {
        if gs.is_empty() {
            return;
        }
        match self.held.borrow_mut().as_mut() {
            Some(held) => {
                let pushed: Pushed<G> = held.lease.push_all(gs);
                self.follow_up(held, pushed);
            }
            None => self.sched.submit_batch(gs),
        }
    }

    /// Looks for work for a P that has none. False if there is none anywhere, and the M parks.
    #[inline(never)]
    pub(super) fn search(&self) -> bool {
        if self.hand_over_if_surplus() {
            return false;
        }
        let mut now: u64 = self.sched.clock.nanos();
        if *CORES > 1 {
            self.thrift.ran_dry(now, self.polls.get());
        }
        if self.look_nearby(now) || self.steal_backlog(now) || self.poll_sockets(now) {
            return true;
        }
        if !self.spinning.get() {
            self.spinning
                .set(self.sched.idle.start_spinning(CORES.div_ceil(2)));
        }
        if !self.spinning.get() {
            return false;
        }
        let mut saw_work_at: u64 = now;
        while now < self.thrift.not_before() {
            now = self.spin_for(RUN_NEXT_GRACE);
            if self.look_nearby(now) || self.poll_sockets(now) {
                return true;
            }
            if self.sched.has_work() {
                saw_work_at = now;
            } else if now - saw_work_at > SPIN_WINDOW.as_nanos() as u64 / 2 {
                return false;
            }
        }
        if (1..=STEAL_PASSES).any(|pass| self.steal(pass == STEAL_PASSES)) {
            return true;
        }
        // A poll that computes without a P would get this core, and keep it for a time slice.
        let may_spin: bool = *CORES > 1 && self.sched.detached.computing() == 0;
        may_spin && self.spin.should_spin() && self.spin_for_work(now)
    }

    /// Touches nothing that other threads write for that long, and returns the time then.
    fn spin_for(&self, length: Duration) -> u64 {
        let end: u64 = self.sched.clock.nanos() + length.as_nanos() as u64;
        loop {
            spin_loop();
            let now: u64 = self.sched.clock.nanos();
            if now >= end {
                return now;
            }
        }
    }

    /// This P's timers, waiting closures, and the global queue.
    fn look_nearby(&self, now: u64) -> bool {
        self.run_own_timers(now) || self.sched.closures.any_offered() || self.take_global_batch()
    }

    /// One pass over the other Ps, before the netpoller is asked: Gs that wait are older than new
    /// events. Go asks first, but then an M that keeps getting events never relieves one that the
    /// OS has descheduled.
    fn steal_backlog(&self, now: u64) -> bool {
        self.sched.idle.busy_ps() > 1 && now >= self.thrift.not_before() && self.steal(false)
    }

    /// Keeps looking for a little while, since work that comes now needs no thread wake.
    fn spin_for_work(&self, began: u64) -> bool {
        for round in 1_u32.. {
            // The thread that would make work for us may be waiting for this core.
            thread::yield_now();
            let now: u64 = self.sched.clock.nanos();
            let spun: Duration = Duration::from_nanos(now - began);
            let found: bool =
                self.look_nearby(now) || self.steal(round % 8 == 0) || self.poll_sockets(now);
            if found || spun >= SPIN_WINDOW {
                self.spin.report(found && spun < SPIN_YIELD_LIMIT);
                return found;
            }
        }
        false
    }

    /// Takes this P's share of the global queue.
    fn take_global_batch(&self) -> bool {
        let Some((first, mut rest)) = self.sched.global.pop() else {
            return false;
        };
        self.fill_to_share(&mut rest);
        self.begin_slice();
        self.push(first, |held, g| held.lease.push_next(g));
        self.push_all(rest);
        true
    }

    fn fill_to_share(&self, taken: &mut Vec<G>) {
        let share: usize =
            (self.sched.global.len() / self.sched.idle.procs()).min(RING_SIZE / 2 - 1);
        while taken.len() < share {
            let Some((g, more)) = self.sched.global.pop() else {
                break;
            };
            taken.push(g);
            taken.extend(more);
        }
    }

    /// One pass over the other Ps, in a random order. The last pass also runs their timers, and
    /// takes a `run_next` that is being kept waiting.
    fn steal(&self, last_pass: bool) -> bool {
        let own: Option<usize> = self.p_index();
        let count: usize = self.sched.ps.count();
        let mut victims = random_order(count, fastrand::u64(..))
            .filter(|&index| Some(index) != own)
            .filter_map(|index| self.sched.p(index));
        victims.any(|victim| self.steal_half(victim) || last_pass && self.steal_leftovers(victim))
    }

    pub(super) fn steal_half(&self, victim: &P) -> bool {
        let stole: Option<Option<()>> = self.with_p(|held| {
            let (count, pushed) = held.lease.steal_half(&victim.tenure.current_lane().queue)?;
            self.count_steal(held, victim, count);
            self.follow_up(held, pushed);
            Some(())
        });
        stole.flatten().is_some()
    }

    fn count_steal(&self, held: &HeldP, victim: &P, tasks: usize) {
        held.status().steals.add(1);
        self.thrift
            .stole(self.sched.clock.nanos(), self.polls.get());
        self.sched.observer.emit(|| Event::Steal {
            p: held.p.index,
            victim: victim.index,
            tasks,
        });
    }

    fn steal_leftovers(&self, victim: &P) -> bool {
        if self.run_timers(&victim.wheel, self.sched.clock.nanos()) {
            return true;
        }
        let lane: &Lane<G, Status> = victim.tenure.current_lane();
        if !lane.queue.has_next() {
            return false;
        }
        let polls: u64 = lane.status.polls.get();
        self.spin_for(RUN_NEXT_GRACE);
        lane.status.polls.get() == polls && self.steal_run_next(victim)
    }

    pub(super) fn steal_run_next(&self, victim: &P) -> bool {
        let Some(g) = victim.tenure.current_lane().queue.take_next() else {
            return false;
        };
        self.with_p(|held| self.count_steal(held, victim, 1));
        self.begin_slice();
        self.push(g, |held, g| held.lease.push_next(g));
        true
    }
}

/// Each of `0..count` once: from a random start, with a random stride that is coprime to `count`.
fn random_order(count: usize, random: u64) -> impl Iterator<Item = usize> {
    fn gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let start: usize = random as u32 as usize % count;
    let mut stride: usize = (random >> 32) as usize % count + 1;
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
