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

mod clock;
mod entry;
mod levels;
mod slack;
#[cfg(feature = "time")]
mod timer;
mod wheel;
#[cfg(feature = "time")]
mod wheel_ref;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;

#[cfg(feature = "test-util")]
pub(crate) use clock::ClockError;
pub(crate) use clock::{Clock, saturating_nanos};
#[cfg(feature = "time")]
pub(crate) use timer::Timer;
#[cfg(feature = "time")]
pub(crate) use wheel::ShutDown;
pub(crate) use wheel::{Watcher, Wheel};
#[cfg(feature = "time")]
pub(crate) use wheel_ref::WheelRef;

/// A time that no clock reaches. Deadlines more than 584 years from the origin saturate to it.
pub(crate) const NEVER: u64 = u64::MAX;
