//! The waker of a poll that a dump has asked for. It takes a stack each time that it is cloned.
//!
//! The poll only borrows it, and its clones are the task's own waker. So it lives on the stack.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::Mutex;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use super::{Reason, WaitKind};
use crate::on_drop::OnDrop;
use crate::primitive::lock;
use crate::sys::stack;

/// A poll's later waits are left out. `join_all` polls up to 30 futures at once.
const MOST_WAITS: usize = 64;

/// One place at which a poll has left its waker.
#[derive(Debug)]
pub(crate) struct RawWait {
    pub(crate) addresses: stack::Sample,
    pub(crate) reason: Reason,
}

struct StandIn<'a> {
    real: &'a Waker,
    /// One more than the limit is kept, for the later ones' explanations to land on.
    waits: Mutex<Vec<RawWait>>,
}

/// A waker with these functions points at a `StandIn` that outlives it, and owns nothing.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, |_| {});

thread_local! {
    /// Has a dump asked for a poll that is in progress on this thread?
    pub(crate) static IS_ASKED: Cell<bool> = const { Cell::new(false) };
}

/// The addresses of the functions that take a stack.
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn takers() -> [usize; 2] {
    [clone as *const (), wake as *const ()].map(<*const ()>::addr)
}

/// Makes a poll with a stand-in for `real`. Stacks are cut off at the frame in which that lies.
pub(super) fn poll<R>(real: &Waker, poll: impl FnOnce(&mut Context<'_>) -> R) -> (R, Vec<RawWait>) {
    let (outer, waits) = (IS_ASKED.replace(true), Mutex::default());
    let _restore = OnDrop(|| IS_ASKED.set(outer));
    let stand_in = StandIn { real, waits };
    // SAFETY: the data is what `VTABLE` expects, and a `StandIn` is `Sync`.
    let waker = unsafe { Waker::new(ptr::from_ref(&stand_in).cast(), &VTABLE) };
    let polled = poll(&mut Context::from_waker(&waker));
    let mut waits = mem::take(&mut *lock(&stand_in.waits));
    waits.truncate(MOST_WAITS);
    (polled, waits)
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
    let stand_in = unsafe { &*waker.data().cast::<StandIn<'_>>() };
    let reason = reason();
    if let Some(latest) = lock(&stand_in.waits).last_mut() {
        latest.reason = reason;
    }
}

impl StandIn<'_> {
    fn record(&self, kind: WaitKind) -> &Waker {
        let mut waits = lock(&self.waits);
        if waits.len() <= MOST_WAITS {
            waits.push(RawWait {
                addresses: stack::here(ptr::from_ref(self.real).addr()),
                reason: kind.into(),
            });
        }
        self.real
    }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the `StandIn` outlives the waker that is being cloned.
    let stand_in = unsafe { &*data.cast::<StandIn<'_>>() };
    let real = ManuallyDrop::new(stand_in.record(WaitKind::Other).clone());
    RawWaker::new(real.data(), real.vtable())
}

unsafe fn wake(data: *const ()) {
    // SAFETY: as in `clone`.
    let stand_in = unsafe { &*data.cast::<StandIn<'_>>() };
    stand_in.record(WaitKind::Turn).wake_by_ref();
}
