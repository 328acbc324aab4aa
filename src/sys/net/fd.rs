//! Calls on a bare Unix descriptor.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

pub(super) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// The access mode and the status flags.
pub(crate) fn flags(fd: BorrowedFd<'_>) -> io::Result<c_int> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GETFL) })
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>, nonblocking: bool) -> io::Result<()> {
    let old: c_int = flags(fd)?;
    let new: c_int = if nonblocking {
        old | libc::O_NONBLOCK
    } else {
        old & !libc::O_NONBLOCK
    };
    if new != old {
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, new) })?;
    }
    Ok(())
}

/// Initialises the start of `room`, and returns how much of it.
pub(crate) fn read(fd: BorrowedFd<'_>, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    // Apple's systems refuse a length that does not fit an `int`.
    let length: usize = room.len().min(c_int::MAX as usize - 1);
    // SAFETY: `room` is valid for writes of `length` bytes.
    let count: isize = unsafe { libc::read(fd.as_raw_fd(), room.as_mut_ptr().cast(), length) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn set_mode(fd: BorrowedFd<'_>, mode: libc::mode_t) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::fchmod(fd.as_raw_fd(), mode) }).map(drop)
}
