//! The programs, compiled against the registry's tokio.

use tokio as api;

#[allow(clippy::duplicate_mod)]
#[path = "programs/mod.rs"]
mod programs;

pub use programs::run;
