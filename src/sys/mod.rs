//! What gmp asks of the OS, behind interfaces that are the same on each.

#[cfg(feature = "rt")]
mod block;
#[cfg(feature = "rt")]
pub(crate) use block::Block;

#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod interest;
#[cfg(feature = "net")]
pub(crate) mod net;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
pub(crate) mod poller;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod ready;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
pub use {interest::Interest, ready::Ready};

#[cfg(feature = "rt")]
mod activity;
#[cfg(feature = "rt")]
#[cfg_attr(
    any(target_os = "linux", target_os = "android"),
    path = "probe/linux.rs"
)]
#[cfg_attr(
    not(any(target_os = "linux", target_os = "android")),
    path = "probe/other.rs"
)]
mod probe;
#[cfg(feature = "rt")]
pub(crate) use {activity::Activity, activity::Wait, probe::ThreadProbe};

#[cfg(feature = "fs")]
#[cfg_attr(
    all(target_os = "linux", target_pointer_width = "64"),
    path = "cached_read/linux.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64")),
    path = "cached_read/other.rs"
)]
pub(crate) mod cached_read;

#[cfg(feature = "rt")]
#[cfg_attr(all(target_os = "linux", not(miri)), path = "cork/linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(miri))), path = "cork/other.rs")]
#[cfg_attr(not(feature = "net"), allow(dead_code, reason = "there is no socket"))]
pub(crate) mod cork;

#[cfg(feature = "rt")]
pub(crate) mod room;

#[cfg(all(
    feature = "stacks",
    not(gmp_no_stacks),
    target_os = "linux",
    target_arch = "x86_64"
))]
pub(crate) mod attach;

#[cfg(feature = "rt")]
mod environment;
#[cfg(feature = "rt")]
pub(crate) use environment::variable;

#[cfg(feature = "explore")]
pub(crate) mod sleepers;

#[cfg(feature = "rt")]
pub(crate) mod stack;

#[cfg(feature = "rt")]
pub(crate) mod thread;

#[cfg(feature = "rt")]
#[cfg_attr(
    all(target_family = "wasm", target_os = "unknown"),
    path = "now/none.rs"
)]
#[cfg_attr(
    not(all(target_family = "wasm", target_os = "unknown")),
    path = "now/real.rs"
)]
mod now;
#[cfg(feature = "time")]
pub(crate) use now::HAS_CLOCK;
#[cfg(feature = "rt")]
pub(crate) use now::now;

#[cfg(any(feature = "rt", feature = "sync"))]
mod pause;
#[cfg(any(feature = "rt", feature = "sync"))]
pub(crate) use pause::pause;

#[cfg(feature = "rt")]
mod per_process;
#[cfg(feature = "rt")]
pub(crate) use per_process::{PerProcess, process_id};

#[cfg(feature = "io-std")]
#[cfg_attr(target_os = "linux", path = "stdin/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "stdin/other.rs")]
pub(crate) mod stdin;

#[cfg(feature = "rt")]
#[cfg_attr(unix, path = "output/unix.rs")]
#[cfg_attr(not(unix), path = "output/other.rs")]
pub(crate) mod output;

#[cfg(feature = "rt")]
pub(crate) mod alarm;

#[cfg(feature = "rt")]
mod prefetch;
#[cfg(feature = "rt")]
pub(crate) use prefetch::prefetch;

#[cfg(all(unix, feature = "process"))]
pub(crate) mod child;

#[cfg(feature = "rt")]
mod exit;
#[cfg(feature = "rt")]
pub(crate) use exit::at_exit;
