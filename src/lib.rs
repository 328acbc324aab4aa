//! Go's G/M/P scheduler as an executor for std futures, behind tokio's API.

#![deny(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The lowest layer: the poll budget, the OS, and the atomics that loom can stand in for.

mod coop;

mod primitive;

mod sys;

// Event sources. They know wakers and clocks, and nothing of the scheduler.

#[cfg(feature = "rt")]
mod netpoll;

#[cfg(feature = "rt")]
mod timers;

// The scheduler.

// The API.

mod blocking_wait;

pub mod io;

// Thin faces over the API.

// Macros.
