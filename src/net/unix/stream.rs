//! [`UnixStream`] and its halves.

use std::os::fd::AsFd;
use std::path::Path;

use super::address::{SocketAddr, path_to_os};
use super::credentials::UCred;
use crate::net::shared::prelude::*;
use crate::sys::net::peer::{self, Credentials};

/// A connection between two Unix sockets. Dropping it closes the connection.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # gmp::block_on(async {
/// let (mut left, mut right) = gmp::net::UnixStream::pair()?;
/// left.write_u32(7).await?;
/// assert_eq!(right.read_u32().await?, 7);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct UnixStream {
    pub(super) source: Source<Socket>,
}

impl UnixStream {
    /// Connects to the listener at `path`. On Linux, a path that starts with a zero byte is a name
    /// in the abstract namespace, and a listener whose backlog is full gives `WouldBlock`.
    pub async fn connect<P: AsRef<Path>>(path: P) -> io::Result<UnixStream> {
        let address: SockAddr = path_to_os(path.as_ref())?;
        UnixStream::connect_to(address).await
    }

    /// [`connect`](Self::connect) for an address.
    pub async fn connect_addr(socket_addr: &SocketAddr) -> io::Result<UnixStream> {
        UnixStream::connect_to(socket_addr.to_os()?).await
    }

    async fn connect_to(address: SockAddr) -> io::Result<UnixStream> {
        let socket: Socket = sys::net::socket(Domain::UNIX, Type::STREAM)?;
        Ok(UnixStream {
            source: connect(socket, address).await?,
        })
    }

    /// Makes two unnamed sockets that are connected to each other.
    ///
    /// # Panics
    ///
    /// Outside a runtime with I/O enabled.
    #[track_caller]
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (first, second): (Socket, Socket) = sys::net::socket_pair(Type::STREAM)?;
        Ok((
            UnixStream {
                source: register(first, Kind::LocalStream, Ready::WRITABLE)?,
            },
            UnixStream {
                source: register(second, Kind::LocalStream, Ready::WRITABLE)?,
            },
        ))
    }

    /// Who the process at the other end was when the connection was made.
    pub fn peer_cred(&self) -> io::Result<UCred> {
        let (uid, gid, pid): Credentials = peer::credentials(self.as_fd())?;
        Ok(UCred { uid, gid, pid })
    }

    split_methods!();
    try_read_methods!(self => self.source);
    try_write_methods!(self => self.source);
    waiting_methods!(self => self.source; ready, poll_read_ready, poll_write_ready, try_io, async_io);
    address_methods!(self => self.source.get_ref(), SocketAddr; local_addr, peer_addr);
    options!(self => self.source.get_ref(); take_error);
}

impl AsRef<UnixStream> for UnixStream {
    fn as_ref(&self) -> &UnixStream {
        self
    }
}

impl_socket!(
    UnixStream,
    std::os::unix::net::UnixStream,
    Kind::LocalStream
);
impl_read!(UnixStream, self => self.source);
impl_write!(UnixStream, self => self.source, shutdown: stream::finish(&self.source));

halves!(UnixStream, SocketAddr);
