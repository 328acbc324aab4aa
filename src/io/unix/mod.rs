//! Waiting on any Unix descriptor that the OS can poll.

mod async_fd;
mod errors;

pub use async_fd::{AsyncFd, AsyncFdReadyGuard, AsyncFdReadyMutGuard};
#[allow(deprecated)]
pub use errors::{AsyncFdRegisterError, AsyncFdTryNewError, TryIoError};
