//! What a descriptor is on Windows: a socket.

use std::io;
use std::os::windows::io::{AsRawSocket, BorrowedSocket, RawSocket};

pub(crate) type RawDescriptor = RawSocket;

/// Something that the poller can watch.
pub(crate) trait Pollable {
    fn descriptor(&self) -> RawDescriptor;
}

impl<T: AsRawSocket> Pollable for T {
    fn descriptor(&self) -> RawDescriptor {
        self.as_raw_socket()
    }
}

/// Refuses `INVALID_SOCKET`, which `BorrowedSocket` cannot hold.
pub(super) fn validate(descriptor: RawDescriptor) -> io::Result<()> {
    if descriptor == RawSocket::MAX {
        Err(io::ErrorKind::InvalidInput.into())
    } else {
        Ok(())
    }
}

/// # Safety
///
/// The descriptor has passed [`validate`], and stays open while the result is in use.
pub(super) unsafe fn borrow<'a>(descriptor: RawDescriptor) -> BorrowedSocket<'a> {
    // SAFETY: the caller's promise.
    unsafe { BorrowedSocket::borrow_raw(descriptor) }
}

/// A completion port cannot be looked at without taking from it.
pub(super) fn has_events(_poller: &polling::Poller) -> bool {
    true
}
