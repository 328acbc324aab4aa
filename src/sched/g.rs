//! A G: an `async-task` task with gmp's metadata, and the handles to it.
//!
//! One allocation holds the header, the [`Meta`] and the future or its output.
//!
//! # Invariants
//! - A G ends only by being run. To cancel one is to raise its abort flag and run it, so its
//!   future is always dropped by [`Body`], under its own id and with panics caught. A G that is
//!   dropped instead is leaked, which is safe on any thread.
//! - A `Runnable`, a `Task` and a waker's data are all the address of the allocation. `async-task`
//!   does not promise that, so its version is pinned and [`check_layout`] tests it before the
//!   first G is made.

use std::fmt::{self, Write};
use std::future::Future;
use std::mem::{self, ManuallyDrop};
use std::num::NonZero;
use std::panic::Location;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};
use std::task::{Context, Poll, Waker};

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
    home::schedule(G(ManuallyDrop::new(runnable)), info.woken_while_running);
}

/// What a G that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Waiting,
    Runnable,
    Running,
}

/// Reads a task's `Debug` text, which is the only place where `async-task` shows these two flags.
/// They are the first two there, and an error ends the text after them.
#[derive(Default)]
struct Flags {
    scheduled: Option<bool>,
    running: Option<bool>,
}

impl Write for Flags {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match (text.parse::<bool>(), self.scheduled) {
            (Ok(flag), None) => self.scheduled = Some(flag),
            (Ok(flag), Some(_)) => self.running = Some(flag),
            (Err(_), _) => {}
        }
        self.running.map_or(Ok(()), |_| Err(fmt::Error))
    }
}

/// Keeps a G's allocation alive, and can wake it. The waker inside is always a G's own.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct GRef(Waker);

impl GRef {
    pub(crate) fn of<T>(join: &Join<T>) -> GRef {
        // SAFETY: `join` keeps the task alive. The `Runnable` is only a view of it, to call
        // `waker`, which counts one more reference. It is neither run nor dropped.
        let view: ManuallyDrop<Runnable<Meta>> =
            ManuallyDrop::new(unsafe { Runnable::from_raw(address_of(join)) });
        GRef(view.waker())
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

    pub(super) fn state(&self) -> State {
        let mut flags: Flags = Flags::default();
        let _cut_short: fmt::Result = write!(flags, "{:?}", *self.view());
        match (flags.scheduled, flags.running) {
            (_, Some(true)) => State::Running,
            (Some(true), _) => State::Runnable,
            _ => State::Waiting,
        }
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
pub(super) fn check_layout() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        let (runnable, task) = async_task::Builder::new()
            .metadata(Meta::new(Location::caller()))
            .spawn(|_| async { [0_u128; 3] }, drop);
        let g: GRef = GRef(runnable.waker());
        let raw: NonNull<()> = runnable.into_raw();
        let agree: bool = address_of(&task) == raw
            && g.0.data() == raw.as_ptr()
            && std::ptr::eq(g.meta(), task.metadata())
            && g.state() == State::Runnable;
        // SAFETY: `raw` has just come from `into_raw`.
        drop(unsafe { Runnable::<Meta>::from_raw(raw) });
        assert!(
            agree,
            "gmp does not know this version of async-task; use 4.8.0"
        );
    });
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
