//! What the socket and pipe types have in common, written once.
//!
//! Each public type is a [`Source`] under a name. tokio's API gives them the same *inherent*
//! methods, so those are macros. Each takes `self => EXPRESSION`, the way from the type to its
//! source, which may use `?`.

pub(super) mod buffer;
pub(super) mod datagram;
pub(super) mod halves;
pub(super) mod options;
pub(super) mod stream;
pub(super) mod waiting;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;

use socket2::{SockAddr, Socket};

use crate::netpoll::{Interest, Kind, Ready, Source};
use crate::runtime::current_netpoller;
use crate::sys;

/// Registers a non-blocking socket with the current runtime.
///
/// What is `assumed` is tried at once. That saves a trip through the netpoller when the guess is
/// right, and costs one system call when it is not.
#[track_caller]
pub(super) fn register(socket: Socket, kind: Kind, assumed: Ready) -> io::Result<Source<Socket>> {
    let both: Interest = Interest::READABLE | Interest::WRITABLE;
    Source::assuming(current_netpoller(), socket, both, kind, assumed).map_err(|(_, error)| error)
}

/// Registers a socket that a user has made.
#[track_caller]
pub(super) fn adopt(socket: Socket, kind: Kind) -> io::Result<Source<Socket>> {
    #[cfg(all(unix, not(tokio_allow_from_blocking_fd)))]
    debug_assert!(
        socket.nonblocking()?,
        "Registering a blocking socket is unsupported, since it would block its thread. \
         Call `set_nonblocking(true)` on it first."
    );
    register(socket, kind, Ready::EMPTY)
}

/// Connects a non-blocking stream socket.
pub(super) async fn connect(socket: Socket, peer: SockAddr) -> io::Result<Source<Socket>> {
    match socket.connect(&peer) {
        Err(error) if !sys::net::is_in_progress(&error) => return Err(error),
        _ => {}
    }
    // Not sooner: the OS reports a socket that is not yet connecting as closed.
    let source: Source<Socket> = register(socket, Kind::of_stream_to(&peer), Ready::EMPTY)?;
    poll_fn(|cx| source.poll_ready(cx, Interest::WRITABLE)).await?;
    source.get_ref().take_error()?.map_or(Ok(source), Err)
}

/// Makes a bound socket listen. The OS lowers a `backlog` that is above its limit.
#[track_caller]
pub(super) fn listen(socket: Socket, backlog: u32) -> io::Result<Source<Socket>> {
    socket.listen(i32::try_from(backlog).unwrap_or(i32::MAX))?;
    register(socket, Kind::Discrete, Ready::EMPTY)
}

/// The address type of a family of sockets.
pub(super) trait Address: Sized {
    fn from_os(address: SockAddr) -> io::Result<Self>;
}

impl Address for SocketAddr {
    #[inline]
    fn from_os(address: SockAddr) -> io::Result<SocketAddr> {
        address.as_socket().ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                "the socket is not an IP socket",
            )
        })
    }
}

/// `accept` and `poll_accept`, for a listener with a `source` field.
macro_rules! accept_methods {
    ($stream:ident, $address:ty) => {
        /// Waits for a connection, and returns it with the peer's address.
        ///
        /// Cancel safe: a call that is dropped has taken no connection.
        pub async fn accept(&self) -> io::Result<($stream, $address)> {
            let accept = || $crate::sys::net::accept(self.source.get_ref());
            Self::welcome(self.source.async_io(Interest::READABLE, accept).await?)
        }

        /// [`accept`](Self::accept) for a hand-written future. Only the latest caller is woken.
        pub fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<($stream, $address)>> {
            let accept = || $crate::sys::net::accept(self.source.get_ref());
            self.source
                .poll_io(cx, Interest::READABLE, accept)
                .map(|accepted| Self::welcome(accepted?))
        }

        /// A client has often sent its request by the time it is accepted, so reading is tried.
        fn welcome((socket, peer): (Socket, SockAddr)) -> io::Result<($stream, $address)> {
            let source: Source<Socket> = register(
                socket,
                Kind::of_stream_to(&peer),
                Ready::READABLE | Ready::WRITABLE,
            )?;
            Ok(($stream { source }, Address::from_os(peer)?))
        }
    };
}
pub(super) use accept_methods;

/// The conversions to and from the type of std, `Debug`, and the descriptor, for a type with a
/// `source` field.
macro_rules! impl_socket {
    ($socket:ident, $std:ty, $kind:expr) => {
        impl $socket {
            /// Hands a socket of the standard library to the current runtime. It must already be
            /// in non-blocking mode.
            ///
            /// # Panics
            ///
            /// Outside a runtime with I/O enabled. In a debug build, also if the socket blocks.
            #[track_caller]
            pub fn from_std(socket: $std) -> io::Result<$socket> {
                Ok($socket { source: adopt(socket.into(), $kind)? })
            }

            /// Takes the socket out of its runtime. It stays in non-blocking mode.
            pub fn into_std(self) -> io::Result<$std> {
                Ok(self.source.into_inner().into())
            }
        }

        impl TryFrom<$std> for $socket {
            type Error = io::Error;

            /// The same as `from_std`.
            #[track_caller]
            fn try_from(socket: $std) -> io::Result<$socket> {
                $socket::from_std(socket)
            }
        }

        impl std::fmt::Debug for $socket {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let socket: &Socket = self.source.get_ref();
                let mut fields: std::fmt::DebugStruct<'_, '_> = f.debug_struct(stringify!($socket));
                if let Ok(local) = self.local_addr() {
                    fields.field("addr", &local);
                }
                if let Some(peer) = socket.peer_addr().ok().and_then(|peer| peer.as_socket()) {
                    fields.field("peer", &peer);
                }
                fields.field("fd", &$crate::sys::poller::Pollable::descriptor(socket)).finish()
            }
        }

        $crate::net::shared::impl_descriptor!($socket, self => {
            // A poll on another thread may hold it.
            if let Some((cork, _)) = self.source.cork() {
                cork.pull();
            }
            self.source.get_ref()
        });
    };
}
pub(super) use impl_socket;

/// The traits that lend out a descriptor. The borrower must not find a cork of gmp's in it.
macro_rules! impl_descriptor {
    ($owner:ty, $self:ident => $inner:expr) => {
        #[cfg(unix)]
        impl std::os::fd::AsFd for $owner {
            #[track_caller]
            fn as_fd(&$self) -> std::os::fd::BorrowedFd<'_> {
                $crate::sched::push_held_writes();
                std::os::fd::AsFd::as_fd($inner)
            }
        }

        #[cfg(unix)]
        impl std::os::fd::AsRawFd for $owner {
            #[track_caller]
            fn as_raw_fd(&$self) -> std::os::fd::RawFd {
                $crate::sched::push_held_writes();
                std::os::fd::AsRawFd::as_raw_fd($inner)
            }
        }

        #[cfg(windows)]
        impl std::os::windows::io::AsSocket for $owner {
            fn as_socket(&$self) -> std::os::windows::io::BorrowedSocket<'_> {
                std::os::windows::io::AsSocket::as_socket($inner)
            }
        }

        #[cfg(windows)]
        impl std::os::windows::io::AsRawSocket for $owner {
            fn as_raw_socket(&$self) -> std::os::windows::io::RawSocket {
                std::os::windows::io::AsRawSocket::as_raw_socket($inner)
            }
        }
    };
}
pub(super) use impl_descriptor;

/// The traits that lend, give and take a descriptor, for a type with just a `socket` field.
macro_rules! impl_unregistered {
    ($owner:ident) => {
        $crate::net::shared::impl_descriptor!($owner, self => &self.socket);
        #[cfg(unix)]
        $crate::net::shared::impl_unregistered!($owner, std::os::fd, RawFd, FromRawFd::from_raw_fd, IntoRawFd::into_raw_fd);
        #[cfg(windows)]
        $crate::net::shared::impl_unregistered!(
            $owner, std::os::windows::io, RawSocket, FromRawSocket::from_raw_socket, IntoRawSocket::into_raw_socket
        );
    };
    ($owner:ident, $($os:ident)::+, $raw:ident, $from:ident::$take:ident, $into:ident::$give:ident) => {
        impl $($os)::+::$from for $owner {
            /// The socket must be in non-blocking mode.
            unsafe fn $take(raw: $($os)::+::$raw) -> $owner {
                // SAFETY: the caller hands over an open socket.
                $owner { socket: unsafe { $($os)::+::$from::$take(raw) } }
            }
        }

        impl $($os)::+::$into for $owner {
            fn $give(self) -> $($os)::+::$raw {
                $($os)::+::$into::$give(self.socket)
            }
        }
    };
}
pub(super) use impl_unregistered;

/// Everything that the macros name. A file that uses one imports all of this.
pub(super) mod prelude {
    pub(crate) use std::io::{self, IoSlice, IoSliceMut};
    pub(crate) use std::pin::Pin;
    pub(crate) use std::task::{Context, Poll};

    pub(crate) use socket2::{Domain, SockAddr, Socket, Type};

    pub(in crate::net) use super::buffer::{self, Transport};
    pub(in crate::net) use super::datagram::{datagram_methods, receive_methods};
    pub(in crate::net) use super::halves::{halves, split_methods};
    pub(in crate::net) use super::options::{address_methods, options};
    pub(in crate::net) use super::stream::{
        self, impl_read, impl_write, try_read_methods, try_write_methods,
    };
    pub(in crate::net) use super::waiting::waiting_methods;
    pub(in crate::net) use super::{
        Address, accept_methods, adopt, connect, impl_socket, impl_unregistered, listen, register,
    };
    pub(crate) use crate::io::{AsyncRead, AsyncWrite, ReadBuf};
    pub(crate) use crate::netpoll::{Interest, Kind, Ready, Source};
    pub(crate) use crate::sys;
}
