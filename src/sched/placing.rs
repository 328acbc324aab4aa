//! Where an M puts a G that is spawned or woken on its thread, and whom it tells.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::contain;
use super::g::G;
use super::g0::G0;
use super::lease::Pushed;
use super::p::HeldP;
use crate::trace::Event;

/// Where a G goes that is woken on this thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placing {
    /// Into `run_next`: the poll that wakes it has probably just made its input.
    Next,
    /// Behind all that waits. Timers and sockets wake their Gs in batches, which keep their order.
    Behind,
    /// A closure has returned on an M with no P. If it wakes a G, a P is worth taking.
    OnAnyP,
}

impl G0 {
    /// Runs wakers that are not part of any poll.
    ///
    /// Another M is woken only after the last of them. The OS may give it this very core, and the
    /// rest of the batch would then be out of everyone's reach for a whole time slice.
    pub(super) fn wake_batch(&self, wake: impl FnOnce()) {
        // They are user code and may block, and a spinner keeps other Ms from being woken.
        self.stop_spinning();
        let before: Placing = self.placing.replace(Placing::Behind);
        contain(wake);
        self.placing.set(before);
        if self.owes_wake.take() {
            self.sched.notify();
        }
    }

    /// Queues a G of this runtime that was spawned or woken on this thread.
    #[inline]
    pub(super) fn place(&self, g: G, after_own_poll: bool) {
        self.sched.observer.emit(|| Event::Wake(g.meta().id));
        if after_own_poll {
            return self.again.set(Some(g));
        }
        match self.placing.get() {
            Placing::Next => {}
            Placing::Behind => return self.place_behind(g),
            Placing::OnAnyP => {
                self.placing.set(Placing::Next);
                self.come_back();
            }
        }
        self.push(g, |held, g| held.lease.push_next(g));
    }

    /// A G with nothing ahead of it goes into `run_next` all the same, which wakes nobody.
    pub(super) fn place_behind(&self, g: G) {
        self.push(g, |held, g| {
            if held.is_empty() {
                held.lease.push_next(g)
            } else {
                held.lease.push_back(g)
            }
        });
    }

    #[inline]
    pub(super) fn push(&self, g: G, push: impl FnOnce(&mut HeldP, G) -> Pushed<G>) {
        match self.held.borrow_mut().as_mut() {
            Some(held) => {
                let pushed: Pushed<G> = push(held, g);
                self.follow_up(held, pushed);
            }
            None => self.sched.submit_one(g),
        }
    }

    #[inline]
    pub(super) fn follow_up(&self, held: &HeldP, pushed: Pushed<G>) {
        match pushed {
            Pushed::Next => {}
            Pushed::Ring => self.notify(),
            Pushed::Spilled(gs) => self.spill(held, gs),
        }
    }

    #[cold]
    fn spill(&self, held: &HeldP, gs: Vec<G>) {
        if !held.lease.is_valid() {
            // Not even until the end of a batch: nobody watches an M that has no P.
            return self.sched.submit_batch(gs);
        }
        held.status().overflows.add(1);
        self.sched
            .observer
            .emit(|| Event::Overflow { p: held.p.index });
        self.sched.global.push_batch(gs);
        // Pairs with the fence in `Idle::look_again`.
        fence(SeqCst);
        self.notify();
    }

    #[inline]
    fn notify(&self) {
        match self.placing.get() {
            Placing::Behind => self.owes_wake.set(true),
            _ => self.sched.notify(),
        }
    }
}
