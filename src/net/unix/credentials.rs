//! Who a peer is, and who may connect.

// The names are C's.
#![allow(non_camel_case_types)]

/// A user's id.
pub type uid_t = u32;

/// A group's id.
pub type gid_t = u32;

/// A process's id.
pub type pid_t = i32;

/// A file's permission bits.
pub type mode_t = libc::mode_t;

/// Who a process was when it connected, from [`peer_cred`](crate::net::UnixStream::peer_cred).
///
/// ```
/// # gmp::block_on(async {
/// let (ours, theirs) = gmp::net::UnixStream::pair()?;
/// assert_eq!(ours.peer_cred()?.uid(), theirs.peer_cred()?.uid());
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UCred {
    pub(super) uid: uid_t,
    pub(super) gid: gid_t,
    pub(super) pid: Option<pid_t>,
}

impl UCred {
    /// The effective user.
    pub fn uid(&self) -> uid_t {
        self.uid
    }

    /// The effective group.
    pub fn gid(&self) -> gid_t {
        self.gid
    }

    /// The process, on Linux, Android, FreeBSD and Apple's systems.
    pub fn pid(&self) -> Option<pid_t> {
        self.pid
    }
}

/// The permission bits for the file of a [`UnixSocket`](crate::net::UnixSocket).
///
/// ```
/// assert_eq!(gmp::net::unix::Permissions::from_mode(0o600).mode(), 0o600);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permissions(mode_t);

impl Permissions {
    /// Takes the bits as `chmod` does.
    pub fn from_mode(mode: mode_t) -> Permissions {
        Permissions(mode)
    }

    /// The bits.
    pub fn mode(&self) -> mode_t {
        self.0
    }
}
