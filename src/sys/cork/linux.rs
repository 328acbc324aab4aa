//! `TCP_CORK`, under which the kernel takes a socket's bytes and sends only full segments.
//!
//! `MSG_MORE` would need fewer calls. But a segment that is pushed after it has no PSH flag, which
//! some receivers wait for, and with the kernel's TLS it leaves a record open that no push ends.

use std::ffi::c_int;
use std::ptr;

pub(crate) const IS_SUPPORTED: bool = true;

/// The first byte of a `tcp_info` is the state.
const ESTABLISHED: c_int = c_int::from_ne_bytes([1, 0, 0, 0]);

/// Reads the first `length` bytes of an option.
fn get(socket: c_int, option: c_int, mut length: libc::socklen_t) -> Option<c_int> {
    assert!(length as usize <= size_of::<c_int>());
    let mut value: c_int = 0;
    let place = (&raw mut value).cast();
    // SAFETY: `place` is valid for `length` bytes.
    let status = unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, option, place, &mut length) };
    (status == 0).then_some(value)
}

/// False if the program has corked the socket itself, or if either side has closed: a write to a
/// peer that has gone has to fail as soon as it would otherwise.
pub(crate) fn suits(socket: c_int) -> bool {
    get(socket, libc::TCP_CORK, 4) == Some(0) && get(socket, libc::TCP_INFO, 1) == Some(ESTABLISHED)
}

/// Returns whether that has worked. To clear it sends what was held, and leaves `TCP_NODELAY` alone.
pub(crate) fn set(socket: c_int, is_corked: bool) -> bool {
    let value = c_int::from(is_corked);
    let place = ptr::from_ref(&value).cast();
    // SAFETY: `place` is valid for the 4 bytes of an `int`.
    unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_CORK, place, 4) == 0 }
}
