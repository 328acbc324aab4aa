//! Keeps two writers out of one file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Takes an advisory lock. False only if somebody else has it.
pub(crate) fn claim(file: &File) -> bool {
    // SAFETY: `flock` touches no memory, and the descriptor is open.
    let status: libc::c_int =
        unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    status == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
}

/// Closing the file is not enough while a forked child has a copy of it.
pub(crate) fn unclaim(file: &File) {
    // SAFETY: as in `claim`.
    unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_UN) };
}
