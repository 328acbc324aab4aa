//! One task: its spawn, its join, its abort and its panics.

mod abort;
pub mod allocations;
mod bursts;
mod local_set;
mod panics;
mod spawn;
