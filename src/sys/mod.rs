//! What gmp asks of the OS, behind interfaces that are the same on each.

#[cfg(feature = "rt")]
#[cfg_attr(not(feature = "net"), allow(dead_code))]
mod interest;
#[cfg(feature = "rt")]
#[cfg_attr(not(feature = "net"), allow(dead_code))]
pub(crate) mod poller;
#[cfg(feature = "rt")]
#[cfg_attr(not(feature = "net"), allow(dead_code))]
mod ready;
#[cfg(feature = "rt")]
pub use {interest::Interest, ready::Ready};
