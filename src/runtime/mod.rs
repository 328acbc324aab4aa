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

#[cfg_attr(
    all(feature = "stacks", target_os = "linux", target_arch = "x86_64"),
    path = "attach/mod.rs"
)]
#[cfg_attr(
    not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")),
    path = "attach/none.rs"
)]
mod attach;
mod builder;
mod current;
#[cfg(feature = "rt-multi-thread")]
pub(crate) mod default;
mod diagnostics;
#[cfg(any(
    feature = "net",
    feature = "time",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod drivers;
#[cfg(not(all(tokio_unstable, feature = "taskdump")))]
mod dump;
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub mod dump;
mod environment;
#[cfg(tokio_unstable)]
pub mod event_loop;
mod handle;
mod local_runtime;
mod metrics;
mod owner;
mod procs;
mod retake;
mod stall;
mod stall_log;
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
pub use dump::{
    Deadlock, DeadlockKind, Dump, DumpFuture, SpawnSite, TaskGroup, TaskKind, TaskState, Wait,
};
pub use handle::{EnterGuard, Handle, Id, RuntimeFlavor};
pub use local_runtime::{LocalOptions, LocalRuntime};
pub use metrics::RuntimeMetrics;
pub use owner::Runtime;
pub use stall::Stall;
#[cfg(tokio_unstable)]
pub use unstable::{
    HistogramConfiguration, HistogramScale, InvalidHistogramConfiguration, LogHistogram,
    LogHistogramBuilder, RngSeed, TaskMeta, UnhandledPanic,
};

pub use crate::sched::Retake;
pub use crate::trace::{Frame, StallKind};
pub use crate::waits::WaitKind;
