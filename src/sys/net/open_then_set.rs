//! Opens descriptors that are non-blocking and close-on-exec, where that takes further calls.

use std::io;

use socket2::{Domain, SockAddr, Socket, Type};

fn nonblocking(socket: Socket) -> io::Result<Socket> {
    socket.set_nonblocking(true).map(|()| socket)
}

pub(crate) fn socket(domain: Domain, kind: Type) -> io::Result<Socket> {
    nonblocking(Socket::new(domain, kind, None)?)
}

pub(crate) fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    let (socket, peer): (Socket, SockAddr) = listener.accept()?;
    Ok((nonblocking(socket)?, peer))
}

#[cfg(unix)]
pub(crate) fn socket_pair(kind: Type) -> io::Result<(Socket, Socket)> {
    let (first, second): (Socket, Socket) = Socket::pair(Domain::UNIX, kind, None)?;
    Ok((nonblocking(first)?, nonblocking(second)?))
}

/// The reading end, then the writing end.
#[cfg(unix)]
pub(crate) fn pipe() -> io::Result<[std::os::fd::OwnedFd; 2]> {
    use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};

    use super::fd::{check, set_nonblocking};

    let mut raw: [RawFd; 2] = [-1; 2];
    // SAFETY: `raw` has room for the two descriptors, which are new and so ours alone.
    let ends: [OwnedFd; 2] = unsafe {
        check(libc::pipe(raw.as_mut_ptr()))?;
        raw.map(|end| OwnedFd::from_raw_fd(end))
    };
    for end in &ends {
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::fcntl(end.as_raw_fd(), libc::F_SETFD, libc::FD_CLOEXEC) })?;
        set_nonblocking(end.as_fd(), true)?;
    }
    Ok(ends)
}
