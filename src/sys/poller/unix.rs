//! What a descriptor is on Unix.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

pub(crate) type RawDescriptor = RawFd;

/// Something that the poller can watch.
pub(crate) trait Pollable {
    fn descriptor(&self) -> RawDescriptor;
}

impl<T: AsRawFd> Pollable for T {
    fn descriptor(&self) -> RawDescriptor {
        self.as_raw_fd()
    }
}

/// Refuses what no system call would take, and `BorrowedFd` cannot hold.
pub(super) fn validate(descriptor: RawDescriptor) -> io::Result<()> {
    if descriptor < 0 {
        Err(io::Error::from_raw_os_error(libc::EBADF))
    } else {
        Ok(())
    }
}

/// # Safety
///
/// The descriptor has passed [`validate`], and stays open while the result is in use.
pub(super) unsafe fn borrow<'a>(descriptor: RawDescriptor) -> BorrowedFd<'a> {
    // SAFETY: the caller's promise.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

/// Tells whether `wait` would find an event, and takes none. When in doubt, it says yes.
pub(super) fn has_events(poller: &polling::Poller) -> bool {
    let Some(fd) = queue_of(poller) else {
        return true;
    };
    let mut query: libc::pollfd = libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: `query` is one valid `pollfd`.
    unsafe { libc::poll(&mut query, 1, 0) != 0 }
}

/// The descriptor of the kernel's queue, where it is one that can itself be polled.
#[allow(unreachable_code)]
pub(super) fn queue_of(_poller: &polling::Poller) -> Option<RawFd> {
    #[cfg(any(
        target_os = "linux",
        target_os = "android",
        target_vendor = "apple",
        target_os = "freebsd",
        target_os = "netbsd",
        target_os = "openbsd",
        target_os = "dragonfly",
    ))]
    return Some(_poller.as_raw_fd());
    None
}
