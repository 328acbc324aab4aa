//! How far a runtime's shutdown has come, and who takes it further. `shutdown` has the steps.
//!
//! No thread is in charge. Each one that does something that a step waits for then **fences**, and
//! takes the steps that have become possible. So of two who each do a part, one sees both parts.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::global_queue::GlobalQueue;
use crate::primitive::{AtomicU8, fence};
use crate::sched::chaos;

const OPEN: u8 = 0;
const CLOSED: u8 = 1;
const SWEPT: u8 = 2;
const DRAINED: u8 = 3;
const OVER: u8 = 4;

#[derive(Default)]
pub(crate) struct Lifecycle(CachePadded<AtomicU8>);

impl Lifecycle {
    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.load(Relaxed) != OPEN
    }

    pub(crate) fn is_over(&self) -> bool {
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
    pub(crate) fn close(&self) -> bool {
        self.step_to(CLOSED)
    }

    pub(crate) fn swept(&self) {
        self.step_to(SWEPT);
        // Pairs with the fence after `ShutdownHold::release`: we see that, or its M sees this step.
        fence(SeqCst);
    }

    /// Takes the steps after the sweep that are now possible. True if that has ended the runtime.
    #[must_use]
    pub(crate) fn advance(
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
    pub(crate) fn take_stragglers<T>(&self, global: &GlobalQueue<T>) -> Vec<T> {
        let mut stragglers: Vec<T> = Vec::new();
        if self.is_over() {
            // Pairs with the fence after each push: if the pusher missed the end, we see its G.
            fence(SeqCst);
            stragglers.extend(std::iter::from_fn(|| global.pop()));
        }
        stragglers
    }
}
