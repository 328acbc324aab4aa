//! [`TcpListener`].

use std::net::SocketAddr;

use super::stream::TcpStream;
use crate::net::lookup::{Addresses, ToSocketAddrs, resolve, try_each};
use crate::net::shared::prelude::*;

/// A TCP socket that accepts connections.
///
/// ```
/// use gmp::net::{TcpListener, TcpStream};
///
/// # gmp::block_on(async {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let client = TcpStream::connect(listener.local_addr()?).await?;
/// let (_server, peer) = listener.accept().await?;
/// assert_eq!(peer, client.local_addr()?);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct TcpListener {
    pub(super) source: Source<Socket>,
}

impl TcpListener {
    /// Listens on the first address of `addr` that can be bound, or fails as the last one did.
    ///
    /// Port 0 asks the OS for a free one. The backlog is the longest that the OS allows, and on
    /// Unix `SO_REUSEADDR` is set; [`TcpSocket`](crate::net::TcpSocket) gives other choices.
    pub async fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<TcpListener> {
        let addresses: Addresses = resolve(&addr).await?;
        try_each(addresses, |address| {
            let socket: Socket = sys::net::socket(Domain::for_address(address), Type::STREAM)?;
            // On Windows the option would let this socket take a port that is in use.
            if cfg!(unix) {
                socket.set_reuse_address(true)?;
            }
            socket.bind(&address.into())?;
            Ok(TcpListener {
                source: listen(socket, u32::MAX)?,
            })
        })
    }

    accept_methods!(TcpStream, SocketAddr);
    address_methods!(self => self.source.get_ref(), SocketAddr; local_addr);
    options!(self => self.source.get_ref(); ttl, take_error);
}

impl_socket!(TcpListener, std::net::TcpListener, Kind::Discrete);
