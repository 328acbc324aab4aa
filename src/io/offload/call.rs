//! Blocking calls that need no stream's state.

use std::io;
use std::panic::Location;

use super::abandoned;
use crate::sched::{self, Mode};
use crate::task::{JoinHandle, spawn_own_blocking};

/// Starts `call` in a blocking closure, and returns the future of its result.
#[track_caller]
pub(crate) fn call<T, F>(call: F) -> impl Future<Output = io::Result<T>> + use<T, F>
where
    F: FnOnce() -> io::Result<T> + Send + 'static,
    T: Send + 'static,
{
    let running: JoinHandle<io::Result<T>> = spawn_own_blocking(call);
    async move { running.await.unwrap_or_else(|_| Err(abandoned())) }
}

/// Makes a call on this thread, for what is quick as a rule and cannot be awaited.
#[track_caller]
pub(crate) fn call_here<T>(call: impl FnOnce() -> T) -> T {
    // With no P to pass on, announcing the call would only end other tasks' yields early. With no
    // retakes, it would let another poll begin in the middle of this one.
    if sched::mode() == Mode::Async && sched::may_lose_p() {
        sched::block_in_place(Location::caller(), call)
    } else {
        call()
    }
}
