//! Timers: a runtime's [`Clock`], and a [`Wheel`] of [`Timer`]s for each P.
//!
//! Times are `u64` nanoseconds on the clock, counted from its origin. Two of them belong to each
//! timer. Its *deadline* is what the user asked for. It is *due* at the deadline plus a slack,
//! which lets neighbours fire in one batch; see [`slack`].
//!
//! | File | Job |
//! |---|---|
//! | `clock` | Tells the time, which tests can pause. |
//! | `entry` | The part of a timer that its owner and its wheel share, and lists of those. |
//! | `levels` | Sorts entries by due time, in constant time for each. |
//! | `wheel` | Locks the levels, publishes the earliest due time, and fires. |
//! | `wheel_ref` | Keeps a timer's wheel alive, mostly without counting. |
//! | `timer` | The owner's side: poll, reset and cancel. |

// Without `time` nothing arms a timer, and without `test-util` nothing pauses a clock.
#![cfg_attr(not(feature = "test-util"), allow(dead_code, unused_imports))]

mod clock;
mod entry;
mod levels;
mod slack;
mod timer;
mod wheel;
mod wheel_ref;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use clock::{Clock, ClockError, saturating_nanos};
pub(crate) use timer::Timer;
pub(crate) use wheel::{ShutDown, Watcher, Wheel};
pub(crate) use wheel_ref::WheelRef;

/// A time that no clock reaches. Deadlines more than 584 years from the origin saturate to it.
pub(crate) const NEVER: u64 = u64::MAX;
