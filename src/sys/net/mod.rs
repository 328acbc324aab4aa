//! The system calls of `gmp::net` that differ between systems, or that no crate wraps.

#[cfg(unix)]
pub(crate) mod fd;
#[cfg(windows)]
pub(crate) mod named_pipe;
#[cfg(unix)]
pub(crate) mod peer;

#[cfg_attr(
    any(target_os = "linux", target_os = "android", target_os = "freebsd"),
    path = "open_with_flags.rs"
)]
#[cfg_attr(
    not(any(target_os = "linux", target_os = "android", target_os = "freebsd")),
    path = "open_then_set.rs"
)]
mod open;

pub(crate) use open::*;

/// Makes a send to a peer that has gone an error, not a `SIGPIPE`.
#[cfg(all(unix, not(target_vendor = "apple")))]
pub(crate) const SEND_FLAGS: std::ffi::c_int = libc::MSG_NOSIGNAL;

/// Windows has no `SIGPIPE`, and on Apple's systems `socket2` turns it off for each socket.
#[cfg(not(all(unix, not(target_vendor = "apple"))))]
pub(crate) const SEND_FLAGS: std::ffi::c_int = 0;

/// `IOV_MAX`. A vectored call with more slices would fail, rather than be short.
pub(crate) const MOST_SLICES: usize = 1024;

/// Tells whether a non-blocking `connect` has only not finished yet.
///
/// On Unix, `EAGAIN` means that it has not started, because the listener's queue is full.
pub(crate) fn is_in_progress(error: &std::io::Error) -> bool {
    #[cfg(unix)]
    return matches!(error.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR));
    #[cfg(not(unix))]
    return error.kind() == std::io::ErrorKind::WouldBlock;
}
