//! Child processes: [`std::process`] with waits and pipes that do not block.
//!
//! Dropping a [`Child`] leaves its process running, unless [`Command::kill_on_drop`] is set.
//!
//! # Unix
//!
//! A dropped child leaves no zombie behind. The runtime that it was last used in reaps it, when
//! that runtime next looks at its I/O. If the runtime is gone, one thread does, for as long as any
//! such child lives.
//!
//! A child's end is heard through a pidfd where Linux gives one. Elsewhere gmp adds a handler for
//! `SIGCHLD`. It never reaps a process that it did not start.
//!
//! # Windows
//!
//! Pipes are read and written in blocking closures. So a write returns once its bytes are copied,
//! and its error comes with the next write or flush. A read or write that is under way holds up the
//! runtime's shutdown until the child answers it or ends.

mod child;
mod command;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;
mod pipes;

pub use child::Child;
pub use command::Command;
pub use pipes::{ChildStderr, ChildStdin, ChildStdout};
