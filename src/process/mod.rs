//! Child processes, on Unix: [`std::process`] with waits and pipes that do not block.
//!
//! Dropping a [`Child`] leaves its process running, unless [`Command::kill_on_drop`] is set.
//! Either way no zombie stays behind. The runtime that the child was last used in reaps it, when
//! that runtime next looks at its I/O. If the runtime is gone, one thread does, for as long as any
//! such child lives.
//!
//! A child's end is heard through a pidfd where Linux gives one. Elsewhere gmp adds a handler for
//! `SIGCHLD`. It never reaps a process that it did not start.

mod child;
mod command;
mod exit;
mod orphans;
mod pipes;

pub use child::Child;
pub use command::Command;
pub use pipes::{ChildStderr, ChildStdin, ChildStdout};
