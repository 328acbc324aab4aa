//! A current-thread runtime inside another event loop, such as a GUI's. It needs
//! `--cfg tokio_unstable`.
//!
//! That other loop, the host, calls [`tick`](EventLoop::tick) until
//! [`next_sleep`](EventLoop::next_sleep) is no longer zero. Then it waits, for no longer than that,
//! in one of three ways:
//!
//! | The host waits | And hears of |
//! |---|---|
//! | For [`event_fd`](EventLoop::event_fd) to be readable | Spawns, wakes and sockets |
//! | For [`Builder::on_work_available`] to be called | Spawns and wakes, but not sockets |
//! | In [`park`](EventLoop::park) | All of them, and timers too |
//!
//! ```
//! use std::time::Duration;
//!
//! let (call_host, host) = std::sync::mpsc::channel();
//! let mut events = gmp::runtime::Builder::new_current_thread()
//!     .enable_time()
//!     .on_work_available(move || _ = call_host.send(()))
//!     .build_event_loop()?;
//! let nap = events.handle().spawn(async { gmp::time::sleep(Duration::from_millis(2)).await });
//! while !nap.is_finished() {
//!     _ = host.recv_timeout(events.next_sleep().unwrap_or(Duration::MAX));
//!     events.tick(32);
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

use std::future::Future;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Builder, EnterGuard, Handle, LocalOptions, LocalRuntime, Runtime};
use crate::sched::{Flavor, Hosted, Mode, Unpark};
use crate::task::JoinHandle;

/// A current-thread runtime that runs only when it is ticked. See [the module](self).
///
/// Dropping it is like dropping a [`Runtime`].
pub struct EventLoop {
    /// Dropped before the runtime.
    hosted: Hosted,
    runtime: Runtime,
}

/// An [`EventLoop`] that stays on its thread, and so can run tasks that are not `Send`.
pub struct LocalEventLoop {
    /// Dropped before the runtime.
    hosted: Hosted,
    runtime: LocalRuntime,
}

/// Ends an event loop's wait, from any thread.
#[derive(Clone)]
pub struct Unparker(Arc<Unpark>);

impl Unparker {
    /// Ends a [`park`](EventLoop::park), or tells a host that waits elsewhere. If the loop does not
    /// wait, its next `park` or `tick` uses the request up, and until then `next_sleep` is zero.
    pub fn unpark(&self) {
        self.0.request();
    }
}

impl fmt::Debug for Unparker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unparker").finish_non_exhaustive()
    }
}

// It has one flag of its own, and runs no user code with that half set.
impl UnwindSafe for Unparker {}
impl RefUnwindSafe for Unparker {}

/// Defines what the two kinds of loop have in common.
macro_rules! event_loop {
    ($name:ident) => {
        impl $name {
            /// A handle, through which any thread can spawn tasks.
            pub fn handle(&self) -> &Handle {
                self.runtime.handle()
            }

            /// See [`Handle::enter`].
            #[track_caller]
            pub fn enter(&self) -> EnterGuard<'_> {
                self.runtime.enter()
            }

            /// Looks at the sockets and the timers, polls up to `max_tasks` tasks, and returns how
            /// many that were. It never waits. With no work, a paused clock moves to its next timer.
            ///
            /// # Panics
            /// In async code, and once [`Builder::unhandled_panic`] has shut the runtime down.
            #[track_caller]
            pub fn tick(&mut self, max_tasks: usize) -> usize {
                self.tick_with(max_tasks, || ()).0
            }

            /// Calls `f` at the start of a [`tick`](Self::tick), and returns its result too.
            ///
            /// `f` is async code of this runtime. The tasks that it spawns or wakes are ready for
            /// the same tick, and the host is not told of them.
            #[track_caller]
            pub fn tick_with<F, R>(&mut self, max_tasks: usize, f: F) -> (usize, R)
            where
                F: FnOnce() -> R,
            {
                let _inside = self.runtime.handle().go_inside(Mode::Pinned);
                self.hosted.turn(f, Some(Duration::ZERO), max_tasks)
            }

            /// Waits for work, for an [`Unparker`] or for `timeout`, and polls no task. It may
            /// return early. A paused clock moves on in place of the wait.
            ///
            /// # Panics
            /// As [`tick`](Self::tick) does.
            #[track_caller]
            pub fn park(&mut self, timeout: Option<Duration>) {
                self.park_and_tick(timeout, 0);
            }

            /// [`park`](Self::park) and [`tick`](Self::tick), with one look at the sockets for both.
            #[track_caller]
            pub fn park_and_tick(&mut self, timeout: Option<Duration>, max_tasks: usize) -> usize {
                let _inside = self.runtime.handle().go_inside(Mode::Pinned);
                self.hosted.turn(|| (), timeout, max_tasks).0
            }

            /// The longest that the host may wait before the next tick: zero if there is work, else
            /// until the next timer, else `None` for no limit.
            ///
            /// Ask after each tick. Nothing else tells of timers, or of wakes during that tick.
            pub fn next_sleep(&self) -> Option<Duration> {
                self.hosted.next_sleep()
            }

            /// A descriptor that is readable when a tick has work to do, timers aside. `None` if
            /// I/O is not enabled, if no feature such as `net` has any, or if the OS has no such descriptor.
            ///
            /// The host may only wait for it, and has to stop before the loop is dropped.
            #[cfg(unix)]
            pub fn event_fd(&self) -> Option<std::os::fd::RawFd> {
                self.handle().sched.netpoller().descriptor()
            }

            /// A way for other threads to end the wait.
            pub fn unparker(&self) -> Unparker {
                Unparker(self.hosted.unpark.clone())
            }

            /// See [`Runtime::shutdown_timeout`].
            pub fn shutdown_timeout(self, duration: Duration) {
                drop(self.hosted);
                self.runtime.shutdown_timeout(duration);
            }

            /// See [`Runtime::shutdown_background`].
            pub fn shutdown_background(self) {
                self.shutdown_timeout(Duration::ZERO);
            }
        }

        // A panic in a tick leaves the loop usable, or shut down.
        impl UnwindSafe for $name {}
        impl RefUnwindSafe for $name {}

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (f.debug_tuple(stringify!($name)).field(self.handle())).finish()
            }
        }
    };
}

event_loop!(EventLoop);
event_loop!(LocalEventLoop);

impl LocalEventLoop {
    /// Starts a task that need not be `Send`. It first runs in a later tick.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        self.runtime.spawn_local(future)
    }
}

/// Event loops, which need `--cfg tokio_unstable`.
impl Builder {
    /// Calls `f` for the first spawn, wake, unpark or earlier timer that comes between two ticks
    /// of an event loop. It may also be called for no reason.
    ///
    /// `f` runs inside that spawn or wake, on any thread. So it should only post a message to the
    /// host, and not tick, spawn or block. [`build`](Self::build) panics if this is set.
    pub fn on_work_available<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set_option(|options| options.on_work_available = Some(Arc::new(f)))
    }

    /// Starts a runtime that another event loop will drive.
    ///
    /// # Errors
    /// If the OS refuses a descriptor.
    ///
    /// # Panics
    /// If the builder is not from [`new_current_thread`](Self::new_current_thread).
    #[track_caller]
    pub fn build_event_loop(&mut self) -> io::Result<EventLoop> {
        let (hosted, runtime) = self.build_hosted(Builder::build, Runtime::handle)?;
        Ok(EventLoop { hosted, runtime })
    }

    /// Like [`build_event_loop`](Self::build_event_loop), for one that is bound to this thread.
    #[track_caller]
    pub fn build_local_event_loop(&mut self, options: LocalOptions) -> io::Result<LocalEventLoop> {
        let build = |builder: &mut Builder| builder.build_local(options);
        let (hosted, runtime) = self.build_hosted(build, LocalRuntime::handle)?;
        Ok(LocalEventLoop { hosted, runtime })
    }

    #[track_caller]
    fn build_hosted<R>(
        &mut self,
        build: impl FnOnce(&mut Builder) -> io::Result<R>,
        handle_of: fn(&R) -> &Handle,
    ) -> io::Result<(Hosted, R)> {
        assert!(
            self.config.flavor == Flavor::CurrentThread,
            "multi_thread is not supported for an event loop; start from `Builder::new_current_thread`"
        );
        // A plain runtime refuses the callback. The builder keeps it for its next use.
        let on_work = self.config.unstable.on_work_available.take();
        let built = build(self);
        self.config.unstable.on_work_available = on_work.clone();
        built.map(|runtime| {
            (
                Hosted::new(handle_of(&runtime).sched.clone(), on_work),
                runtime,
            )
        })
    }
}
