//! The system calls behind a child process and its pipes, on Unix.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

/// A descriptor that becomes readable when the process `pid` ends.
///
/// Old kernels, sandboxes and a full descriptor table refuse. So does Android, by killing the
/// caller, which is why it is not asked.
#[cfg(target_os = "linux")]
pub(crate) fn open_pidfd(pid: u32) -> Option<OwnedFd> {
    use std::os::fd::{FromRawFd, RawFd};

    // SAFETY: the call takes two numbers and touches no memory.
    let fd: RawFd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) } as RawFd;
    // SAFETY: the descriptor is new, so nobody else owns it. It is close-on-exec.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd) })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn open_pidfd(_pid: u32) -> Option<OwnedFd> {
    None
}

pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>, on: bool) -> io::Result<()> {
    let mut on: libc::c_int = on.into();
    // SAFETY: `FIONBIO` reads one `int`.
    match unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONBIO, &mut on) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Initialises as many bytes of `buffer` as it returns.
pub(crate) fn read(fd: BorrowedFd<'_>, buffer: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    // macOS refuses more.
    let most: usize = buffer.len().min(libc::c_int::MAX as usize - 1);
    // SAFETY: `buffer` is writable for `most` bytes.
    let count: isize = unsafe { libc::read(fd.as_raw_fd(), buffer.as_mut_ptr().cast(), most) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}
