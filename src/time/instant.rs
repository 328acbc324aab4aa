//! A point in time, on a clock that tests can pause.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{Duration, Instant as StdInstant};

/// Stands in for a length that `Instant` cannot hold. No program waits this long, every OS can
/// represent it, and a paused clock can skip it many times before it ends.
const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// A [`std::time::Instant`] whose `now` follows the runtime's clock when a test pauses that.
///
/// ```
/// use gmp::time::{Duration, Instant};
///
/// let start = Instant::now();
/// let deadline = start + Duration::from_secs(3);
/// assert_eq!(deadline - start, Duration::from_secs(3));
/// assert_eq!(start - deadline, Duration::ZERO);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(StdInstant);

impl Instant {
    /// Reads the current runtime's clock, or the OS's outside a runtime.
    #[inline]
    pub fn now() -> Instant {
        crate::explore::point();
        let without_runtime = || crate::explore::now().unwrap_or_else(StdInstant::now);
        // Where there is no clock, std's panic is better than a time that stands still.
        if cfg!(feature = "test-util") && crate::sys::HAS_CLOCK {
            Instant(crate::runtime::with_clock(|clock| {
                clock.map_or_else(without_runtime, |clock| clock.now())
            }))
        } else {
            Instant(without_runtime())
        }
    }

    /// Wraps an instant of std's.
    #[inline]
    pub fn from_std(std: StdInstant) -> Instant {
        Instant(std)
    }

    /// The same instant as std's type.
    #[inline]
    pub fn into_std(self) -> StdInstant {
        self.0
    }

    /// How long ago this was, or zero if it is still to come.
    pub fn elapsed(&self) -> Duration {
        Instant::now() - *self
    }

    /// How long after `earlier` this is, or zero if it is before.
    pub fn duration_since(&self, earlier: Instant) -> Duration {
        *self - earlier
    }

    /// The same as [`duration_since`](Self::duration_since).
    pub fn saturating_duration_since(&self, earlier: Instant) -> Duration {
        *self - earlier
    }

    /// How long after `earlier` this is, or `None` if it is before.
    pub fn checked_duration_since(&self, earlier: Instant) -> Option<Duration> {
        self.0.checked_duration_since(earlier.0)
    }

    /// Adds, or gives `None` where `+` would overflow and panic.
    #[inline]
    pub fn checked_add(&self, duration: Duration) -> Option<Instant> {
        self.0.checked_add(duration).map(Instant)
    }

    /// Subtracts, or gives `None` where `-` would overflow and panic.
    pub fn checked_sub(&self, duration: Duration) -> Option<Instant> {
        self.0.checked_sub(duration).map(Instant)
    }

    /// The deadline that lies `length` after this instant. It cannot overflow.
    #[inline]
    pub(super) fn deadline_after(self, length: Duration) -> Instant {
        self.checked_add(length)
            .or_else(|| self.checked_add(THIRTY_YEARS))
            .unwrap_or(self)
    }
}

impl From<StdInstant> for Instant {
    fn from(instant: StdInstant) -> Instant {
        Instant(instant)
    }
}

impl From<Instant> for StdInstant {
    fn from(instant: Instant) -> StdInstant {
        instant.0
    }
}

impl Add<Duration> for Instant {
    type Output = Instant;

    #[inline]
    fn add(self, duration: Duration) -> Instant {
        Instant(self.0 + duration)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Instant;

    fn sub(self, duration: Duration) -> Instant {
        Instant(self.0 - duration)
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Instant) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
