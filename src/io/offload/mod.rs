//! What files and the standard streams share: I/O that the OS can only do by blocking.
//!
//! The scheduler learns for each call site whether its closures are quick. So the functions here
//! that start one are `#[track_caller]`, and every operation calls them from a line of its own.

#![cfg_attr(
    not(all(feature = "fs", feature = "io-std")),
    allow(dead_code, unused_imports, reason = "each feature uses a part")
)]

mod baton;
mod buffers;

use std::io;
use std::panic::Location;

pub(crate) use baton::{Baton, Guest, Held, Seat};
pub(crate) use buffers::{Incoming, Outgoing};

use crate::sched::{self, Mode};
use crate::task::{JoinHandle, spawn_blocking};

/// The most bytes that one blocking call moves, unless a file is told otherwise.
pub(crate) const MAX_BUFFER: usize = 2 * 1024 * 1024;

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

/// The error of a call that the runtime has dropped, since it shuts down. The words are tokio's.
pub(crate) fn abandoned() -> io::Error {
    io::Error::other("background task failed")
}

/// Where a call leaves its result, for a caller that may have gone away meanwhile.
#[derive(Debug, Default)]
pub(crate) enum Report<T> {
    #[default]
    None,
    /// A call has been started. If it gives the state back like this, it never ran.
    Due,
    Made(io::Result<T>),
}

impl<T> Report<T> {
    pub(crate) fn take(&mut self) -> Option<io::Result<T>> {
        match std::mem::take(self) {
            Report::None => None,
            Report::Due => Some(Err(abandoned())),
            Report::Made(result) => Some(result),
        }
    }
}
