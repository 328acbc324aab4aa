//! The value that owns a runtime: when it goes, the runtime shuts down.

use std::future::Future;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use super::handle::with_pinned;
use super::{EnterGuard, Handle, RuntimeFlavor, RuntimeMetrics};
use crate::inspect::dump::shown_root;
use crate::inspect::{Diagnostics, Settings};
use crate::observe::Work;
use crate::sched::{self, Config, Mode, Sched, explored};
use crate::sys;
use crate::task::JoinHandle;

/// A scheduler, with its timers and its netpoller.
///
/// Dropping it drops every task, and then waits for the polls and the blocking closures that are
/// still running. That wait is not allowed in async code, where the drop panics: use
/// [`shutdown_background`](Self::shutdown_background) there.
///
/// Timers and sockets keep working until the running polls have ended, but not for a closure or a
/// `block_in_place` that outlasts those. A task's destructor may still start closures.
///
/// ```
/// let runtime = gmp::runtime::Runtime::new()?;
/// let task = runtime.spawn(async { "done" });
/// assert_eq!(runtime.block_on(task).unwrap(), "done");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Runtime {
    handle: Handle,
    /// How long the drop waits for threads. `None` is for as long as it takes.
    patience: Option<Duration>,
    diagnostics: Diagnostics,
}

// As for `Handle`: a panic in `block_on` leaves the runtime usable.
impl UnwindSafe for Runtime {}
impl RefUnwindSafe for Runtime {}

impl Runtime {
    pub(super) fn start(config: Config, settings: &Settings) -> io::Result<Runtime> {
        config.unstable.with(|options| {
            assert!(
                options.on_work_available.is_none(),
                "`on_work_available` requires `build_event_loop` or `build_local_event_loop`"
            );
        });
        let sched: Arc<Sched> = explored::start(config, sched::start)?;
        #[cfg(feature = "time")]
        if (sched.config.unstable.get()).is_some_and(|it| it.timers_elapse_at_shutdown) {
            (sched.clock.elapses_at_shutdown)
                .with(|flag| flag.store(true, std::sync::atomic::Ordering::Relaxed));
        }
        let mut runtime: Runtime = Runtime {
            diagnostics: Diagnostics::new(sched.clone()),
            handle: Handle { sched },
            // If this fails, the caller may be async code, which must not wait.
            patience: Some(Duration::ZERO),
        };
        runtime.diagnostics.start(settings)?;
        runtime.patience = None;
        Ok(runtime)
    }

    /// A multi-thread runtime with I/O and timers, and otherwise the [`Builder`](super::Builder)'s
    /// defaults.
    ///
    /// # Errors
    /// As for [`Builder::build`](super::Builder::build).
    #[cfg(feature = "rt-multi-thread")]
    pub fn new() -> io::Result<Runtime> {
        super::Builder::new_multi_thread().enable_all().build()
    }

    /// A handle to this runtime, which can be cloned and sent to other threads.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// [`spawn`](crate::spawn) on this runtime.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.handle.spawn(future)
    }

    /// [`spawn_blocking`](crate::task::spawn_blocking) on this runtime.
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.handle.spawn_blocking(func)
    }

    /// Runs `future` on this thread and returns its output. It need not be `Send`.
    ///
    /// On a current-thread runtime the tasks run during this call, on this thread. If several
    /// threads call it, one runs the tasks and another takes over when that returns.
    ///
    /// # Panics
    /// In async code, unless inside `block_in_place`. A panic of `future` passes through.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let sched: &Arc<Sched> = &self.handle.sched;
        if self.handle.runtime_flavor() == RuntimeFlavor::MultiThread {
            return self.handle.block_on(future);
        }
        let _inside = self.handle.go_inside(Mode::Pinned);
        let site: &'static Location<'static> = Location::caller();
        with_pinned(future, |future| {
            let root = pin!(shown_root(sched, Work::RootPoll, site, future));
            match explored::with_workers(sched) {
                Some(explored) => explored.block_on(root),
                None => sched::drive(sched, root),
            }
        })
    }

    /// See [`Handle::enter`].
    #[track_caller]
    pub fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }

    /// Shuts down as a drop does, but waits no longer than `duration` for threads that are still
    /// in a poll or a closure. They go on until that returns.
    pub fn shutdown_timeout(mut self, duration: Duration) {
        self.patience = Some(duration);
    }

    /// Starts the shutdown and waits for no thread. Async code may call this.
    pub fn shutdown_background(self) {
        self.shutdown_timeout(Duration::ZERO);
    }

    /// A live view of the runtime's counters.
    pub fn metrics(&self) -> RuntimeMetrics {
        self.handle.metrics()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let sched: &Arc<Sched> = &self.handle.sched;
        // The tasks' destructors may want the runtime.
        let entered = sched::enter(sched);
        let explored = explored::of(sched);
        if !explored.as_ref().is_some_and(|it| it.shut_down()) {
            sched::shut_down(sched);
        }
        #[cfg(feature = "net")]
        super::abandon::release_closures();
        #[cfg(feature = "net")]
        let join_resolvers = sched.resolvers.dismiss();
        drop(entered);
        if self.patience == Some(Duration::ZERO) {
            return;
        }
        if sched::mode() == Mode::Blocking {
            sched::before_parking();
            let began = sys::now();
            match explored {
                Some(explored) => explored.join_threads(self.patience),
                None => sched::join_threads(sched, self.patience),
            }
            let time_left = || Some(self.patience?.saturating_sub(sys::now() - began));
            #[cfg(feature = "net")]
            join_resolvers(time_left());
            self.diagnostics.finish(time_left());
        } else if !thread::panicking() {
            panic!(
                "Cannot drop a runtime in a context where blocking is not allowed. In async code, \
                 call `shutdown_background` on it, or drop it inside `spawn_blocking`."
            );
        }
    }
}
