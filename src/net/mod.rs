//! TCP, UDP, Unix sockets and pipes.
//!
//! | To | Use |
//! |---|---|
//! | serve or call over TCP | [`TcpListener`], [`TcpStream`]; [`TcpSocket`] to set options first |
//! | exchange datagrams | [`UdpSocket`] |
//! | do the same within one machine | `UnixListener`, `UnixStream`, `UnixDatagram`, `UnixSocket` |
//! | use a pipe or a FIFO | `unix::pipe`; `windows::named_pipe` |
//! | resolve a name | [`lookup_host`] |
//! | wait on any other descriptor | `gmp::io::unix::AsyncFd` |
//!
//! # Sockets and runtimes
//!
//! A socket belongs to the runtime in which it was made, though any task may use it. Making one
//! panics outside a runtime, and in one that was built without I/O. After that runtime has shut
//! down, whatever would wait on the socket fails instead.
//!
//! # Three ways to wait
//!
//! - Any number of tasks may be in a socket's `async` methods at once.
//! - The `poll_*` methods, and `AsyncRead` and `AsyncWrite`, remember one task for each direction:
//!   the latest to have asked.
//! - The `try_*` methods never wait. They answer `WouldBlock`, with no system call, until the
//!   runtime has heard that the socket is ready. Pair them with `readable` or `writable`.

mod lookup;
mod shared;
pub mod tcp;
mod udp;
#[cfg(unix)]
pub mod unix;
#[cfg(windows)]
pub mod windows;

pub use lookup::{ToSocketAddrs, lookup_host};
pub use tcp::{listener::TcpListener, socket::TcpSocket, stream::TcpStream};
pub use udp::UdpSocket;
#[cfg(unix)]
pub use unix::{
    datagram::UnixDatagram, listener::UnixListener, socket::UnixSocket, stream::UnixStream,
};
