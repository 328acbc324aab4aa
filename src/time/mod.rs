//! Sleeps, timeouts and intervals.
//!
//! | To | Use |
//! |---|---|
//! | Wait for a while, or until some time | [`sleep`], [`sleep_until`] |
//! | Give up on a future that takes too long | [`timeout`], [`timeout_at`] |
//! | Do something at a steady rate | [`interval`], [`interval_at`] |
//! | Skip the waiting in a test | `pause`, `advance`, `resume`, with the `test-util` feature |
//!
//! A timer belongs to the runtime in which it was made, which must have timers enabled.
//!
//! # Precision
//!
//! A timer is never early. So that neighbours can fire together, it may be late by a sixteenth of
//! its length, or by 0.53 ms if that is less, plus what the OS takes to wake a thread. While four or
//! more come due each millisecond, those of 1 ms and more are rounded up to the next, as on tokio.
//!
//! A runtime's clock ends 584 years after the runtime was built. Later deadlines never come.

pub mod error;
mod instant;
mod interval;
#[cfg(feature = "test-util")]
mod pause;
mod sleep;
mod timeout;

#[doc(no_inline)]
pub use std::time::Duration;

pub use instant::Instant;
pub use interval::{Interval, MissedTickBehavior, interval, interval_at};
#[cfg(feature = "test-util")]
pub use pause::{advance, pause, resume};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Timeout, timeout, timeout_at};
