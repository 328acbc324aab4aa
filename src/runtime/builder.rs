//! A runtime's settings.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use super::retake;
use super::{LocalOptions, LocalRuntime, Runtime, Stall, procs};
use crate::inspect::Settings;
use crate::sched::{self, Config, Flavor, Hook, Retake};
use crate::unstable::Unstable;

/// Sets up a [`Runtime`]. Sockets and timers are off until they are enabled.
///
/// ```
/// let runtime = gmp::runtime::Builder::new_multi_thread()
///     .worker_threads(4)
///     .thread_name("api")
///     .enable_all()
///     .build()?;
/// assert_eq!(runtime.metrics().num_workers(), 4);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Builder {
    pub(super) config: Config,
    workers: Option<usize>,
    retake: Option<Retake>,
    max_retaken_threads: Option<usize>,
    diagnostics: Settings,
}

impl Builder {
    fn new(flavor: Flavor) -> Builder {
        let config: Config = Config {
            flavor,
            name: None,
            procs: 1,
            io_enabled: false,
            time_enabled: false,
            start_paused: false,
            retake: Retake::All,
            max_retaken_threads: retake::DEFAULT_MAX_THREADS,
            follows_cores: false,
            #[cfg(feature = "explore")]
            is_for_test: false,
            local_to: None,
            max_blocking_threads: 512,
            confines_closures: false,
            keep_alive: Duration::from_secs(10),
            stack_size: None,
            thread_name: Arc::new(|| "gmp-worker".to_owned()),
            on_start: Hook::default(),
            on_stop: Hook::default(),
            on_park: Hook::default(),
            on_unpark: Hook::default(),
            global_queue_interval: None,
            event_interval: None,
            events_per_wait: 1024,
            events_per_busy_look: None,
            unstable: Unstable::default(),
        };
        Builder {
            config,
            workers: None,
            retake: None,
            max_retaken_threads: None,
            diagnostics: Settings::default(),
        }
    }

    /// For a runtime whose tasks all run on the thread that calls [`Runtime::block_on`].
    pub fn new_current_thread() -> Builder {
        Builder::new(Flavor::CurrentThread)
    }

    /// For a runtime with the G/M/P scheduler.
    #[cfg(feature = "rt-multi-thread")]
    pub fn new_multi_thread() -> Builder {
        Builder::new(Flavor::MultiThread)
    }

    fn set(&mut self, change: impl FnOnce(&mut Config)) -> &mut Self {
        change(&mut self.config);
        self
    }

    #[cfg(feature = "explore")]
    #[doc(hidden)]
    pub fn for_test_attribute(&mut self) -> &mut Self {
        self.set(|config| config.is_for_test = true)
    }

    /// Turns on both I/O and timers.
    pub fn enable_all(&mut self) -> &mut Self {
        self.enable_io().enable_time()
    }

    /// Turns on sockets, pipes, signals and child processes.
    pub fn enable_io(&mut self) -> &mut Self {
        self.set(|config| config.io_enabled = true)
    }

    /// Turns on timers.
    pub fn enable_time(&mut self) -> &mut Self {
        self.set(|config| config.time_enabled = true)
    }

    /// Starts with the clock paused, as after [`time::pause`](crate::time::pause).
    ///
    /// Only a current-thread runtime can; [`build`](Self::build) panics for the other flavour.
    #[cfg(feature = "test-util")]
    pub fn start_paused(&mut self, start_paused: bool) -> &mut Self {
        self.set(|config| config.start_paused = start_paused)
    }

    /// The number of workers, or Ps: how many tasks run at once. A current-thread runtime has one
    /// whatever is set here.
    ///
    /// Without this call it is `GMP_MAXPROCS`, else `TOKIO_WORKER_THREADS`, else the number of cores
    /// that the process may use. The most is 16,384.
    ///
    /// Asking for exactly one, here or in `TOKIO_WORKER_THREADS`, gives one poll at a time, as on
    /// tokio: a task that blocks then holds up the others, unless you also set
    /// [`retake_from`](Self::retake_from) or `GMP_RETAKE`.
    ///
    /// # Panics
    /// If `val` is zero.
    #[track_caller]
    pub fn worker_threads(&mut self, val: usize) -> &mut Self {
        assert!(
            val > 0,
            "Worker threads cannot be set to 0: `worker_threads` must be at least 1"
        );
        self.workers = Some(val);
        self
    }

    /// Which polls lose their worker when they block or compute without saying so. Tasks whose
    /// polls keep doing that are polled on other threads from the start.
    ///
    /// Without this call `GMP_RETAKE` decides: `never`, `blocked` or `all`. The default is `all`,
    /// or `never` if the program has asked for [exactly one worker](Self::worker_threads). Calls
    /// that are announced with `spawn_blocking` or `block_in_place` give up the worker either way.
    /// A current-thread runtime never retakes, since its tasks cannot move.
    ///
    /// ```
    /// use gmp::runtime::{Builder, Retake};
    ///
    /// // At most two tasks compute at once, and one that blocks freezes nothing.
    /// let runtime = Builder::new_multi_thread()
    ///     .worker_threads(2)
    ///     .retake_from(Retake::Blocked)
    ///     .build()?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn retake_from(&mut self, polls: Retake) -> &mut Self {
        self.retake = Some(polls);
        self
    }

    /// The most threads that may be in such polls without a worker. Further ones keep theirs, or wait.
    ///
    /// Without this call `GMP_MAX_RETAKEN_THREADS` decides, and the default is 512. gmp stays
    /// below it where more threads would not help, or the process is near one of its limits.
    pub fn max_retaken_threads(&mut self, val: usize) -> &mut Self {
        self.max_retaken_threads = Some(val);
        self
    }

    /// How many blocking closures may run at once; more wait in order. As many `block_in_place`
    /// calls again may have given up their worker. The default is 512.
    ///
    /// Once this is set, the program's closures run only on that many threads, and never on a
    /// worker's, however quick they are.
    ///
    /// # Panics
    /// If `val` is zero.
    #[track_caller]
    pub fn max_blocking_threads(&mut self, val: usize) -> &mut Self {
        assert!(
            val > 0,
            "Max blocking threads cannot be set to 0: `max_blocking_threads` must be at least 1"
        );
        self.set(|config| (config.max_blocking_threads, config.confines_closures) = (val, true))
    }

    /// How long a thread beyond the number of workers stays when it is not needed. The default is
    /// 10 seconds.
    pub fn thread_keep_alive(&mut self, duration: Duration) -> &mut Self {
        self.set(|config| config.keep_alive = duration)
    }

    /// The runtime's name, for [`Handle::name`](super::Handle::name).
    ///
    /// # Panics
    /// If it is empty or only white space.
    #[track_caller]
    pub fn name(&mut self, val: impl Into<String>) -> &mut Self {
        let name: String = val.into();
        assert!(
            !name.trim().is_empty(),
            "runtime name shouldn't be empty, but it is {name:?}"
        );
        self.set(|config| config.name = Some(name))
    }

    /// The name of the threads that run tasks and closures. The default is `gmp-worker`.
    pub fn thread_name(&mut self, val: impl Into<String>) -> &mut Self {
        let name: String = val.into();
        self.thread_name_fn(move || name.clone())
    }

    /// Asks `f` for each new thread's name. It is called on the thread that needs the new one,
    /// which may be the monitor, so it must not block.
    pub fn thread_name_fn<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn() -> String + Send + Sync + 'static,
    {
        self.set(|config| config.thread_name = Arc::new(f))
    }

    /// The size in bytes of each thread's stack. The default is the standard library's.
    pub fn thread_stack_size(&mut self, val: usize) -> &mut Self {
        self.set(|config| config.stack_size = Some(val))
    }

    /// Calls `f` on each new thread, before it runs a task or a closure.
    pub fn on_thread_start<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|config| config.on_start = Hook::new(f))
    }

    /// Calls `f` on each of those threads, just before it ends.
    pub fn on_thread_stop<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|config| config.on_stop = Hook::new(f))
    }

    /// Calls `f` when a worker has run out of tasks and is about to go idle. It may spawn more.
    pub fn on_thread_park<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|config| config.on_park = Hook::new(f))
    }

    /// Calls `f` when an idle worker is woken to look for tasks.
    pub fn on_thread_unpark<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|config| config.on_unpark = Hook::new(f))
    }

    /// Calls `f` when a poll has held its thread for the [threshold](Self::stall_threshold), while
    /// it still does, and again each time that it has lasted ten times as long. A poll that moves
    /// on, and stays that long somewhere else, is reported anew.
    ///
    /// Time in `spawn_blocking` or `block_in_place` is no stall. `f` runs on a thread of its own,
    /// so it may block or panic; reports are lost only if about 2,000 wait for it.
    /// `GMP_DEBUG=stalls` prints the same reports, with no change to the program.
    ///
    /// ```
    /// let (report, reports) = std::sync::mpsc::channel();
    /// let runtime = gmp::runtime::Builder::new_multi_thread()
    ///     .on_stall(move |stall| drop(report.send(stall.clone())))
    ///     .build()?;
    /// let (_release, released) = std::sync::mpsc::channel::<()>();
    /// let stuck = runtime.spawn(async move { released.recv() });
    /// let stall = reports.recv().unwrap();
    /// println!("{stall}");
    /// assert_eq!(stall.id(), Some(stuck.id()));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn on_stall<F: Fn(&Stall) + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.diagnostics.on_stall = Some(Arc::new(f));
        self
    }

    /// How long a poll may take before [`on_stall`](Self::on_stall) hears of it. The default is
    /// 10 ms. A poll that ends within half as long again may be missed.
    ///
    /// # Panics
    /// If `duration` is less than a millisecond.
    #[track_caller]
    pub fn stall_threshold(&mut self, duration: Duration) -> &mut Self {
        assert!(
            duration >= Duration::from_millis(1),
            "`stall_threshold` must be at least 1 ms, but it is {duration:?}"
        );
        self.diagnostics.stall_threshold = Some(duration);
        self
    }

    /// After how many polls a busy worker takes a task from the global queue.
    ///
    /// By default that is every 61 polls, or about every 200 µs if that is sooner, and the queue
    /// then gets as much time as those polls took. On a current-thread runtime it is one in 31.
    ///
    /// # Panics
    /// If `val` is zero.
    #[track_caller]
    pub fn global_queue_interval(&mut self, val: u32) -> &mut Self {
        assert!(val > 0, "global_queue_interval must be greater than 0");
        self.set(|config| config.global_queue_interval = Some(val))
    }

    /// After how many polls a busy worker looks at timers and sockets.
    ///
    /// The default is 61, or on a multi-thread runtime fewer if that would take over 200 µs.
    ///
    /// # Panics
    /// If `val` is zero.
    #[track_caller]
    pub fn event_interval(&mut self, val: u32) -> &mut Self {
        assert!(val > 0, "event_interval must be greater than 0");
        self.set(|config| config.event_interval = Some(val))
    }

    /// The most I/O events to take from the OS at a time. The default is 1,024, and anything over
    /// 65,536 counts as that.
    ///
    /// # Panics
    /// If `capacity` is zero.
    #[track_caller]
    pub fn max_io_events_per_tick(&mut self, capacity: usize) -> &mut Self {
        assert!(capacity > 0, "max_io_events_per_tick must be non-zero");
        self.set(|config| config.events_per_wait = capacity)
    }

    /// The same for looks that do not wait, such as a busy worker's. A low value leaves an
    /// overload queued in the kernel. It follows the other limit unless it is set.
    ///
    /// # Panics
    /// If `capacity` is zero.
    #[track_caller]
    pub fn max_io_events_per_busy_tick(&mut self, capacity: usize) -> &mut Self {
        assert!(capacity > 0, "max_io_events_per_busy_tick must be non-zero");
        self.set(|config| config.events_per_busy_look = Some(capacity))
    }

    /// Starts the runtime.
    ///
    /// # Errors
    /// If the OS refuses a thread or a descriptor, or the number of workers is out of range. The
    /// message names the setting that it came from.
    #[track_caller]
    pub fn build(&mut self) -> io::Result<Runtime> {
        let mut config: Config = self.config.clone();
        if config.flavor == Flavor::MultiThread {
            assert!(
                !config.start_paused,
                "`time::pause()` requires the `current_thread` Tokio runtime, and so does `start_paused`"
            );
            let asked = procs::asked_for(self.workers)?;
            config.procs = asked.map_or_else(sched::count_cores, |it| it.procs);
            config.follows_cores = asked.is_none();
            let by_default = match asked {
                Some(asked) if asked.means_one_poll_at_a_time() => Retake::Never,
                _ => Retake::All,
            };
            config.retake = match self.retake {
                Some(polls) => polls,
                None => retake::from_environment()?.unwrap_or(by_default),
            };
            config.max_retaken_threads =
                (self.max_retaken_threads).map_or_else(retake::max_threads_from_environment, Ok)?;
        }
        Runtime::start(config, &self.diagnostics)
    }

    /// Starts a runtime that is bound to this thread, and so can run tasks that are not `Send`.
    ///
    /// # Errors
    /// If the OS refuses a descriptor.
    ///
    /// # Panics
    /// If the builder is not from [`new_current_thread`](Self::new_current_thread).
    #[track_caller]
    pub fn build_local(&mut self, _options: LocalOptions) -> io::Result<LocalRuntime> {
        assert!(
            self.config.flavor == Flavor::CurrentThread,
            "multi_thread is not supported for LocalRuntime; start from `Builder::new_current_thread`"
        );
        let config: Config = Config {
            local_to: Some(thread::current().id()),
            ..self.config.clone()
        };
        Runtime::start(config, &self.diagnostics).map(LocalRuntime::from_runtime)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("flavor", &self.config.flavor)
            .field("name", &self.config.name)
            .field("worker_threads", &self.workers)
            .field("max_blocking_threads", &self.config.max_blocking_threads)
            .field("retake", &self.retake)
            .finish_non_exhaustive()
    }
}
