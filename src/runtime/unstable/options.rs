//! Options that change how a runtime schedules, and those of tokio's that have no work to do here.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::runtime::Builder;
use crate::sched::Flavor;

/// What a task's panic does, beyond ending that task. See [`Builder::unhandled_panic`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum UnhandledPanic {
    /// Nothing: only the task's `JoinHandle` tells of it. This is the default.
    Ignore,
    /// All other tasks are cancelled, and `block_on` panics, even if the handle is awaited.
    ShutdownRuntime,
}

impl UnhandledPanic {
    pub(crate) fn shuts_down(&self) -> bool {
        matches!(self, Self::ShutdownRuntime)
    }
}

/// Fixes a runtime's random choices. See [`Builder::rng_seed`].
#[derive(Clone, Debug)]
pub struct RngSeed(u64);

impl RngSeed {
    /// Equal bytes give equal seeds, within one version of gmp and of Rust.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes))
    }
}

/// Options that need `--cfg tokio_unstable`.
impl Builder {
    /// Sets what a task's panic does to the runtime.
    ///
    /// # Panics
    /// For `ShutdownRuntime` on a multi-thread runtime, which tokio does not offer either.
    ///
    /// ```should_panic
    /// use gmp::runtime::{Builder, UnhandledPanic};
    ///
    /// let runtime = Builder::new_current_thread()
    ///     .unhandled_panic(UnhandledPanic::ShutdownRuntime)
    ///     .build()
    ///     .unwrap();
    /// runtime.spawn(async { panic!("nobody awaits this task") });
    /// runtime.block_on(std::future::pending::<()>());
    /// ```
    #[track_caller]
    pub fn unhandled_panic(&mut self, behavior: UnhandledPanic) -> &mut Self {
        assert!(
            !behavior.shuts_down() || self.config.flavor == Flavor::CurrentThread,
            "UnhandledPanic::ShutdownRuntime is only supported in current thread runtime; \
             start from `Builder::new_current_thread`"
        );
        self.set_option(|options| options.shuts_down_on_panic = behavior.shuts_down())
    }

    /// Fixes the order in which each `select!` on the runtime tries its branches.
    ///
    /// That is the only chance in a current-thread runtime. With a paused clock, and no I/O or
    /// other threads, it then repeats itself exactly. On a multi-thread runtime each thread's
    /// choices are fixed, but not which tasks it gets.
    ///
    /// ```
    /// use gmp::runtime::{Builder, RngSeed};
    ///
    /// let toss = || {
    ///     let seed = RngSeed::from_bytes(b"run 17");
    ///     let runtime = Builder::new_current_thread().rng_seed(seed).build().unwrap();
    ///     runtime.block_on(async { gmp::select! { () = async {} => 0, () = async {} => 1 } })
    /// };
    /// assert_eq!(toss(), toss());
    /// ```
    pub fn rng_seed(&mut self, seed: RngSeed) -> &mut Self {
        self.set_option(|options| options.seed = Some(seed.0))
    }

    /// Queues a task that is spawned or woken behind the others of its worker, and not in
    /// `run_next`, which is gmp's LIFO slot. An idle worker is then woken for it at once.
    ///
    /// gmp can steal from that slot, so this is not needed against a task that blocks. A
    /// current-thread runtime has no such slot.
    pub fn disable_lifo_slot(&mut self) -> &mut Self {
        self.set_option(|options| options.skips_run_next = true)
    }

    /// Turns on timers. On tokio it gives each worker timers of its own, which on gmp each has anyway.
    ///
    /// One difference is left, as on tokio: a timer that is polled after its multi-thread runtime
    /// has shut down is ready, and does not panic.
    #[cfg(all(feature = "time", feature = "rt-multi-thread"))]
    pub fn enable_alt_timer(&mut self) -> &mut Self {
        let has_workers = self.config.flavor == Flavor::MultiThread;
        (self.enable_time()).set_option(|options| options.timers_elapse_at_shutdown = has_workers)
    }

    /// Changes nothing. On tokio it keeps a task that blocks from holding up sockets and timers,
    /// which gmp's monitor thread always sees to.
    pub fn enable_eager_driver_handoff(&mut self) -> &mut Self {
        self
    }

    /// Changes nothing. gmp keeps one queue of blocking closures, so that they start in order, and
    /// saves its time by running the quick ones with no thread switch.
    pub fn enable_sharded_blocking_queue(&mut self) -> &mut Self {
        self
    }

    /// The same as [`enable_io`](Self::enable_io). gmp does not use io_uring: a quick file
    /// operation already costs it no thread switch.
    #[cfg(feature = "io-uring")]
    pub fn enable_io_uring(&mut self) -> &mut Self {
        self.enable_io()
    }
}
