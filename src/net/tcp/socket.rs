//! [`TcpSocket`].

use std::net::SocketAddr;

use super::listener::TcpListener;
use super::stream::TcpStream;
use crate::net::shared::prelude::*;

/// A TCP socket that is not yet a stream or a listener, for options that must be set first.
///
/// It needs no runtime until it connects or listens.
///
/// ```
/// use gmp::net::TcpSocket;
///
/// # gmp::block_on(async {
/// let socket = TcpSocket::new_v4()?;
/// socket.set_reuseaddr(true)?;
/// socket.bind("127.0.0.1:0".parse().unwrap())?;
/// let listener = socket.listen(64)?;
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct TcpSocket {
    socket: Socket,
}

impl TcpSocket {
    /// Opens a socket for IPv4.
    pub fn new_v4() -> io::Result<TcpSocket> {
        Ok(TcpSocket {
            socket: sys::net::socket(Domain::IPV4, Type::STREAM)?,
        })
    }

    /// Opens a socket for IPv6.
    pub fn new_v6() -> io::Result<TcpSocket> {
        Ok(TcpSocket {
            socket: sys::net::socket(Domain::IPV6, Type::STREAM)?,
        })
    }

    /// Takes over a socket that was set up elsewhere, such as with `socket2`. It must be in
    /// non-blocking mode, and not yet connected.
    pub fn from_std_stream(std_stream: std::net::TcpStream) -> TcpSocket {
        TcpSocket {
            socket: std_stream.into(),
        }
    }

    /// Gives the socket its local address.
    pub fn bind(&self, addr: SocketAddr) -> io::Result<()> {
        self.socket.bind(&addr.into())
    }

    /// Connects to `addr`. Dropping the future closes the socket.
    pub async fn connect(self, addr: SocketAddr) -> io::Result<TcpStream> {
        Ok(TcpStream {
            source: connect(self.socket, addr.into()).await?,
        })
    }

    /// Starts to listen, with room for `backlog` connections that wait to be accepted.
    ///
    /// # Panics
    ///
    /// Outside a runtime with I/O enabled.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<TcpListener> {
        Ok(TcpListener {
            source: listen(self.socket, backlog)?,
        })
    }

    address_methods!(self => self.socket, SocketAddr; local_addr);
    options!(self => self.socket; keepalive, reuseaddr, reuseport, buffer_sizes, linger, nodelay);
    options!(self => self.socket; traffic_class, device, take_error);
}

impl_unregistered!(TcpSocket);
