//! An M's looks at the timers and the sockets, none of which blocks.
//!
//! Each returns whether it has woken anything.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::tuning::{FEWEST_EVENTS, NETPOLL_FRESH_FOR, RING_SIZE, TIME_SLICE};
use crate::timers::Wheel;

impl G0 {
    /// A busy P's look. Unless it is `urgent`, it skips the netpoller if that was asked lately.
    pub(super) fn look_at_events(&self, now: u64, urgent: bool) {
        self.with_p(|held| held.status().looks.add(1));
        self.run_own_timers(now);
        // An idle or retired P has no M to run its timers, and only the watcher would.
        let orphans: bool = self.sched.idle.busy_ps() < self.sched.ps.count();
        if (orphans || urgent) && !self.sched.watch.is_kept() {
            self.run_all_timers(now);
        }
        // New events would only queue up behind the last ones, and could overflow the ring.
        let wanted: bool = self.polls.get() >= self.round_ends_at.get()
            && self.sched.watch.nanos_since_poll(now) >= NETPOLL_FRESH_FOR.as_nanos() as u64;
        if urgent || wanted {
            self.poll_sockets(now);
        }
    }

    pub(super) fn ring_len(&self) -> usize {
        self.with_p(|held| held.lease.queue().len()).unwrap_or(0)
    }

    /// Queues what is ready, so that a G that yields goes behind it. Sockets are asked once for
    /// each round of the ring, since those who yield later in that round go behind them too.
    #[inline]
    pub(super) fn look_before_yielding(&self) {
        let Some((timers, queued)) = self.with_p(|held| {
            // To spare most yields a reading of the clock: a timer that was far off at the last
            // look is not due, or else so much time has passed that sysmon has asked for another.
            let soon: u64 = self.busy_since.get() + TIME_SLICE.as_nanos() as u64;
            (
                held.p.wheel.next_deadline() <= soon || held.status().nudged.load(Relaxed),
                held.lease.queue().len() as u64,
            )
        }) else {
            return;
        };
        let sockets: bool = self.polls.get() - self.polls_at_netpoll.get() > queued
            && self.sched.netpoller().has_sources();
        if timers || sockets {
            let now: u64 = self.sched.clock.nanos();
            self.run_own_timers(now);
            if sockets {
                self.poll_sockets(now);
            }
        }
    }

    pub(super) fn run_own_timers(&self, now: u64) -> bool {
        let due: Option<Option<Arc<Wheel>>> =
            self.with_p(|held| (held.p.wheel.next_deadline() <= now).then(|| held.p.wheel.clone()));
        due.flatten()
            .is_some_and(|wheel| self.run_timers(&wheel, now))
    }

    pub(super) fn run_all_timers(&self, now: u64) {
        for p in self.sched.ps() {
            self.run_timers(&p.wheel, now);
        }
    }

    pub(super) fn run_timers(&self, wheel: &Wheel, now: u64) -> bool {
        let due: bool = wheel.next_deadline() <= now;
        if due {
            self.wake_batch(|| _ = wheel.fire_due(now));
        }
        due
    }

    pub(super) fn poll_sockets(&self, now: u64) -> bool {
        self.polls_at_netpoll.set(self.polls.get());
        let most: usize = self
            .sched
            .config
            .events_per_look()
            .min(self.room_for_events());
        self.sched
            .watch
            .poll(&mut self.batch.borrow_mut(), most, now);
        self.wake_sockets()
    }

    /// Events that do not fit in the ring are better left with the OS, which keeps them in order.
    /// In the global queue, later ones would pass them.
    pub(super) fn room_for_events(&self) -> usize {
        let queued: usize = self.ring_len();
        (RING_SIZE / 2).saturating_sub(queued).max(FEWEST_EVENTS)
    }

    /// Wakes the Gs whose sockets the last poll or wait found ready.
    pub(super) fn wake_sockets(&self) -> bool {
        let any: bool = !self.batch.borrow().is_empty();
        if any {
            self.wake_batch(|| self.batch.borrow_mut().wake_all());
            let queued: usize = self.ring_len();
            self.round_ends_at.set(self.polls.get() + queued as u64 + 2);
        }
        any
    }
}
