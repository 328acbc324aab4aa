//! Wakers with a point before each clone, and on both sides of each wake.
//!
//! A hand-written future loses a wake between its check and the clone that it stores, and another
//! library's channel shows itself to gmp only by its wakes. The waker keeps its data, by which the
//! scheduler knows its own, and gets other functions.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::OnceLock;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::{explorer, point};

pub(super) const TASK: usize = 0;
pub(super) const ROOT: usize = 1;

/// The real functions, for each kind of waker.
static REAL: [OnceLock<&'static RawWakerVTable>; 2] = [const { OnceLock::new() }; 2];

/// A view of `waker`, which counts no reference.
///
/// # Safety
/// All wakers of this `KIND`, and their clones, have interchangeable vtables.
#[inline]
pub(super) unsafe fn with_points<const KIND: usize>(waker: &Waker) -> impl Deref<Target = Waker> {
    let mut functions = waker.vtable();
    if explorer().is_some() {
        REAL[KIND].get_or_init(|| functions);
        functions = vtable::<KIND>();
    }
    // SAFETY: these are the waker's functions, or ones that pass each call on to their equals.
    // The result borrows `waker` and is never dropped.
    ManuallyDrop::new(unsafe { Waker::new(waker.data(), functions) })
}

/// One address for each kind, or `will_wake` would be false for two wakers of one task.
fn vtable<const KIND: usize>() -> &'static RawWakerVTable {
    const fn of<const KIND: usize>() -> RawWakerVTable {
        RawWakerVTable::new(
            clone::<KIND>,
            wake::<KIND>,
            wake_by_ref::<KIND>,
            release::<KIND>,
        )
    }
    static ALL: [RawWakerVTable; 2] = [of::<TASK>(), of::<ROOT>()];
    &ALL[KIND]
}

/// # Safety
/// `data` is that of a live waker of this kind, which holds for each function of the vtable.
unsafe fn real<const KIND: usize>(data: *const ()) -> ManuallyDrop<Waker> {
    let functions = REAL[KIND].get().expect("set before the first such waker");
    // SAFETY: the caller's promise, and that of `with_points`.
    ManuallyDrop::new(unsafe { Waker::new(data, functions) })
}

unsafe fn clone<const KIND: usize>(data: *const ()) -> RawWaker {
    point();
    // SAFETY: see `real`.
    let clone = unsafe { real::<KIND>(data) }.clone();
    RawWaker::new(clone.data(), vtable::<KIND>())
}

unsafe fn wake<const KIND: usize>(data: *const ()) {
    // SAFETY: see `real`. This call owns the reference.
    let waker = ManuallyDrop::into_inner(unsafe { real::<KIND>(data) });
    between_points(|| waker.wake());
}

unsafe fn wake_by_ref<const KIND: usize>(data: *const ()) {
    // SAFETY: see `real`.
    let waker = unsafe { real::<KIND>(data) };
    between_points(|| waker.wake_by_ref());
}

unsafe fn release<const KIND: usize>(data: *const ()) {
    // SAFETY: see `real`. This call owns the reference.
    drop(ManuallyDrop::into_inner(unsafe { real::<KIND>(data) }));
}

fn between_points(wake: impl FnOnce()) {
    point();
    wake();
    explorer().inspect(|it| it.note_outside_wake());
    point();
}
