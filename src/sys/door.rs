//! The Unix socket by which `cargo gmp` reaches a running process, and who may use it. Linux only.
//!
//! Its name is abstract, so it leaves no file behind. Anybody can connect to such a name, which is
//! why each peer's user is checked.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::{io, mem, process};

/// The name is `gmp-attach/PID/RANDOM`: processes in different containers can have one id.
pub(crate) fn open() -> io::Result<UnixListener> {
    // std's keys come from the OS, so another user cannot take the name first.
    let random = RandomState::new().hash_one(());
    let name = format!("gmp-attach/{}/{random:016x}", process::id());
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Is the peer root, or this process's own user?
///
/// A process that has changed its user, or made itself not dumpable, hides its memory from its own
/// user. So it does here too.
pub(crate) fn is_trusted(peer: &UnixStream) -> bool {
    // SAFETY: a `ucred` is plain integers, and the pointers are valid for the sizes that are given.
    // The other two calls take no pointer.
    unsafe {
        let mut who: libc::ucred = mem::zeroed();
        let mut size = size_of_val(&who) as libc::socklen_t;
        let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
        let place = (&raw mut who).cast();
        let is_open = || libc::prctl(libc::PR_GET_DUMPABLE, 0, 0, 0, 0) == 1;
        libc::getsockopt(peer.as_raw_fd(), level, option, place, &mut size) == 0
            && (who.uid == 0 || (who.uid == libc::geteuid() && is_open()))
    }
}

/// Like `write`, but a peer that has gone raises no `SIGPIPE`, which a program may have left deadly.
pub(crate) fn send(peer: &UnixStream, bytes: &[u8]) -> io::Result<usize> {
    let (start, length) = (bytes.as_ptr().cast(), bytes.len());
    // SAFETY: the pointer is valid for that length.
    let sent = unsafe { libc::send(peer.as_raw_fd(), start, length, libc::MSG_NOSIGNAL) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}
