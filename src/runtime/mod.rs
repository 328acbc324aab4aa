//! Building a runtime, and reaching it from other threads.
//!
//! Most programs need only [`#[gmp::main]`](crate::main) or [`gmp::block_on`](crate::block_on).
//! A [`Builder`] gives control over the rest:
//!
//! ```
//! let runtime = gmp::runtime::Builder::new_multi_thread()
//!     .worker_threads(2)
//!     .enable_all()
//!     .build()?;
//! assert_eq!(runtime.block_on(runtime.spawn(async { 7 })).unwrap(), 7);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The **multi-thread** flavour is the G/M/P scheduler. A *worker*, in these pages, is one of its
//! Ps: the right to run tasks, which passes from thread to thread when a task blocks. The
//! **current-thread** flavour runs its tasks on the thread that is inside `block_on`, so there a
//! task that blocks holds up the others.

#[cfg(feature = "net")]
pub(crate) mod abandon;
mod builder;
mod current;
#[cfg(feature = "rt-multi-thread")]
pub(crate) mod default;
#[cfg(any(
    feature = "net",
    feature = "time",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod drivers;
#[cfg(tokio_unstable)]
pub mod event_loop;
mod handle;
mod local_runtime;
mod metrics;
mod owner;
mod procs;
mod retake;
#[cfg(tokio_unstable)]
mod unstable;

pub use builder::Builder;
pub use current::{TryCurrentError, is_rt_shutdown_err, worker_index};
#[cfg(any(
    feature = "net",
    feature = "time",
    all(unix, any(feature = "process", feature = "signal"))
))]
pub(crate) use drivers::*;
pub use handle::{EnterGuard, Handle, Id, RuntimeFlavor};
pub use local_runtime::{LocalOptions, LocalRuntime};
pub use metrics::RuntimeMetrics;
pub use owner::Runtime;
#[cfg(tokio_unstable)]
pub use unstable::{
    HistogramConfiguration, HistogramScale, InvalidHistogramConfiguration, LogHistogram,
    LogHistogramBuilder, RngSeed, TaskMeta, UnhandledPanic,
};

#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub use crate::inspect::dump;
pub use crate::inspect::dump::{
    Deadlock, DeadlockKind, Dump, DumpFuture, SpawnSite, TaskGroup, TaskKind, TaskState, Wait,
};
pub use crate::inspect::{Frame, Stall, StallKind};
pub use crate::observe::waits::WaitKind;
pub use crate::sched::Retake;
