//! Opens descriptors that are non-blocking and close-on-exec, in one call each.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use socket2::{Domain, SockAddr, Socket, Type};

use super::fd::check;

pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    Socket::new(domain, kind.nonblocking(), None)
}

pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    // Android's sandbox on x86 kills a process that calls `accept4`.
    if cfg!(all(target_os = "android", target_arch = "x86")) {
        let (socket, peer) = listener.accept_raw()?;
        socket.set_cloexec(true)?;
        socket.set_nonblocking(true)?;
        return Ok((socket, peer));
    }
    listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
}

pub(crate) fn socket_pair(kind: Type) -> io::Result<(Socket, Socket)> {
    Socket::pair(Domain::UNIX, kind.nonblocking(), None)
}

/// The reading end, then the writing end.
pub(crate) fn pipe() -> io::Result<[OwnedFd; 2]> {
    let mut ends: [RawFd; 2] = [-1; 2];
    // SAFETY: `ends` has room for the two descriptors, which are new and so ours alone.
    unsafe {
        check(libc::pipe2(
            ends.as_mut_ptr(),
            libc::O_NONBLOCK | libc::O_CLOEXEC,
        ))?;
        Ok(ends.map(|end| OwnedFd::from_raw_fd(end)))
    }
}
