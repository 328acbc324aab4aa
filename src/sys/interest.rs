//! What a task can wait for on a descriptor.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use super::Ready;
use super::ready::write_flags;

/// The kinds of readiness to wait for. It is never empty.
///
/// ```
/// use gmp::io::Interest;
///
/// let both = Interest::READABLE | Interest::WRITABLE;
/// assert_eq!(both.remove(Interest::READABLE), Some(Interest::WRITABLE));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Interest(u8);

/// [`Interest::PRIORITY`], for the code that every OS shares.
const URGENT: Interest = Interest(1 << 3);

impl Interest {
    /// Something to read, or the end of the input.
    pub const READABLE: Interest = Interest(1);

    /// Room to write, or an output that has been closed.
    pub const WRITABLE: Interest = Interest(1 << 1);

    /// An error that the OS holds for the descriptor.
    pub const ERROR: Interest = Interest(1 << 2);

    /// Urgent data, or another condition that the OS reports as `POLLPRI`.
    #[cfg(feature = "net")]
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub const PRIORITY: Interest = URGENT;

    /// Tells whether the set holds [`READABLE`](Self::READABLE).
    pub const fn is_readable(self) -> bool {
        self.holds(Self::READABLE)
    }

    /// Tells whether the set holds [`WRITABLE`](Self::WRITABLE).
    pub const fn is_writable(self) -> bool {
        self.holds(Self::WRITABLE)
    }

    /// Tells whether the set holds [`ERROR`](Self::ERROR).
    pub const fn is_error(self) -> bool {
        self.holds(Self::ERROR)
    }

    /// Tells whether the set holds [`PRIORITY`](Self::PRIORITY).
    #[cfg(feature = "net")]
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub const fn is_priority(self) -> bool {
        self.is_urgent()
    }

    /// The union of two sets: `|`, for a `const` context.
    #[must_use = "the set is returned, not changed in place"]
    pub const fn add(self, other: Interest) -> Interest {
        Interest(self.0 | other.0)
    }

    /// The set without `other`, or `None` if that leaves nothing.
    #[cfg(feature = "net")]
    #[must_use = "the set is returned, not changed in place"]
    pub fn remove(self, other: Interest) -> Option<Interest> {
        let left: u8 = self.0 & !other.0;
        (left != 0).then_some(Interest(left))
    }

    pub(super) const fn is_urgent(self) -> bool {
        self.holds(URGENT)
    }

    const fn holds(self, other: Interest) -> bool {
        self.0 & other.0 != 0
    }

    /// The states, any one of which ends a wait for this interest.
    #[inline]
    pub(crate) fn satisfied_by(self) -> Ready {
        (Ready::READABLE | Ready::READ_CLOSED).only_if(self.is_readable())
            | (Ready::WRITABLE | Ready::WRITE_CLOSED).only_if(self.is_writable())
            | (Ready::URGENT | Ready::READ_CLOSED).only_if(self.is_urgent())
            | Ready::ERROR.only_if(self.is_error())
    }
}

impl BitOr for Interest {
    type Output = Interest;

    #[inline]
    fn bitor(self, other: Interest) -> Interest {
        self.add(other)
    }
}

impl BitOrAssign for Interest {
    #[inline]
    fn bitor_assign(&mut self, other: Interest) {
        *self = self.add(other);
    }
}

impl fmt::Debug for Interest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_flags(f, self.0, &["READABLE", "WRITABLE", "ERROR", "PRIORITY"])
    }
}
