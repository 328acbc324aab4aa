//! The errors of timers.

use std::{error, fmt, io};

/// A [`timeout`](super::timeout()) ran out before its future was done.
///
/// It converts to an [`io::Error`] of the kind [`TimedOut`](io::ErrorKind::TimedOut).
#[derive(Debug, PartialEq, Eq)]
pub struct Elapsed(pub(super) ());

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("deadline has elapsed")
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> io::Error {
        io::Error::from(io::ErrorKind::TimedOut)
    }
}

/// A failure of a timer facility.
///
/// No function of gmp returns one. It serves crates that build timers of their own, such as
/// `tokio-util`.
#[derive(Clone, Copy, Debug)]
pub struct Error(Cause);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Shutdown,
    AtCapacity,
    Invalid,
}

impl Error {
    /// Says that the timers have shut down, for good.
    pub fn shutdown() -> Error {
        Error(Cause::Shutdown)
    }

    /// Says that there is no room for another timer at present.
    pub fn at_capacity() -> Error {
        Error(Cause::AtCapacity)
    }

    /// Says that a timer was too long.
    pub fn invalid() -> Error {
        Error(Cause::Invalid)
    }

    /// Whether this came from [`Error::shutdown`].
    pub fn is_shutdown(&self) -> bool {
        self.0 == Cause::Shutdown
    }

    /// Whether this came from [`Error::at_capacity`].
    pub fn is_at_capacity(&self) -> bool {
        self.0 == Cause::AtCapacity
    }

    /// Whether this came from [`Error::invalid`].
    pub fn is_invalid(&self) -> bool {
        self.0 == Cause::Invalid
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Cause::Shutdown => "the timer is shutdown",
            Cause::AtCapacity => "timer is at capacity",
            Cause::Invalid => "timer duration exceeds maximum duration",
        })
    }
}

impl error::Error for Error {}
