//! From what a user calls an address to the addresses themselves.

use std::iter::Chain;
use std::net::ToSocketAddrs as _;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::{io, option, vec};

use crate::runtime::abandon::call_until_abandoned;
use sealed::{Sealed, Target, Token};

/// Something that names one or more socket addresses.
///
/// That is a socket address, a slice of them, an IP address with a port, a `"host:port"` string or
/// a `("host", port)` pair. A host that is no IP address goes to the system's resolver, as in
/// [`lookup_host`]. The trait is sealed.
pub trait ToSocketAddrs: Sealed {}

/// Resolves `host` to its addresses, in the order in which to try them.
///
/// A name is looked up by the system's resolver, which counts as one blocking closure. Once the
/// future is dropped, a look-up that has not begun never does, and one that has does not hold up the
/// runtime's shutdown.
///
/// ```
/// # gmp::block_on(async {
/// let mut addresses = gmp::net::lookup_host("localhost:80").await?;
/// assert!(addresses.all(|address| address.ip().is_loopback()));
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub async fn lookup_host<T: ToSocketAddrs>(
    host: T,
) -> io::Result<impl Iterator<Item = SocketAddr>> {
    resolve(&host).await
}

/// A lone address takes no allocation, since `send_to` comes here for each datagram.
pub(super) type Addresses = Chain<option::IntoIter<SocketAddr>, vec::IntoIter<SocketAddr>>;

/// The future does not borrow `name`, so that its callers' futures are `Send` if `A` is.
pub(super) fn resolve<A: ToSocketAddrs>(
    name: &A,
) -> impl Future<Output = io::Result<Addresses>> + use<A> {
    resolve_target(name.target(Token))
}

async fn resolve_target(target: Target) -> io::Result<Addresses> {
    let (first, rest): (Option<SocketAddr>, Vec<SocketAddr>) = match target {
        Target::One(address) => (Some(address), Vec::new()),
        Target::Many(addresses) => (None, addresses),
        Target::Name(host, port) => {
            let look_up = move || match port {
                Some(port) => (host.as_str(), port).to_socket_addrs(),
                None => host.to_socket_addrs(),
            };
            (None, call_until_abandoned(look_up).await??.collect())
        }
    };
    Ok(first.into_iter().chain(rest))
}

/// The first success of `attempt` on the addresses, or else its last failure.
pub(super) fn try_each<T>(
    addresses: Addresses,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut failure: Option<io::Error> = None;
    for address in addresses {
        match attempt(address) {
            Ok(done) => return Ok(done),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.unwrap_or_else(no_addresses))
}

pub(super) fn no_addresses() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidInput,
        "could not resolve to any address",
    )
}

mod sealed {
    use std::net::SocketAddr;

    pub trait Sealed {
        #[doc(hidden)]
        fn target(&self, _: Token) -> Target;
    }

    /// Keeps other crates from calling `target` through a `ToSocketAddrs` bound.
    pub struct Token;

    pub enum Target {
        One(SocketAddr),
        Many(Vec<SocketAddr>),
        /// Without a port, the text is `host:port`.
        Name(String, Option<u16>),
    }
}

macro_rules! names_addresses {
    ($($($kind:ty),+ => |$name:ident| $target:expr;)+) => {$($(
        impl ToSocketAddrs for $kind {}

        impl Sealed for $kind {
            #[inline]
            fn target(&self, _: Token) -> Target {
                let $name: &Self = self;
                $target
            }
        }
    )+)+};
}

names_addresses! {
    SocketAddr => |address| Target::One(*address);
    SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16) =>
        |address| Target::One((*address).into());
    [SocketAddr] => |addresses| Target::Many(addresses.to_vec());
    str, String => |text| text.parse().map_or_else(|_| Target::Name(text.to_owned(), None), Target::One);
    (&str, u16) => |pair| host_and_port(pair.0, pair.1);
    (String, u16) => |pair| host_and_port(&pair.0, pair.1);
}

fn host_and_port(host: &str, port: u16) -> Target {
    match host.parse() {
        Ok(ip) => Target::One(SocketAddr::new(ip, port)),
        Err(_) => Target::Name(host.to_owned(), Some(port)),
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {}

impl<T: Sealed + ?Sized> Sealed for &T {
    #[inline]
    fn target(&self, token: Token) -> Target {
        (**self).target(token)
    }
}
