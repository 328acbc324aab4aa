//! The sleep in the netpoller, which lasts until a socket is ready or the next timer is due.
//!
//! # No timer is missed
//! The sleeper publishes its deadline, **fences**, and reads every wheel again. Whoever arms an
//! earlier timer publishes that, **fences**, and reads the deadline. So the sleeper sees the
//! timer, or is interrupted. The same holds for whatever else the sleeper checks after its fence.

#[cfg(tokio_unstable)]
mod host;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use crate::netpoll::{Batch, Netpoller, PollToken};
use crate::primitive::{AtomicU64, fence};
use crate::sched::chaos;
use crate::timers::{Clock, Watcher};

/// The published deadline of the thread that sleeps in the netpoller, or zero if none does.
#[derive(Default)]
pub(crate) struct Alarm(AtomicU64);

impl Alarm {
    /// Calls `sleep` with the deadline, unless `cancelled` or an earlier timer forbids it.
    pub(crate) fn sleep(
        &self,
        next_deadline: impl Fn() -> u64,
        cancelled: impl FnOnce() -> bool,
        sleep: impl FnOnce(u64),
    ) {
        let deadline = next_deadline();
        chaos::race_window();
        self.0.store(deadline.max(1), Relaxed);
        // Pairs with the fence in `must_ring_for`, and with each caller's before `is_set`.
        fence(SeqCst);
        if next_deadline() >= deadline && !cancelled() {
            chaos::race_window();
            sleep(deadline);
        }
        self.0.store(0, Relaxed);
    }

    /// Does a timer that has just been published have to interrupt the sleeper?
    pub(crate) fn must_ring_for(&self, deadline: u64) -> bool {
        // Pairs with the fence in `sleep`.
        fence(SeqCst);
        deadline < self.0.load(Relaxed)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed) != 0
    }
}

pub(crate) struct NetpollSleep {
    pub(crate) netpoller: Arc<Netpoller>,
    alarm: CachePadded<Alarm>,
}

impl NetpollSleep {
    pub(crate) fn new(netpoller: Arc<Netpoller>) -> Self {
        Self {
            netpoller,
            alarm: CachePadded::default(),
        }
    }

    /// Is a thread asleep in the netpoller?
    pub(crate) fn is_kept(&self) -> bool {
        self.alarm.is_set()
    }

    /// Wakes that thread, if there is one. The caller has fenced since it published its reason.
    pub(crate) fn interrupt(&self) {
        if self.is_kept() {
            self.netpoller.interrupt();
        }
    }

    /// Collects the wakers of ready sockets, unless another thread is doing that.
    pub(crate) fn poll(&self, batch: &mut Batch, max_events: usize) {
        if self.netpoller.is_worth_a_look() {
            if let Some(mut token) = self.netpoller.try_claim() {
                token.poll(batch, max_events);
            }
        }
    }

    /// Sleeps until there are wakers in `batch`, a timer is due, or an interrupt comes. It may
    /// also return for no reason.
    #[inline]
    pub(crate) fn wait(
        &self,
        mut token: PollToken<'_>,
        (batch, max_events): (&mut Batch, usize),
        (clock, next_deadline): (&Clock, impl Fn() -> u64),
        cancelled: impl FnOnce() -> bool,
    ) {
        self.alarm.sleep(next_deadline, cancelled, |deadline| {
            token.wait(batch, max_events, clock.real_instant(deadline));
        });
    }
}

impl Watcher for NetpollSleep {
    fn deadline_moved_earlier(&self, deadline: u64) {
        if self.alarm.must_ring_for(deadline) {
            self.netpoller.interrupt();
        }
    }
}
