//! [`UnixDatagram`].

use std::net::Shutdown;
use std::path::Path;

use super::address::{SocketAddr, path_to_os};
use crate::net::shared::prelude::*;

/// A Unix socket for datagrams, which arrive whole and in order.
///
/// Every method takes `&self`, so tasks share one in an `Arc`. Dropping it leaves its file in
/// place.
///
/// ```
/// # gmp::block_on(async {
/// let (left, right) = gmp::net::UnixDatagram::pair()?;
/// left.send(b"one").await?;
/// left.send(b"two").await?;
/// assert_eq!(right.recv(&mut [0; 16]).await?, 3);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct UnixDatagram {
    source: Source<Socket>,
}

impl UnixDatagram {
    #[track_caller]
    pub(super) fn new(socket: Socket) -> io::Result<UnixDatagram> {
        Ok(UnixDatagram {
            source: register(socket, Kind::Discrete, Ready::WRITABLE)?,
        })
    }

    /// Makes a socket that receives at `path`, where there must be no file yet.
    ///
    /// # Panics
    ///
    /// Outside a runtime with I/O enabled, as do `unbound` and `pair`.
    #[track_caller]
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixDatagram> {
        let socket: Socket = sys::net::socket(Domain::UNIX, Type::DGRAM)?;
        socket.bind(&path_to_os(path.as_ref())?)?;
        UnixDatagram::new(socket)
    }

    /// Makes a socket with no address. It can send, but nobody can answer.
    #[track_caller]
    pub fn unbound() -> io::Result<UnixDatagram> {
        UnixDatagram::new(sys::net::socket(Domain::UNIX, Type::DGRAM)?)
    }

    /// Makes two unnamed sockets that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        let (first, second): (Socket, Socket) = sys::net::socket_pair(Type::DGRAM)?;
        Ok((UnixDatagram::new(first)?, UnixDatagram::new(second)?))
    }

    /// Names the peer that [`send`](Self::send) sends to, and the only one to be heard from.
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.source.get_ref().connect(&path_to_os(path.as_ref())?)
    }

    /// Sends `buf` as one datagram to the socket at `target`.
    ///
    /// Cancel safe: a call that is dropped has sent nothing.
    pub async fn send_to<P: AsRef<Path>>(&self, buf: &[u8], target: P) -> io::Result<usize> {
        let target: SockAddr = path_to_os(target.as_ref())?;
        self.source
            .async_io(Interest::WRITABLE, || {
                buffer::transmit_to(self.source.get_ref(), buf, &target)
            })
            .await
    }

    /// [`send_to`](Self::send_to), but it answers `WouldBlock` rather than wait.
    pub fn try_send_to<P: AsRef<Path>>(&self, buf: &[u8], target: P) -> io::Result<usize> {
        let target: SockAddr = path_to_os(target.as_ref())?;
        self.source.try_io(Interest::WRITABLE, || {
            buffer::transmit_to(self.source.get_ref(), buf, &target)
        })
    }

    /// [`send_to`](Self::send_to) for a hand-written future. Only the latest task to poll for
    /// sending is woken.
    pub fn poll_send_to<P: AsRef<Path>>(
        &self,
        cx: &mut Context<'_>,
        buf: &[u8],
        target: P,
    ) -> Poll<io::Result<usize>> {
        let target: SockAddr = path_to_os(target.as_ref())?;
        self.source.poll_io(cx, Interest::WRITABLE, || {
            buffer::transmit_to(self.source.get_ref(), buf, &target)
        })
    }

    /// Closes one direction of the socket, or both.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.source.get_ref().shutdown(how)
    }

    datagram_methods!(SocketAddr);
}

impl_socket!(
    UnixDatagram,
    std::os::unix::net::UnixDatagram,
    Kind::Discrete
);
