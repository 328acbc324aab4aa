//! Blocking calls that need no stream's state.

use std::io;
use std::panic::Location;

use super::abandoned;
use crate::sched::{self, Mode};
use crate::task::{JoinHandle, spawn_blocking};

/// Starts `call` in a blocking closure, and returns the future of its result.
#[track_caller]
pub(crate) fn call<T, F>(call: F) -> impl Future<Output = io::Result<T>> + use<T, F>
where
    F: FnOnce() -> io::Result<T> + Send + 'static,
    T: Send + 'static,
{
    let running: JoinHandle<io::Result<T>> = spawn_blocking(call);
    async move { running.await.unwrap_or_else(|_| Err(abandoned())) }
}

/// Makes a call on this thread, for what is quick as a rule and cannot be awaited.
#[track_caller]
pub(crate) fn call_here<T>(call: impl FnOnce() -> T) -> T {
    match sched::mode() {
        Mode::Async => sched::block_in_place(Location::caller(), call),
        // There is no P to pass on, and announcing the call would end other tasks' yields early.
        Mode::Blocking | Mode::Pinned => call(),
    }
}
