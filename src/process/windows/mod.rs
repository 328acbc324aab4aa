//! Windows's side of a child process: the system's thread pool hears its end, and its pipes are
//! used in blocking closures.

mod exit;
mod pipe;

use std::{io, process};

pub(super) use self::exit::Unreaped;
pub(super) use self::pipe::Pipe;

/// What a child and its pipes need of a runtime: nothing, until a pipe is used.
pub(super) struct Host;

impl Host {
    pub(super) fn current() -> Host {
        Host
    }

    pub(super) fn spawn(
        &self,
        start: impl FnOnce() -> io::Result<process::Child>,
    ) -> io::Result<process::Child> {
        start()
    }
}
