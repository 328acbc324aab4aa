//! The clock of a system that has one.

use std::time::Instant;

#[cfg(feature = "time")]
pub(crate) const HAS_CLOCK: bool = true;

#[inline]
pub(crate) fn now() -> Instant {
    Instant::now()
}
