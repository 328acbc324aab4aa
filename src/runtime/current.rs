//! The runtime that is current on this thread, and its drivers.

use std::sync::Arc;
use std::{fmt, io};

use crate::netpoll::{self, Netpoller};
use crate::sched::{self, NoRuntime, Sched};
use crate::timers::{Clock, WheelRef};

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
    sched::worker_index()
}

/// Tells whether an I/O operation failed because its runtime has shut down.
pub fn is_rt_shutdown_err(err: &io::Error) -> bool {
    netpoll::is_shutdown_error(err)
}

/// The part of the current runtime that `get` picks, unless the builder has left it disabled.
#[inline]
#[track_caller]
fn driver<T>(get: impl FnOnce(&Sched) -> Option<T>, if_disabled: &str) -> T {
    match sched::with_current(|current| current.map(|sched| get(sched))) {
        Ok(Some(driver)) => driver,
        Ok(None) => panic!("A Tokio 1.x context was found, but {if_disabled}"),
        Err(why) => why.panic(),
    }
}

fn netpoller_of(sched: &Sched) -> Option<Arc<Netpoller>> {
    sched.config.io_enabled.then(|| sched.netpoller().clone())
}

#[allow(dead_code, reason = "which are in use depends on the features")]
#[track_caller]
pub(crate) fn current_netpoller() -> Arc<Netpoller> {
    driver(
        netpoller_of,
        "IO is disabled. Call `enable_io` on the runtime builder to enable IO.",
    )
}

#[allow(dead_code, reason = "which are in use depends on the features")]
pub(crate) fn try_current_netpoller() -> Option<Arc<Netpoller>> {
    sched::with_current(|current| netpoller_of(current.ok()?))
}

#[allow(dead_code, reason = "which are in use depends on the features")]
#[inline]
#[track_caller]
pub(crate) fn current_wheel() -> WheelRef {
    driver(
        |sched| {
            sched
                .config
                .time_enabled
                .then(|| WheelRef::new(sched::wheel(sched)))
        },
        "timers are disabled. Call `enable_time` on the runtime builder to enable timers.",
    )
}

#[allow(dead_code, reason = "which are in use depends on the features")]
#[inline]
pub(crate) fn with_clock<R>(visit: impl FnOnce(Option<&Clock>) -> R) -> R {
    sched::with_current(|current| visit(current.ok().map(|sched| &*sched.clock)))
}
