//! The handles to a G, and all that gmp assumes of `async-task`'s layout.
//!
//! A `Task` and a waker's data are both the address of the allocation, and a waker's functions do
//! not depend on the future's type. `async-task` does not promise that, so its exact version is
//! pinned, and [`check_layout`] tests the addresses before the first executor exists.
//!
//! Its public API gives no waker for a `Task`. Each `JoinHandle` would have to keep one in case of
//! an abort, which costs every spawn two locked instructions.

use std::mem::{self, ManuallyDrop};
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::task::{RawWakerVTable, Waker};

use async_task::{Task, WithInfo};

use super::meta::Meta;
use super::outcome::Ended;
use super::{Dispatch, on_wake};

/// The right to a G's outcome. Dropping it without `detach` would drop the future outside a poll.
pub(crate) type Join<T> = Task<Ended<T>, Meta>;

static WAKER_VTABLE: OnceLock<&'static RawWakerVTable> = OnceLock::new();

/// Keeps a G's allocation alive, and can wake it. The waker inside is always a G's own.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct GRef(Waker);

impl GRef {
    pub(crate) fn of<T>(join: &Join<T>) -> GRef {
        let vtable = WAKER_VTABLE.get().expect("a G has had an executor");
        // SAFETY: these are the data and the functions of the G's own wakers, and `join` keeps it
        // alive. The view counts no reference, so it is never dropped; its clone counts one.
        let view = ManuallyDrop::new(unsafe { Waker::new(address_of(join).as_ptr(), vtable) });
        GRef(Waker::clone(&view))
    }

    /// # Safety
    /// `waker` is the one that a G's own task has passed to its future.
    #[inline]
    pub(crate) unsafe fn from_own_waker(waker: &Waker) -> &GRef {
        // SAFETY: `GRef` is transparent, and the caller promises its invariant.
        unsafe { &*ptr::from_ref(waker).cast::<GRef>() }
    }

    /// # Safety
    /// `data` is that of one of a G's own wakers, whose reference the result takes over.
    #[cfg(all(tokio_unstable, feature = "tracing"))]
    pub(super) unsafe fn from_data(data: *const ()) -> GRef {
        let vtable = WAKER_VTABLE.get().expect("a G has had an executor");
        // SAFETY: all of a G's own wakers have these functions.
        GRef(unsafe { Waker::new(data, vtable) })
    }

    /// The task as a `Task` that is never polled or dropped, so the output's type plays no part.
    #[inline]
    fn view(&self) -> ManuallyDrop<Task<(), Meta>> {
        // SAFETY: a `Task` is the task's address, and that is the waker's data.
        unsafe { mem::transmute::<*const (), ManuallyDrop<Task<(), Meta>>>(self.0.data()) }
    }

    #[inline]
    pub(crate) fn meta(&self) -> &Meta {
        let meta: *const Meta = self.view().metadata();
        // SAFETY: the metadata lies in the allocation, which `self` keeps alive.
        unsafe { &*meta }
    }

    #[inline]
    pub(crate) fn waker(&self) -> &Waker {
        &self.0
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.view().is_finished()
    }

    /// Has the G cancelled at its next run, and sees to it that there is one.
    pub(crate) fn abort(&self) {
        self.meta().mark_aborted();
        self.0.wake_by_ref();
    }
}

fn address_of<T, M>(task: &Task<T, M>) -> NonNull<()> {
    const { assert!(size_of::<Task<T, M>>() == size_of::<NonNull<()>>()) };
    // SAFETY: a `Task` holds a non-null pointer, and by its size nothing else.
    unsafe { mem::transmute_copy(task) }
}

/// Turns a change in `async-task`'s layout into a panic, before anything relies on it.
pub(crate) fn check_layout<D: Dispatch>() {
    WAKER_VTABLE.get_or_init(|| {
        let (runnable, task) = async_task::Builder::new()
            .metadata(Meta::new(Location::caller()))
            .spawn(|_| async { [0_u128; 3] }, WithInfo(on_wake::<D>));
        let g = GRef(runnable.waker());
        assert!(
            g.0.data() == address_of(&task).as_ptr() && ptr::eq(g.meta(), task.metadata()),
            "gmp needs async-task 4.8.0 as it was published; remove the patch that replaces it"
        );
        // The other way round, the task would be scheduled to have its future dropped.
        drop(runnable);
        drop(task);
        g.0.vtable()
    });
}
