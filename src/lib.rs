//! Go's G/M/P scheduler as an executor for std futures, behind tokio's API.

#![deny(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The lowest layer: the poll budget, the OS, and the atomics that loom can stand in for.

mod coop;

#[cfg(any(feature = "rt", feature = "sync"))]
mod first_panic;

mod primitive;

#[cfg(any(feature = "rt", feature = "sync"))]
mod spin_lock;

mod sys;

// Event sources. They know wakers and clocks, and nothing of the scheduler.

#[cfg(feature = "rt")]
mod netpoll;

#[cfg(all(unix, any(feature = "process", feature = "signal")))]
mod signal_relay;

#[cfg(feature = "rt")]
mod timers;

#[cfg(feature = "rt")]
mod trace;

// The scheduler.

#[cfg(feature = "rt")]
mod sched;

// The API.

#[cfg(feature = "sync")]
mod blocking_wait;

#[cfg(feature = "sync")]
pub mod sync;

pub mod io;

#[cfg(feature = "rt")]
pub mod runtime;
#[cfg(feature = "rt-multi-thread")]
pub use runtime::default::block_on;

#[cfg(feature = "rt")]
pub mod task;
#[cfg(feature = "rt")]
pub use task::spawn;

#[cfg(feature = "time")]
pub mod time;

// Thin faces over the API.

#[cfg(feature = "fs")]
pub mod fs;

#[cfg(all(any(unix, windows), feature = "process"))]
pub mod process;

#[cfg(all(any(unix, windows), feature = "signal"))]
pub mod signal;

#[cfg(feature = "net")]
pub mod net;

// Macros.

#[doc(hidden)]
pub mod macros;

// The attributes expand to `::gmp`, in the crate's own tests too.
#[cfg(test)]
extern crate self as gmp;

#[cfg(feature = "macros")]
#[doc = include_str!("macros/main.md")]
pub use gmp_macros::main;

#[cfg(feature = "macros")]
#[doc = include_str!("macros/test.md")]
pub use gmp_macros::test;
