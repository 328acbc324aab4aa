//! What the OS has reported of a descriptor.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// The operations that a descriptor is ready for.
///
/// Readiness is a hint: the operation may still answer `WouldBlock`.
///
/// Only Linux and Android report every state. On macOS and the BSDs a closed direction or an error
/// shows as plain `READABLE` or `WRITABLE`. So it does on Windows, but for a reset, which closes
/// both directions, and a failed connect, which is an `ERROR`. The operation itself always tells.
///
/// ```
/// use gmp::io::Ready;
///
/// let ready = Ready::READ_CLOSED | Ready::WRITABLE;
/// assert!(ready.is_readable()); // a read would return at once, with the end of the input
/// assert!(!(ready - Ready::WRITABLE).is_writable());
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ready(u8);

impl Ready {
    /// Ready for nothing.
    pub const EMPTY: Ready = Ready(0);

    /// There is something to read.
    pub const READABLE: Ready = Ready(1);

    /// There is room to write.
    pub const WRITABLE: Ready = Ready(1 << 1);

    /// No more input will arrive, though some may be left to read.
    pub const READ_CLOSED: Ready = Ready(1 << 2);

    /// No more output will be taken.
    pub const WRITE_CLOSED: Ready = Ready(1 << 3);

    /// There is urgent data, or another condition that the OS reports as `POLLPRI`.
    #[cfg(feature = "net")]
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub const PRIORITY: Ready = Ready::URGENT;

    /// The OS holds an error for the descriptor.
    pub const ERROR: Ready = Ready(1 << 5);

    /// Every state that this OS has.
    pub const ALL: Ready = if cfg!(any(target_os = "linux", target_os = "android")) {
        Ready(0b11_1111)
    } else {
        Ready(0b11_1111 & !Ready::URGENT.0)
    };

    /// `PRIORITY`, for the code that every OS shares.
    pub(crate) const URGENT: Ready = Ready(1 << 4);

    pub(crate) const CLOSED: Ready = Ready(Ready::READ_CLOSED.0 | Ready::WRITE_CLOSED.0);

    /// Tells whether the set holds nothing.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Tells whether a read would return at once, with data or with the end of the input.
    #[cfg(any(
        feature = "net",
        gmp_portable_poller,
        not(any(target_os = "linux", target_os = "android"))
    ))]
    #[inline]
    pub fn is_readable(self) -> bool {
        self.meets(Ready::READABLE | Ready::READ_CLOSED)
    }

    /// Tells whether a write would return at once, having found room or a closed output.
    #[cfg(any(
        feature = "net",
        gmp_portable_poller,
        not(any(target_os = "linux", target_os = "android"))
    ))]
    #[inline]
    pub fn is_writable(self) -> bool {
        self.meets(Ready::WRITABLE | Ready::WRITE_CLOSED)
    }

    /// Tells whether the set holds [`READ_CLOSED`](Self::READ_CLOSED).
    #[cfg(feature = "net")]
    #[inline]
    pub fn is_read_closed(self) -> bool {
        self.meets(Ready::READ_CLOSED)
    }

    /// Tells whether the set holds [`WRITE_CLOSED`](Self::WRITE_CLOSED).
    #[cfg(feature = "net")]
    #[inline]
    pub fn is_write_closed(self) -> bool {
        self.meets(Ready::WRITE_CLOSED)
    }

    /// Tells whether the set holds [`PRIORITY`](Self::PRIORITY).
    #[cfg(feature = "net")]
    #[cfg(any(target_os = "linux", target_os = "android"))]
    #[inline]
    pub fn is_priority(self) -> bool {
        self.meets(Ready::URGENT)
    }

    /// Tells whether the set holds [`ERROR`](Self::ERROR).
    #[cfg(feature = "net")]
    #[inline]
    pub fn is_error(self) -> bool {
        self.meets(Ready::ERROR)
    }

    /// Tells whether the two sets have a state in common.
    #[inline]
    pub(crate) fn meets(self, other: Ready) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub(super) fn only_if(self, condition: bool) -> Ready {
        if condition { self } else { Ready::EMPTY }
    }

    #[inline]
    pub(crate) fn bits(self) -> u8 {
        self.0
    }

    /// Ignores the bits that name no state.
    #[inline]
    pub(crate) fn from_bits(bits: u8) -> Ready {
        Ready(bits) & Ready::ALL
    }
}

impl BitOr for Ready {
    type Output = Ready;

    #[inline]
    fn bitor(self, other: Ready) -> Ready {
        Ready(self.0 | other.0)
    }
}

impl BitOrAssign for Ready {
    #[inline]
    fn bitor_assign(&mut self, other: Ready) {
        *self = *self | other;
    }
}

impl BitAnd for Ready {
    type Output = Ready;

    #[inline]
    fn bitand(self, other: Ready) -> Ready {
        Ready(self.0 & other.0)
    }
}

impl Sub for Ready {
    type Output = Ready;

    #[inline]
    fn sub(self, other: Ready) -> Ready {
        Ready(self.0 & !other.0)
    }
}

impl fmt::Debug for Ready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: &[&str] = &[
            "READABLE",
            "WRITABLE",
            "READ_CLOSED",
            "WRITE_CLOSED",
            "PRIORITY",
            "ERROR",
        ];
        write_flags(f, self.0, NAMES)
    }
}

/// Writes the names of the bits that are set, lowest first, as `A | B`.
pub(super) fn write_flags(f: &mut fmt::Formatter<'_>, bits: u8, names: &[&str]) -> fmt::Result {
    let set: Vec<&str> = (0..names.len())
        .filter(|bit| bits >> bit & 1 == 1)
        .map(|bit| names[bit])
        .collect();
    if set.is_empty() {
        f.write_str("EMPTY")
    } else {
        f.write_str(&set.join(" | "))
    }
}
