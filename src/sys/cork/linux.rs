//! `TCP_CORK`, under which the kernel takes a socket's bytes and sends only full segments.
//!
//! `MSG_MORE` would need fewer calls. But a segment that is pushed after it has no PSH flag, which
//! some receivers wait for, and with the kernel's TLS it leaves a record open that no push ends.

use std::ffi::c_int;
use std::ptr;

pub(crate) const IS_SUPPORTED: bool = true;

/// Is an option off? `SO_LINGER` has its switch in the first `int` too.
fn is_off(socket: c_int, level: c_int, option: c_int) -> bool {
    let (mut value, mut length): (c_int, libc::socklen_t) = (0, 4);
    let place = (&raw mut value).cast();
    // SAFETY: `place` is valid for `length` bytes.
    let status = unsafe { libc::getsockopt(socket, level, option, place, &mut length) };
    status == 0 && value == 0
}

/// No input is unread, and the peer has not closed.
fn is_quiet(socket: c_int) -> bool {
    let mut question = libc::pollfd {
        fd: socket,
        events: libc::POLLIN | libc::POLLPRI | libc::POLLRDHUP,
        revents: 0,
    };
    // SAFETY: the call is given one `pollfd`.
    unsafe { libc::poll(&mut question, 1, 0) == 0 }
}

/// False if the program has corked the socket itself, or if the peer has closed, since a write then
/// has to fail as soon as it would otherwise.
///
/// Also false with unread input or `SO_LINGER`: if the process died, the kernel would reset the
/// connection and drop what is held. Without those it sends that first.
pub(crate) fn suits(socket: c_int) -> bool {
    is_quiet(socket)
        && is_off(socket, libc::SOL_SOCKET, libc::SO_LINGER)
        && is_off(socket, libc::IPPROTO_TCP, libc::TCP_CORK)
}

/// Returns whether that has worked. To clear it sends what was held, and leaves `TCP_NODELAY` alone.
pub(crate) fn set(socket: c_int, is_corked: bool) -> bool {
    let value = c_int::from(is_corked);
    let place = ptr::from_ref(&value).cast();
    // SAFETY: `place` is valid for the 4 bytes of an `int`.
    unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_CORK, place, 4) == 0 }
}
