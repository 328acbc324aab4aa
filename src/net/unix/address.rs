//! The address of a Unix socket, and its way to and from the OS.

use std::ffi::OsStr;
#[cfg(target_os = "android")]
use std::os::android::net::SocketAddrExt;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net;
use std::path::Path;
use std::{fmt, io};

use socket2::SockAddr;

use crate::net::shared::Address;

/// The address of a Unix socket: a path, a name in Linux's abstract namespace, or none.
///
/// It converts to and from [`std::os::unix::net::SocketAddr`].
///
/// ```
/// # gmp::block_on(async {
/// assert!(gmp::net::UnixDatagram::unbound()?.local_addr()?.is_unnamed());
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct SocketAddr(net::SocketAddr);

impl SocketAddr {
    /// Tells whether the socket was never bound.
    pub fn is_unnamed(&self) -> bool {
        self.0.is_unnamed()
    }

    /// The path, if the address is one.
    pub fn as_pathname(&self) -> Option<&Path> {
        self.0.as_pathname()
    }

    /// The name without its leading zero byte, if the address is abstract.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub fn as_abstract_name(&self) -> Option<&[u8]> {
        self.0.as_abstract_name()
    }

    pub(super) fn to_os(&self) -> io::Result<SockAddr> {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(name) = self.as_abstract_name() {
            return SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat()));
        }
        SockAddr::unix(self.as_pathname().map_or(OsStr::new(""), Path::as_os_str))
    }
}

/// On Linux, a path that starts with a zero byte is an abstract name.
pub(super) fn path_to_os(path: &Path) -> io::Result<SockAddr> {
    let bytes: &[u8] = path.as_os_str().as_bytes();
    let is_abstract: bool =
        cfg!(any(target_os = "linux", target_os = "android")) && bytes.starts_with(&[0]);
    if !is_abstract && bytes.contains(&0) {
        // The OS would stop reading there, and use another path than the one asked for.
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "a socket's path must not contain a zero byte",
        ));
    }
    SockAddr::unix(path)
}

impl Address for SocketAddr {
    fn from_os(address: SockAddr) -> io::Result<SocketAddr> {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(name) = address.as_abstract_namespace() {
            return net::SocketAddr::from_abstract_name(name).map(SocketAddr);
        }
        // An empty path makes the unnamed address. It also stands in for a path so long that std
        // cannot hold it, since a peer's choice of name must not fail `accept` or lose a datagram.
        address
            .as_unix()
            .map_or_else(|| net::SocketAddr::from_pathname(""), Ok)
            .map(SocketAddr)
    }
}

impl fmt::Debug for SocketAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<net::SocketAddr> for SocketAddr {
    fn from(address: net::SocketAddr) -> SocketAddr {
        SocketAddr(address)
    }
}

impl From<SocketAddr> for net::SocketAddr {
    fn from(address: SocketAddr) -> net::SocketAddr {
        address.0
    }
}
