//! How a runtime ends.
//!
//! 1. **Closed.** New Gs and closures are cancelled by whoever spawns them, but for the closures
//!    of a task's destructor, and on `current_thread` any closure while a task is left. A G that is
//!    run from now on is cancelled instead of polled. Every closure that was accepted still runs.
//!    The slow queue goes back to the Ps.
//! 2. **Swept.** Every listed G has been woken, so each is in a queue or inside a poll. The
//!    scheduler carries on as ever, sysmon included, and so drops them all: on its own threads,
//!    in a loop, and never inside the wake that found them.
//! 3. **Drained**, when every P is idle and no M has its [`ShutdownHold`](crate::sched::m::shutdown_hold::ShutdownHold). The timers and the
//!    netpoller shut down. That releases a call which was announced before the close, and is still
//!    blocking on one of them.
//! 4. **Over**, when the last G has ended. The Ms and sysmon are dismissed.
//!
//! Only then are the threads joined, since a closure may be waiting on something that a G owned.
//! A `current_thread` runtime does all four steps on the calling thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Sched;
use crate::first_panic::contain;
use crate::sched::chaos;
use crate::sched::config::Flavor;
use crate::sched::g::{G, registry};
use crate::sched::m::{Job, Recruit};

impl Sched {
    pub(crate) fn is_closed(&self) -> bool {
        self.lifecycle.is_closed()
    }

    /// Starts the shutdown. It waits for nothing that runs on another thread. Once every G
    /// is queued it calls `cancel_here`, for an executor that has no thread of its own.
    pub(crate) fn shut_down(self: &Arc<Self>, cancel_here: impl FnOnce()) {
        if !self.lifecycle.close() {
            return;
        }
        self.closing.store(true, Relaxed);
        self.closures.close();

        let slow = self.slow().close();
        self.submit_batch(slow);
        chaos::race_window();
        self.list.close();
        cancel_here();
        self.lifecycle.swept();
        self.advance_shutdown();
        self.take_stragglers().into_iter().for_each(G::cancel);
    }

    /// May the timers and sockets shut down? Not while a G is queued or in a poll, even one with no
    /// P, since it may still use them.
    fn is_at_rest(&self) -> bool {
        // A G from the slow queue is on its way to an M until that M has taken its hold.
        let none_on_the_way = self.slow().all_have_begun();
        none_on_the_way
            && self.idle.all_ps_are_idle()
            && !self.has_work()
            && !self.ms().iter().any(|m| m.shutdown_hold.is_held())
    }

    /// Takes the steps that are now possible. Each M calls it when it has parked.
    #[inline]
    pub(crate) fn advance_shutdown(&self) {
        if self.is_closed() {
            self.advance_after_close();
        }
    }

    #[cold]
    fn advance_after_close(&self) {
        // Whatever reaches a `current_thread` runtime's queue after its sweep is a straggler.
        let one_thread = self.config.flavor == Flavor::CurrentThread;
        let at_rest = || one_thread || self.is_at_rest();
        let drain = || {
            self.ps().for_each(|p| contain(|| p.wheel.shut_down()));
            contain(|| self.netpoller().shut_down());
        };
        let all_ended = || one_thread || self.alive() == 0;
        if self.lifecycle.advance(at_rest, drain, all_ended) {
            registry::unregister(self.id);
            for sleeper in self.idle.dismiss_all(|held| held.p.note_unparked()) {
                Recruit::from_sleeper(sleeper, self.netpoller()).send(Job::Exit);
            }
            for thread in self.closures.dismiss_threads() {
                Recruit::on_mailbox(thread).send(Job::Exit);
            }
            // An M in `leave_once_childless` is on no idle list, so `dismiss_all` has missed it.
            self.ms().iter().for_each(|m| m.rouse());
            self.yield_watch.stop();
            self.sysmon.wake_now();
        }
    }

    /// Takes the Gs whose spawn raced with the shutdown, and which were queued after the end.
    /// Whoever queues a G calls this afterwards, and so does each M on its way out.
    #[must_use]
    pub(crate) fn take_stragglers(&self) -> Vec<G> {
        self.lifecycle.take_stragglers(&self.global)
    }
}
