//! What files and the standard streams share: I/O that the OS can only do by blocking.
//!
//! The scheduler learns for each call site whether its closures are quick. So the functions here
//! that start one are `#[track_caller]`, and every operation calls them from a line of its own.

mod baton;
mod buffers;
#[cfg(feature = "fs")]
mod call;

use std::io;

#[cfg(feature = "io-std")]
pub(crate) use baton::Guest;
pub(crate) use baton::{Baton, Held};
pub(crate) use buffers::{Incoming, Outgoing};
#[cfg(feature = "fs")]
pub(crate) use {baton::Seat, call::call, call::call_here};

/// The most bytes that one blocking call moves, unless a file is told otherwise.
pub(crate) const MAX_BUFFER: usize = 2 * 1024 * 1024;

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
