//! The right to drive a `current_thread` runtime, which one thread has at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;

use crate::netpoll::Batch;
use crate::primitive::Mutex;
use crate::sched::g::G;

/// What passes from one `block_on` to the next.
#[derive(Default)]
pub(crate) struct DriverState {
    pub(crate) queue: RefCell<VecDeque<G>>,
    /// The wakers of futures that have yielded, by choice or for want of budget. They rejoin the
    /// queue behind what the next check of events wakes.
    pub(crate) yielded: RefCell<Vec<Waker>>,
    pub(crate) batch: RefCell<Batch>,
    pub(crate) polls_since_global: Cell<u32>,
}

pub(crate) struct DriverSlot(Mutex<Slot>);

struct Slot {
    /// `None` while a thread drives.
    state: Option<Box<DriverState>>,
    /// The roots of other `block_on` calls, which take over when it leaves.
    waiting: Vec<Waker>,
}

impl DriverSlot {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Slot {
            state: Some(Box::default()),
            waiting: Vec::new(),
        }))
    }

    /// Takes the right, or else has `waker` woken when it is given back.
    pub(crate) fn take(&self, waker: &Waker) -> Option<Box<DriverState>> {
        let mut slot = self.0.lock();
        let state = slot.state.take();
        if state.is_none() && !slot.waiting.iter().any(|other| other.will_wake(waker)) {
            slot.waiting.push(waker.clone());
        }
        state
    }

    pub(crate) fn give_back(&self, state: Option<Box<DriverState>>) {
        let mut slot = self.0.lock();
        slot.state = state;
        let waiting = std::mem::take(&mut slot.waiting);
        drop(slot);
        waiting.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn stop_waiting(&self, waker: &Waker) {
        (self.0.lock().waiting).retain(|other| !other.will_wake(waker));
    }
}
