//! The Unix socket by which `cargo gmp` reaches a running process, and who may use it. Linux only.
//!
//! Its name is abstract, so it leaves no file behind, and anybody can connect to it. A client has
//! to pass two checks:
//!
//! - It knows a secret, which stands in the name of an empty memfd. Only whoever the kernel lets
//!   read the links in `/proc/PID/fd` can learn that. A user id alone proves too little: a root may
//!   have no capabilities, and in a user namespace all outside users have one id.
//! - It is root, or the process's own user. The secret alone would let in a forked child that has
//!   given up its rights.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::{io, mem, process};

/// Linux has had this flag since 6.3, and may be set to insist on it.
const MFD_NOEXEC_SEAL: libc::c_uint = 8;

pub(crate) struct AttachSocket {
    /// It comes first, so that it is closed before another user could take the socket's name.
    _memfd: OwnedFd,
    pub(crate) listener: Arc<UnixListener>,
    secret: String,
}

impl AttachSocket {
    /// The socket's name is `gmp-attach/PID/RANDOM`, since processes in different containers can
    /// have one id. The memfd's is that, a space, and the secret.
    pub(crate) fn open() -> io::Result<AttachSocket> {
        let [random, secret] = random()?;
        let name = format!("gmp-attach/{}/{:016x}", process::id(), random as u64);
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let secret = format!("{secret:032x}");
        let label = CString::new(format!("{name} {secret}"))?;
        Ok(AttachSocket {
            _memfd: memfd(&label, MFD_NOEXEC_SEAL).or_else(|_| memfd(&label, 0))?,
            listener: Arc::new(listener),
            secret,
        })
    }

    /// It takes the same time however much of a guess is right.
    pub(crate) fn is_secret(&self, guess: &str) -> bool {
        let differences = self.secret.bytes().zip(guess.bytes()).map(|(a, b)| a ^ b);
        guess.len() == self.secret.len() && differences.fold(0, |all, one| all | one) == 0
    }
}

fn random() -> io::Result<[u128; 2]> {
    let mut numbers = [0; 2];
    let (place, size) = (numbers.as_mut_ptr(), size_of_val(&numbers));
    // SAFETY: the pointer is valid for that size, and any bits are a number.
    let filled = unsafe { libc::syscall(libc::SYS_getrandom, place, size, libc::GRND_NONBLOCK) };
    match filled as usize == size {
        true => Ok(numbers),
        false => Err(io::Error::last_os_error()),
    }
}

fn memfd(name: &CString, flags: libc::c_uint) -> io::Result<OwnedFd> {
    // SAFETY: the name ends in a zero byte, and nothing else owns a new descriptor.
    unsafe {
        match libc::syscall(
            libc::SYS_memfd_create,
            name.as_ptr(),
            flags | libc::MFD_CLOEXEC,
        ) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as RawFd)),
        }
    }
}

/// Is the peer root, or this process's own user?
///
/// A process that has changed its user, or made itself not dumpable, hides its memory from its own
/// user. So it does here too.
pub(crate) fn is_own_user_or_root(peer: &UnixStream) -> bool {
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
    socket2::SockRef::from(peer).send_with_flags(bytes, libc::MSG_NOSIGNAL)
}
