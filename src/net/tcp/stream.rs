//! [`TcpStream`] and its halves.

use std::net::SocketAddr;

use crate::net::lookup::{Addresses, ToSocketAddrs, no_addresses, resolve};
use crate::net::shared::prelude::*;

/// A TCP connection. Dropping it closes the connection.
///
/// Read and write with the methods of `AsyncReadExt` and `AsyncWriteExt`. Their `shutdown` sends
/// the end of the stream, and leaves the other direction open.
///
/// As on tokio, a short read is taken to have emptied the socket. With TLS in the kernel that is not
/// so, and a program has to read with `try_io` or `async_io`, which go on until `WouldBlock`.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
/// use gmp::net::{TcpListener, TcpStream};
///
/// # gmp::block_on(async {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let mut client = TcpStream::connect(listener.local_addr()?).await?;
/// client.write_all(b"hello").await?;
/// client.shutdown().await?;
///
/// let mut heard = String::new();
/// listener.accept().await?.0.read_to_string(&mut heard).await?;
/// assert_eq!(heard, "hello");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct TcpStream {
    pub(super) source: Source<Socket>,
}

impl TcpStream {
    /// Connects to the first address of `addr` that answers, or fails as the last one did.
    ///
    /// The addresses are tried one at a time. Dropping the future gives up the attempt.
    pub async fn connect<A: ToSocketAddrs>(addr: A) -> io::Result<TcpStream> {
        let addresses: Addresses = resolve(&addr).await?;
        let mut failure: Option<io::Error> = None;
        for address in addresses {
            match TcpStream::connect_one(address).await {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(no_addresses))
    }

    async fn connect_one(address: SocketAddr) -> io::Result<TcpStream> {
        let socket: Socket = sys::net::socket(Domain::for_address(address), Type::STREAM)?;
        Ok(TcpStream {
            source: connect(socket, address.into()).await?,
        })
    }

    /// Waits for data and copies it to `buf`, but leaves it to be read. Cancel safe.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.source
            .async_io(Interest::READABLE, || {
                buffer::peek(self.source.get_ref(), buf)
            })
            .await
    }

    /// [`peek`](Self::peek) for a hand-written future. Only the latest task to poll for reading
    /// is woken.
    pub fn poll_peek(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        self.source.poll_io(cx, Interest::READABLE, || {
            buffer::peek(self.source.get_ref(), buf)
        })
    }

    split_methods!();
    try_read_methods!(self => self.source);
    try_write_methods!(self => self.source);
    waiting_methods!(self => self.source; ready, poll_read_ready, poll_write_ready, try_io, async_io);
    address_methods!(self => self.source.get_ref(), SocketAddr; local_addr, peer_addr);
    options!(self => self.source.get_ref(); nodelay, quickack, ttl, take_error);
    // To lend the descriptor pushes held writes, which a close without lingering would drop.
    options!(self => socket2::SockRef::from(self); linger);
}

impl AsRef<TcpStream> for TcpStream {
    fn as_ref(&self) -> &TcpStream {
        self
    }
}

impl_socket!(TcpStream, std::net::TcpStream, Kind::Stream);
impl_read!(TcpStream, self => self.source);
impl_write!(TcpStream, self => self.source, shutdown: stream::finish(&self.source));

halves!(TcpStream, SocketAddr);

macro_rules! impl_peek {
    ($($half:ty),+) => {$(
        impl $half {
            /// See [`TcpStream::peek`].
            pub async fn peek(&mut self, buf: &mut [u8]) -> io::Result<usize> {
                self.stream.peek(buf).await
            }

            /// See [`TcpStream::poll_peek`].
            pub fn poll_peek(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<usize>> {
                self.stream.poll_peek(cx, buf)
            }
        }
    )+};
}
impl_peek!(ReadHalf<'_>, OwnedReadHalf);
