//! A G: one task.
//!
//! # Invariants
//! - A G ends only by being run. To cancel one is to raise its abort flag and run it, so its
//!   future is always dropped by [`poll`], under its own id and with panics caught. A G that is
//!   dropped instead is leaked, which is safe on any thread.
//! - Nothing here knows an executor. A G reaches its own through [`Dispatch`].

pub(crate) mod current;
pub(crate) mod ending;
pub(crate) mod list;
pub(crate) mod meta;
pub(crate) mod outcome;
pub(crate) mod poll;
pub(crate) mod raw;
pub(crate) mod registry;
#[cfg_attr(not(all(tokio_unstable, feature = "tracing")), path = "untraced.rs")]
mod traced;
pub(crate) mod yielding;

use std::future::Future;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use async_task::{Runnable, ScheduleInfo, WithInfo};

use self::meta::{GState, Meta, Site};
use self::poll::TaskFuture;
use self::raw::{GRef, Join};
use crate::coop::{self, Budget};
use crate::observe::instrument::Label;

/// What a G needs of the executors, which lie above it. The functions are static, so a G carries
/// nothing for them.
pub(crate) trait Dispatch: 'static {
    /// Queues a G that has been woken. `after_own_poll` is set if that was during its poll.
    fn ready(g: G, after_own_poll: bool);

    /// For a G whose poll has returned `Pending`. The first time, it enters the G in its executor's
    /// list. False if that has closed.
    fn enlist(g: &GRef) -> bool;

    /// Takes a G whose future has been dropped off its executor's books.
    fn ended(meta: &Meta, panicked: bool);
}

/// A G that is ready to run. There is at most one of these for each task.
#[must_use = "a G that is dropped never ends"]
pub(crate) struct G(ManuallyDrop<Runnable<Meta>>);

impl G {
    #[inline]
    pub(crate) fn new<D: Dispatch, F>(
        future: F,
        site: Site,
        label: Label<'_>,
    ) -> (G, Join<F::Output>)
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (future, meta) = traced::prepare(future, site, label);
        let (runnable, join) = async_task::Builder::new()
            .metadata(meta)
            .spawn(|_| TaskFuture::<D, _>::new(future), WithInfo(on_wake::<D>));
        (G(ManuallyDrop::new(runnable)), join)
    }

    /// A G for this thread only. `async-task` aborts the process if it is run on another.
    #[inline]
    pub(crate) fn new_local<D: Dispatch, F>(
        future: F,
        site: Site,
        label: Label<'_>,
    ) -> (G, Join<F::Output>)
    where
        F: Future + 'static,
    {
        let (future, meta) = traced::prepare(future, site, label);
        let (runnable, join) = async_task::Builder::new()
            .metadata(meta)
            .spawn_local(|_| TaskFuture::<D, _>::new(future), WithInfo(on_wake::<D>));
        (G(ManuallyDrop::new(runnable)), join)
    }

    #[inline]
    pub(crate) fn meta(&self) -> &Meta {
        self.0.metadata()
    }

    /// Polls the G once. No panic of the G's comes out of here.
    #[inline]
    pub(crate) fn run(self, budget: Budget) {
        coop::with_budget(budget, || ManuallyDrop::into_inner(self.0).run());
    }

    /// Drops the future here and now, and tells the joiner.
    pub(crate) fn cancel(self) {
        self.meta().mark_aborted();
        self.run(Budget::UNLIMITED);
    }

    /// [`cancel`](Self::cancel) as part of the poll in progress, whose budget its destructors spend.
    pub(crate) fn cancel_on_callers_budget(self) {
        self.meta().mark_aborted();
        ManuallyDrop::into_inner(self.0).run();
    }

    #[inline]
    pub(crate) fn into_pointer(self) -> NonNull<()> {
        ManuallyDrop::into_inner(self.0).into_raw()
    }

    /// # Safety
    /// `pointer` came from [`G::into_pointer`], and is turned back only once.
    #[inline]
    pub(crate) unsafe fn from_pointer(pointer: NonNull<()>) -> G {
        // SAFETY: the caller's promise is the one that `from_raw` asks for.
        G(ManuallyDrop::new(unsafe { Runnable::from_raw(pointer) }))
    }
}

/// What `async-task` calls for a wake. A plain function has no size, which spares each wake a
/// reference count.
#[inline]
fn on_wake<D: Dispatch>(runnable: Runnable<Meta>, info: ScheduleInfo) {
    runnable.metadata().set_state(GState::Runnable);
    D::ready(G(ManuallyDrop::new(runnable)), info.woken_while_running);
}
