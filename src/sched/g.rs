//! A G: an `async-task` task with gmp's metadata, and the handles to it.
//!
//! One allocation holds the header, the [`Meta`] and the future or its output.
//!
//! # Invariants
//! - A G ends only by being run. To cancel one is to raise its abort flag and run it, so its
//!   future is always dropped by [`Body`], under its own id and with panics caught. A G that is
//!   dropped instead is leaked, which is safe on any thread.
//! - A `Task` and a waker's data are both the address of the allocation, and the wakers of all Gs
//!   have the same functions. `async-task` does not promise that, so its exact version is pinned,
//!   and [`check_layout`] tests the addresses before the first G is made.

use std::future::Future;
use std::mem::{self, ManuallyDrop};
use std::num::NonZero;
use std::panic::Location;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::task::{Context, Poll, RawWakerVTable, Waker};

use async_task::{Runnable, ScheduleInfo, Task, WithInfo};
use pin_project_lite::pin_project;

use super::body::{self, Ended};
use super::context;
use super::g_list::Place;
use super::home::{self, HomeId};
use super::run_queue::Item;
use crate::coop::{self, Budget};

/// The line of the program that spawned a G.
pub(crate) type Site = &'static Location<'static>;

/// A number that no other G in this process has had.
pub(crate) type GId = NonZero<u64>;

/// What the scheduler knows of a G.
///
/// All accesses are relaxed: a wake and the run that follows are ordered by the task's own state.
#[derive(Debug)]
pub(crate) struct Meta {
    pub(crate) id: GId,
    pub(crate) site: Site,
    home: AtomicU64,
    key: AtomicU32,
    /// One more than the shard of the list that has this G, or zero.
    shard: AtomicU16,
    aborted: AtomicBool,
    /// A [`State`], which only dumps read.
    state: AtomicU8,
}

impl Meta {
    #[inline]
    fn new(site: Site) -> Self {
        Self {
            id: context::next_g_id(),
            site,
            home: AtomicU64::new(0),
            key: AtomicU32::new(0),
            shard: AtomicU16::new(0),
            aborted: AtomicBool::new(false),
            state: AtomicU8::new(State::Runnable as u8),
        }
    }

    /// `None` for a blocking closure, and for a G that no executor has accepted.
    #[inline]
    pub(super) fn home(&self) -> Option<HomeId> {
        NonZero::new(self.home.load(Relaxed))
    }

    #[inline]
    pub(super) fn set_home(&self, home: HomeId) {
        self.home.store(home.get(), Relaxed);
    }

    #[inline]
    pub(super) fn place(&self) -> Option<Place> {
        let shard: u16 = self.shard.load(Relaxed).checked_sub(1)?;
        Some(Place {
            shard,
            key: self.key.load(Relaxed),
        })
    }

    pub(super) fn set_place(&self, place: Place) {
        self.key.store(place.key, Relaxed);
        self.shard.store(place.shard + 1, Relaxed);
    }

    #[inline]
    pub(super) fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }

    #[inline]
    pub(super) fn abort_flag(&self) -> &AtomicBool {
        &self.aborted
    }

    #[inline]
    pub(super) fn set_state(&self, state: State) {
        self.state.store(state as u8, Relaxed);
    }

    pub(super) fn state(&self) -> State {
        [State::Waiting, State::Runnable, State::Running][usize::from(self.state.load(Relaxed))]
    }

    pub(super) fn mark_aborted(&self) {
        self.aborted.store(true, Relaxed);
    }
}

/// A G that is ready to run. There is at most one of these for each task.
#[must_use = "a G that is dropped never ends"]
pub(crate) struct G(ManuallyDrop<Runnable<Meta>>);

/// The right to a G's outcome. Dropping it without `detach` would bypass [`Body`].
pub(crate) type Join<T> = Task<Ended<T>, Meta>;

impl G {
    #[inline]
    pub(crate) fn new<F>(future: F, site: Site) -> (G, Join<F::Output>)
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (runnable, join) = async_task::Builder::new().metadata(Meta::new(site)).spawn(
            |_| Body {
                future: Some(future),
            },
            WithInfo(schedule),
        );
        (G(ManuallyDrop::new(runnable)), join)
    }

    /// A G for this thread only. `async-task` aborts the process if it is run on another.
    #[inline]
    pub(crate) fn new_local<F>(future: F, site: Site) -> (G, Join<F::Output>)
    where
        F: Future + 'static,
    {
        let (runnable, join) = async_task::Builder::new()
            .metadata(Meta::new(site))
            .spawn_local(
                |_| Body {
                    future: Some(future),
                },
                WithInfo(schedule),
            );
        (G(ManuallyDrop::new(runnable)), join)
    }

    #[inline]
    pub(super) fn meta(&self) -> &Meta {
        self.0.metadata()
    }

    /// Polls the G once. No panic of the G's comes out of here.
    #[inline]
    pub(super) fn run(self, budget: Budget) {
        coop::with_budget(budget, || ManuallyDrop::into_inner(self.0).run());
    }

    /// Drops the future here and now, and tells the joiner.
    pub(crate) fn cancel(self) {
        self.meta().mark_aborted();
        self.run(Budget::UNLIMITED);
    }
}

impl Item for G {
    #[inline]
    fn into_raw(self) -> NonNull<()> {
        ManuallyDrop::into_inner(self.0).into_raw()
    }

    #[inline]
    unsafe fn from_raw(raw: NonNull<()>) -> G {
        // SAFETY: the caller passes what `into_raw` gave, once.
        G(ManuallyDrop::new(unsafe { Runnable::from_raw(raw) }))
    }
}

/// A plain function has no size, which spares `async-task` a reference count on each wake.
#[inline]
fn schedule(runnable: Runnable<Meta>, info: ScheduleInfo) {
    runnable.metadata().set_state(State::Runnable);
    home::schedule(G(ManuallyDrop::new(runnable)), info.woken_while_running);
}

/// What a G that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Waiting,
    Runnable,
    Running,
}

/// Keeps a G's allocation alive, and can wake it. The waker inside is always a G's own.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct GRef(Waker);

impl GRef {
    pub(crate) fn of<T>(join: &Join<T>) -> GRef {
        // SAFETY: these are the data and the functions of the G's own wakers, and `join` keeps it
        // alive. The view counts no reference, so it is never dropped; its clone counts one.
        let view =
            ManuallyDrop::new(unsafe { Waker::new(address_of(join).as_ptr(), *WAKER_VTABLE) });
        GRef(Waker::clone(&view))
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
    pub(super) fn waker(&self) -> &Waker {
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

/// The functions of a G's waker. They depend on the types of the metadata and of the schedule
/// function, and not on the future's.
static WAKER_VTABLE: LazyLock<&'static RawWakerVTable> = LazyLock::new(|| {
    let (runnable, task) = async_task::Builder::new()
        .metadata(Meta::new(Location::caller()))
        .spawn(|_| async { [0_u128; 3] }, WithInfo(schedule));
    let g = GRef(runnable.waker());
    assert!(
        g.0.data() == address_of(&task).as_ptr() && std::ptr::eq(g.meta(), task.metadata()),
        "gmp needs async-task 4.8.0 as it was published; remove the patch that replaces it"
    );
    // The other way round, the task would be scheduled to have its future dropped.
    drop(runnable);
    drop(task);
    g.0.vtable()
});

/// Turns a change in `async-task`'s layout into a panic, before anything relies on it.
pub(super) fn check_layout() {
    LazyLock::force(&WAKER_VTABLE);
}

pin_project! {
    /// The future that `async-task` runs: the user's, until that has ended.
    struct Body<F> {
        #[pin]
        future: Option<F>,
    }
}

impl<F: Future> Future for Body<F> {
    type Output = Ended<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: a `Body` is made only in `G`'s constructors and polled only by its own task,
        // which passes its own waker. `GRef` is transparent.
        let g: &GRef = unsafe { &*std::ptr::from_ref(cx.waker()).cast::<GRef>() };
        body::poll(self.project().future, g, cx)
    }
}
