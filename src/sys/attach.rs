//! The pipes by which `cargo gmp` reaches a running process. Linux only.
//!
//! They have no path but their links in `/proc/PID/fd`. So the kernel alone decides who may open
//! them, and nobody else can send the process so much as a byte. A socket would take connections
//! from anybody, and a peer's user id proves too little: a root may have no capabilities, and in a
//! user namespace all outside users have one id.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

/// Linux has had this flag since 6.3, and may be set to insist on it.
const MFD_NOEXEC_SEAL: libc::c_uint = 8;

/// The end to read and the end to write, neither of which blocks.
pub(crate) fn pipe() -> io::Result<[File; 2]> {
    let mut ends = [0; 2];
    // SAFETY: the pointer is valid for two descriptors, and nothing else owns the new ones.
    unsafe {
        match libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) {
            0 => Ok(ends.map(|end| File::from_raw_fd(end))),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// An empty memfd whose name tells a client which descriptors those pipes are:
/// `gmp-attach/PID/KEY`, and then `DESCRIPTOR:INODE` for each. The id tells it from a parent's.
pub(crate) fn label(key: &str, pipes: &[&File]) -> io::Result<OwnedFd> {
    let mut name = format!("gmp-attach/{}/{key}", std::process::id());
    for pipe in pipes {
        name += &format!(" {}:{}", pipe.as_raw_fd(), pipe.metadata()?.ino());
    }
    let name = CString::new(name)?;
    // SAFETY: the name ends in a zero byte, and nothing else owns a new descriptor.
    let create = |flags: libc::c_uint| unsafe {
        match libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as RawFd)),
        }
    };
    create(libc::MFD_CLOEXEC | MFD_NOEXEC_SEAL).or_else(|_| create(libc::MFD_CLOEXEC))
}

/// Waits until `input` can be read or has no writer, or `output` has no reader. False after `limit`.
pub(crate) fn wait(input: &File, output: &File, limit: Duration) -> bool {
    super::output::poll([(input, libc::POLLIN), (output, 0)], limit)
}
