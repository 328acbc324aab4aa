//! The waker of a poll that a dump has asked for. It takes a stack each time that it is cloned.
//!
//! Its clones are the task's own waker, so nothing of it outlives the poll.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::{Reason, WaitKind};
use crate::primitive::lock;
use crate::sys::stack;

/// A poll's later waits are left out. `join_all` polls up to 30 futures at once.
const MOST_WAITS: usize = 64;

/// One place at which a poll has left its waker.
#[derive(Debug)]
pub(crate) struct RawWait {
    /// As in a [`Sample`](stack::Sample).
    pub(crate) addresses: Arc<[usize]>,
    pub(crate) reason: Reason,
}

type Answer = Box<dyn Fn(Vec<RawWait>) + Send + Sync>;

struct StandIn {
    real: Waker,
    /// Frames above this address are not the task's.
    top: usize,
    /// One more than the limit is kept, for the later ones' explanations to land on.
    waits: Mutex<Vec<RawWait>>,
    answer: Answer,
}

/// A waker with these functions owns a `Box<StandIn>`.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, free);

thread_local! {
    /// How many polls on this thread's stack have a stand-in.
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

/// Has a dump asked for the poll in progress?
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn is_asked() -> bool {
    IN_USE.get() > 0
}

/// The addresses of the functions that take a stack.
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn takers() -> [usize; 2] {
    [clone as *const (), wake_by_ref as *const ()].map(<*const ()>::addr)
}

/// `answer` is called when the result is dropped.
pub(super) fn new(real: &Waker, answer: Answer) -> Waker {
    IN_USE.set(IN_USE.get() + 1);
    let stand_in = Box::new(StandIn {
        real: real.clone(),
        top: ptr::from_ref(real).addr(),
        waits: Mutex::default(),
        answer,
    });
    // SAFETY: the data is what `VTABLE` expects, and a `StandIn` is `Send` and `Sync`.
    unsafe { Waker::new(Box::into_raw(stand_in).cast(), &VTABLE) }
}

#[inline(always)]
pub(super) fn is_one(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &VTABLE)
}

/// Gives a stand-in's latest wait its reason.
#[cold]
#[inline(never)]
pub(super) fn explain(waker: &Waker, reason: impl FnOnce() -> Reason) {
    assert!(is_one(waker));
    // SAFETY: a waker with these functions points at a `StandIn` for as long as it lives.
    let stand_in = unsafe { &*waker.data().cast::<StandIn>() };
    let reason = reason();
    if let Some(latest) = stand_in.waits().last_mut() {
        latest.reason = reason;
    }
}

impl StandIn {
    fn waits(&self) -> MutexGuard<'_, Vec<RawWait>> {
        lock(&self.waits)
    }

    fn record(&self, kind: WaitKind) -> &Waker {
        let mut waits = self.waits();
        if waits.len() <= MOST_WAITS {
            waits.push(RawWait {
                addresses: stack::here(self.top),
                reason: kind.into(),
            });
        }
        &self.real
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        IN_USE.set(IN_USE.get() - 1);
        let mut waits = mem::take(&mut *self.waits());
        waits.truncate(MOST_WAITS);
        (self.answer)(waits);
    }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker that is being cloned keeps its box alive.
    let stand_in = unsafe { &*data.cast::<StandIn>() };
    let real = ManuallyDrop::new(stand_in.record(WaitKind::Other).clone());
    RawWaker::new(real.data(), real.vtable())
}

unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: as in `clone`.
    let stand_in = unsafe { &*data.cast::<StandIn>() };
    stand_in.record(WaitKind::Turn).wake_by_ref();
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the waker is given up, after its last use.
    unsafe {
        wake_by_ref(data);
        free(data);
    }
}

unsafe fn free(data: *const ()) {
    // SAFETY: no clone shares the box, so the waker that is being dropped is its only owner.
    drop(unsafe { Box::from_raw(data.cast::<StandIn>().cast_mut()) });
}
