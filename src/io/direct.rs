//! Tells the caller of a read or a write whether a stream, through any wrappers, gives its buffer straight to the OS.
//!
//! Only then do larger transfers save anything. And only such a writer is known to take them: one
//! that makes a frame of each write may count on the 8 KiB that tokio's copies never exceed.

#![allow(dead_code, reason = "which half is in use depends on the features")]

use std::cell::Cell;

/// What a call has had the OS move.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moved {
    Nothing,
    /// The caller's buffer, and nothing else.
    Directly,
    OtherBytes,
}

/// No buffer has either address.
const OTHER: usize = 0;
const SEEN: usize = usize::MAX;

thread_local! {
    /// The address of the buffer that is being watched, until a transfer makes it a constant.
    static WATCHED: Cell<usize> = const { Cell::new(OTHER) };
}

/// Makes a `call` that is given the buffer at `start`.
#[inline]
pub(crate) fn watch<T>(start: *const u8, call: impl FnOnce() -> T) -> (T, Moved) {
    WATCHED.set(start.addr());
    let outcome = call();
    let moved = match WATCHED.replace(OTHER) {
        SEEN => Moved::Directly,
        OTHER => Moved::OtherBytes,
        _ => Moved::Nothing,
    };
    (outcome, moved)
}

/// For a stream that has moved the bytes at `start`, or will without waiting for a peer.
#[inline]
pub(crate) fn note(start: *const u8) {
    let is_watched = WATCHED.get() == start.addr();
    WATCHED.set(if is_watched { SEEN } else { OTHER });
}

/// For a transfer that is not of one buffer.
#[inline]
pub(crate) fn note_other() {
    WATCHED.set(OTHER);
}
