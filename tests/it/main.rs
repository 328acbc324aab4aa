//! The integration tests: one binary, with a module for each area.

mod macros;
#[cfg(unix)]
mod own_process;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod signal;
#[cfg(windows)]
mod windows;

mod diagnostics;
mod faults;
mod fs;
mod io;
mod join_set;
mod net;
mod runtime;
mod sched;
mod support;
mod sync;
mod task;
mod task_local;
mod time;
#[cfg(tokio_unstable)]
mod unstable;
