//! [`UdpSocket`].

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::lookup::{Addresses, ToSocketAddrs, no_addresses, resolve, try_each};
use super::shared::prelude::*;

/// A UDP socket.
///
/// Every method takes `&self`, so tasks share one in an `Arc` and need not split it.
///
/// ```
/// use gmp::net::UdpSocket;
///
/// # gmp::block_on(async {
/// let server = UdpSocket::bind("127.0.0.1:0").await?;
/// let client = UdpSocket::bind("127.0.0.1:0").await?;
/// client.send_to(b"ping", server.local_addr()?).await?;
///
/// let mut buf = [0; 16];
/// assert_eq!(server.recv_from(&mut buf).await?, (4, client.local_addr()?));
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct UdpSocket {
    source: Source<Socket>,
}

impl UdpSocket {
    /// Binds the first address of `addr` that can be bound, or fails as the last one did.
    ///
    /// Port 0 asks the OS for a free one.
    pub async fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<UdpSocket> {
        let addresses: Addresses = resolve(&addr).await?;
        try_each(addresses, |address| {
            let socket: Socket = sys::net::socket(Domain::for_address(address), Type::DGRAM)?;
            socket.bind(&address.into())?;
            Ok(UdpSocket {
                source: register(socket, Kind::Discrete, Ready::WRITABLE)?,
            })
        })
    }

    /// Names the peer that [`send`](Self::send) sends to, and the only one to be heard from: the
    /// first address of `addr` that the OS takes. No packet is sent.
    pub async fn connect<A: ToSocketAddrs>(&self, addr: A) -> io::Result<()> {
        let addresses: Addresses = resolve(&addr).await?;
        try_each(addresses, |address| {
            self.source.get_ref().connect(&address.into())
        })
    }

    /// Sends `buf` as one datagram to the first address of `addr`.
    ///
    /// Cancel safe: a call that is dropped has sent nothing.
    pub async fn send_to<A: ToSocketAddrs>(&self, buf: &[u8], addr: A) -> io::Result<usize> {
        let target: SocketAddr = resolve(&addr).await?.next().ok_or_else(no_addresses)?;
        self.source
            .async_io(Interest::WRITABLE, || self.transmit_to(buf, target))
            .await
    }

    /// [`send_to`](Self::send_to), but it answers `WouldBlock` rather than wait.
    pub fn try_send_to(&self, buf: &[u8], target: SocketAddr) -> io::Result<usize> {
        self.source
            .try_io(Interest::WRITABLE, || self.transmit_to(buf, target))
    }

    /// [`send_to`](Self::send_to) for a hand-written future. Only the latest task to poll for
    /// sending is woken.
    pub fn poll_send_to(
        &self,
        cx: &mut Context<'_>,
        buf: &[u8],
        target: SocketAddr,
    ) -> Poll<io::Result<usize>> {
        self.source
            .poll_io(cx, Interest::WRITABLE, || self.transmit_to(buf, target))
    }

    fn transmit_to(&self, buf: &[u8], target: SocketAddr) -> io::Result<usize> {
        buffer::transmit_to(self.source.get_ref(), buf, &target.into())
    }

    datagram_methods!(SocketAddr);

    receive_methods! {
        /// Copies the next datagram but leaves it queued, and returns its length.
        peek, try_peek -> usize, poll_peek -> () = drop,
        by buffer::peek
    }

    receive_methods! {
        /// Copies the next datagram but leaves it queued, and returns its length and its sender.
        peek_from, try_peek_from -> (usize, SocketAddr), poll_peek_from -> SocketAddr = |(_, sender)| sender,
        by buffer::peek_from
    }

    /// Waits for a datagram and tells who sent it, but leaves it queued. Cancel safe.
    pub async fn peek_sender(&self) -> io::Result<SocketAddr> {
        self.source
            .async_io(Interest::READABLE | Interest::ERROR, || self.next_sender())
            .await
    }

    /// [`peek_sender`](Self::peek_sender), but it answers `WouldBlock` rather than wait.
    pub fn try_peek_sender(&self) -> io::Result<SocketAddr> {
        self.source
            .try_io(Interest::READABLE, || self.next_sender())
    }

    /// [`peek_sender`](Self::peek_sender) for a hand-written future. Only the latest task to poll
    /// for receiving is woken.
    pub fn poll_peek_sender(&self, cx: &mut Context<'_>) -> Poll<io::Result<SocketAddr>> {
        self.source
            .poll_io(cx, Interest::READABLE, || self.next_sender())
    }

    fn next_sender(&self) -> io::Result<SocketAddr> {
        Address::from_os(self.source.get_ref().peek_sender()?)
    }

    /// Joins an IPv4 multicast group on the interface with this address. `0.0.0.0` lets the OS
    /// choose.
    pub fn join_multicast_v4(&self, multiaddr: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.source
            .get_ref()
            .join_multicast_v4(&multiaddr, &interface)
    }

    /// Joins an IPv6 multicast group on the interface with this index. 0 lets the OS choose.
    pub fn join_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.source
            .get_ref()
            .join_multicast_v6(multiaddr, interface)
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, multiaddr: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.source
            .get_ref()
            .leave_multicast_v4(&multiaddr, &interface)
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.source
            .get_ref()
            .leave_multicast_v6(multiaddr, interface)
    }

    options!(self => self.source.get_ref(); broadcast, multicast, ttl, traffic_class, device);
}

impl_socket!(UdpSocket, std::net::UdpSocket, Kind::Discrete);
