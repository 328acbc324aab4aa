//! A shared reference to a runtime.

use std::future::Future;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::{fmt, io};

use futures_task::{FutureObj, Spawn, SpawnError};

use super::{RuntimeMetrics, TryCurrentError, procs};
use crate::inspect::dump::shown_root;
use crate::observe::Work;
use crate::observe::instrument::TaskKind;
use crate::sched::{
    self, ExecutorId, Flavor, G, LARGE_FUTURE, Mode, NoRuntime, RuntimeGuard, Sched, SeedFor,
};
use crate::task::{self, JoinHandle};

/// Reaches a runtime from any thread. It is cheap to clone, and does not keep the runtime running.
///
/// ```
/// # gmp::block_on(async {
/// let handle = gmp::runtime::Handle::current();
/// let from_a_thread = std::thread::spawn(move || handle.block_on(handle.spawn(async { 5 })));
/// assert_eq!(from_a_thread.join().unwrap().unwrap(), 5);
/// # });
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(crate) sched: Arc<Sched>,
}

// The scheduler leaves nothing half done where user code can panic.
impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

/// Keeps a runtime current on this thread. See [`Handle::enter`].
#[must_use = "the runtime is current only while the guard lives"]
pub struct EnterGuard<'a> {
    _entered: RuntimeGuard,
    _handle: PhantomData<&'a Handle>,
}

/// Names one runtime or [`LocalSet`](crate::task::LocalSet) among all that the process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(crate) ExecutorId);

/// Which scheduler a runtime has.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeFlavor {
    /// Tasks run on the thread that is inside `block_on`.
    CurrentThread,
    /// Tasks run on the runtime's own threads.
    MultiThread,
}

impl Handle {
    /// The runtime that runs the calling code, or that this thread has entered.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn current() -> Handle {
        match Handle::try_current() {
            Ok(handle) => handle,
            Err(error) => error.0.panic(),
        }
    }

    /// Like [`current`](Self::current), with an error in place of the panic.
    pub fn try_current() -> Result<Handle, TryCurrentError> {
        sched::with_current(|current| current.cloned())
            .map(|sched| Handle { sched })
            .map_err(TryCurrentError)
    }

    /// Makes the runtime current on this thread, so that plain code can spawn tasks and make
    /// sockets and timers.
    ///
    /// # Panics
    /// The guard panics if it is dropped before one that was made after it.
    #[inline]
    #[track_caller]
    pub fn enter(&self) -> EnterGuard<'_> {
        match sched::enter(&self.sched) {
            Some(entered) => EnterGuard {
                _entered: entered,
                _handle: PhantomData,
            },
            None => NoRuntime::ThreadIsExiting.panic(),
        }
    }

    /// [`spawn`](crate::spawn) on this runtime.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (g, handle): (G, JoinHandle<F::Output>) =
            task::new_task(future, task::label::<F>(TaskKind::Async, None));
        task::launch_on(&self.sched, g);
        handle
    }

    /// [`spawn_blocking`](task::spawn_blocking) on this runtime.
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        task::spawn_blocking_on(&self.sched, func)
    }

    /// Runs `future` on this thread, with the runtime current, and returns its output.
    ///
    /// It does not drive a current-thread runtime: there, tasks, timers and sockets make progress
    /// only while some thread is in [`Runtime::block_on`](super::Runtime::block_on).
    ///
    /// # Panics
    /// In async code, unless inside [`block_in_place`](task::block_in_place).
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let _inside = self.go_inside(Mode::Async);
        let site = std::panic::Location::caller();
        with_pinned(future, |future| {
            let root = shown_root(&self.sched, Work::BlockOn, site, future);
            sched::block_on(pin!(root))
        })
    }

    /// Marks this thread as running async code of this runtime.
    #[inline]
    #[track_caller]
    pub(super) fn go_inside(&self, mode: Mode) -> impl Sized + '_ {
        // Programs match on all of this text.
        assert!(
            sched::mode() == Mode::Blocking,
            "Cannot start a runtime from within a runtime. {} {}",
            concat!(
                "This happens because a function (like `block_on`) attempted to block the current ",
                "thread while the thread is being used to drive asynchronous tasks."
            ),
            "If you are in an async function, use `.await` on the future instead of blocking on it."
        );
        let seeded = self.sched.seed_thread(SeedFor::BlockOn);
        (sched::enter_mode(mode), self.enter(), seeded)
    }

    /// Changes the number of workers, or Ps, while the runtime runs.
    ///
    /// No task is stopped for it. A worker above the new limit passes its tasks on when its
    /// present poll ends, and its timers still fire.
    ///
    /// # Errors
    /// If `procs` is not from 1 to 16,384, or not 1 on a current-thread runtime. Also if the OS
    /// refuses a thread, and then the workers that did get one stay.
    ///
    /// ```
    /// let runtime = gmp::runtime::Runtime::new()?;
    /// runtime.handle().set_max_procs(3)?;
    /// assert_eq!(runtime.metrics().num_workers(), 3);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn set_max_procs(&self, procs: usize) -> io::Result<()> {
        match (
            self.sched.config.flavor,
            procs::check("set_max_procs", procs)?,
        ) {
            (Flavor::MultiThread, procs) => sched::set_procs(&self.sched, procs),
            (Flavor::CurrentThread, 1) => Ok(()),
            (Flavor::CurrentThread, procs) => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("set_max_procs({procs}) needs a runtime from `Builder::new_multi_thread`"),
            )),
        }
    }

    /// Which scheduler the runtime has.
    #[inline]
    pub fn runtime_flavor(&self) -> RuntimeFlavor {
        match (self.sched.config.flavor, self.explored_workers()) {
            (Flavor::CurrentThread, None) => RuntimeFlavor::CurrentThread,
            _ => RuntimeFlavor::MultiThread,
        }
    }

    /// The workers of a multi-thread runtime that is being explored, and has none underneath.
    #[inline]
    pub(super) fn explored_workers(&self) -> Option<usize> {
        sched::explored::of(&self.sched)?.multi_thread_workers()
    }

    /// The runtime's id.
    pub fn id(&self) -> Id {
        Id(self.sched.id)
    }

    /// What was given to [`Builder::name`](super::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.sched.config.name.as_deref()
    }

    /// A live view of the runtime's counters.
    pub fn metrics(&self) -> RuntimeMetrics {
        RuntimeMetrics {
            handle: self.clone(),
        }
    }
}

/// Pins a root future: on the heap if it is large, else on the stack.
#[inline]
pub(super) fn with_pinned<F: Future, R>(future: F, run: impl FnOnce(Pin<&mut F>) -> R) -> R {
    if const { size_of::<F>() > LARGE_FUTURE } {
        run(Box::pin(future).as_mut())
    } else {
        run(pin!(future))
    }
}

impl Spawn for Handle {
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.status()?;
        drop(self.spawn(future));
        Ok(())
    }

    fn status(&self) -> Result<(), SpawnError> {
        if self.sched.is_closed() {
            Err(SpawnError::shutdown())
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("id", &self.id())
            .field("flavor", &self.runtime_flavor())
            .field("name", &self.name())
            .finish()
    }
}

impl fmt::Debug for EnterGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnterGuard").finish_non_exhaustive()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
