//! The runtime that is current on this thread.

use std::{fmt, io};

use crate::netpoll;
use crate::sched::{self, NoRuntime};

/// No runtime is current. [`Handle::try_current`](super::Handle::try_current) returns it.
#[derive(Debug)]
pub struct TryCurrentError(pub(super) NoRuntime);

impl TryCurrentError {
    /// True if no runtime has been started or entered on this thread.
    pub fn is_missing_context(&self) -> bool {
        self.0 == NoRuntime::NotEntered
    }

    /// True if the thread is exiting, and has already dropped gmp's thread-local state.
    pub fn is_thread_local_destroyed(&self) -> bool {
        self.0 == NoRuntime::ThreadIsExiting
    }
}

impl fmt::Display for TryCurrentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.message())
    }
}

impl std::error::Error for TryCurrentError {}

/// The index of the worker that runs the calling task, from zero up.
///
/// It is `None` in a blocking call, outside a runtime, and in the future given to `block_on` unless
/// that drives a current-thread runtime. A task that has blocked keeps its index until its poll
/// ends, although another thread may have taken over that worker. So two threads can see the same
/// index at once.
pub fn worker_index() -> Option<usize> {
    sched::explored::worker_index().or_else(sched::worker_index)
}

/// Tells whether an I/O operation failed because its runtime has shut down.
pub fn is_rt_shutdown_err(err: &io::Error) -> bool {
    netpoll::is_shutdown_error(err)
}
