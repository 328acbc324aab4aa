//! How far a runtime's shutdown has come, and who takes it further. `shutdown` has the steps.
//!
//! No thread is in charge. Each one that does something that a step waits for then **fences**, and
//! takes the steps that have become possible. So of two who each do a part, one sees both parts.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::chaos;
use super::global::GlobalQueue;
use crate::primitive::{AtomicBool, AtomicU8, fence};

const OPEN: u8 = 0;
const CLOSED: u8 = 1;
const SWEPT: u8 = 2;
const DRAINED: u8 = 3;
const OVER: u8 = 4;

/// Whether an M holds up the drain, because the poll that it is in may still use a timer or a
/// socket. Only that M writes it.
#[derive(Default)]
pub(super) struct ShutdownHold(AtomicBool);

impl ShutdownHold {
    /// For an M that takes a P, or whose poll goes on after an announced call.
    #[inline]
    pub(super) fn take(&self) {
        self.0.store(true, Relaxed);
    }

    /// For an M whose poll has ended. It then fences, and takes the steps that are possible.
    #[inline]
    pub(super) fn release(&self) {
        self.0.store(false, Relaxed);
    }

    /// For an M that announces a call in a poll. One that begins before the close may be waiting
    /// for the drain to end it. One that begins later, as in a destructor, is waited for.
    pub(super) fn release_unless_closed(&self, lifecycle: &Lifecycle) {
        if !lifecycle.is_closed() {
            self.release();
            // Pairs with the fence in `swept`: the closer sees the release, or we see the close.
            fence(SeqCst);
            if lifecycle.is_closed() {
                self.take();
            }
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Lifecycle(CachePadded<AtomicU8>);

impl Lifecycle {
    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.0.load(Relaxed) != OPEN
    }

    pub(super) fn is_over(&self) -> bool {
        self.0.load(SeqCst) == OVER
    }

    /// Of all who try, one takes each step.
    fn step_to(&self, phase: u8) -> bool {
        self.0
            .compare_exchange(phase - 1, phase, SeqCst, SeqCst)
            .is_ok()
    }

    /// True for the first caller, who then sweeps and calls `swept`.
    #[must_use]
    pub(super) fn close(&self) -> bool {
        self.step_to(CLOSED)
    }

    pub(super) fn swept(&self) {
        self.step_to(SWEPT);
        // Pairs with the fence in `Idle::look_again`: we see that P idle, or its M sees this step.
        fence(SeqCst);
    }

    /// Takes the steps after the sweep that are now possible. True if that has ended the runtime.
    #[must_use]
    pub(super) fn advance(
        &self,
        at_rest: impl FnOnce() -> bool,
        drain: impl FnOnce(),
        all_ended: impl FnOnce() -> bool,
    ) -> bool {
        if !self.is_closed() {
            return false;
        }
        if self.0.load(Relaxed) == SWEPT && at_rest() && self.step_to(DRAINED) {
            drain();
        }
        chaos::race_window();
        // Pairs with itself: of an M that has ended the last G and the thread that has drained the
        // runtime, at least one sees what the other has done.
        fence(SeqCst);
        all_ended() && self.step_to(OVER)
    }

    /// Empties `global` if the runtime is over.
    #[must_use]
    pub(super) fn take_stragglers<T>(&self, global: &GlobalQueue<T>) -> Vec<T> {
        let mut stragglers: Vec<T> = Vec::new();
        if self.is_over() {
            // Pairs with the fence after each push: if the pusher missed the end, we see its G.
            fence(SeqCst);
            while let Some((g, more)) = global.pop() {
                stragglers.push(g);
                stragglers.extend(more);
            }
        }
        stragglers
    }
}
