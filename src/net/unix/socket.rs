//! [`UnixSocket`].

use std::path::Path;

use super::address::path_to_os;
use super::datagram::UnixDatagram;
use super::listener::UnixListener;
use super::stream::UnixStream;
use crate::net::shared::prelude::*;

/// A Unix socket that is not yet a stream, a listener or a datagram socket, for what must be set
/// first.
///
/// It needs no runtime until it becomes one of them. That step panics outside a runtime with I/O
/// enabled.
///
/// ```
/// # gmp::block_on(async {
/// # let directory = tempfile::tempdir()?;
/// let socket = gmp::net::UnixSocket::new_stream()?;
/// socket.bind(directory.path().join("service.sock"))?;
/// let listener = socket.listen(16)?;
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct UnixSocket {
    socket: Socket,
}

impl UnixSocket {
    /// Opens a socket that can [`connect`](Self::connect) or [`listen`](Self::listen).
    pub fn new_stream() -> io::Result<UnixSocket> {
        Ok(UnixSocket {
            socket: sys::net::socket(Domain::UNIX, Type::STREAM)?,
        })
    }

    /// Opens a socket that can become a [`datagram`](Self::datagram) socket.
    pub fn new_datagram() -> io::Result<UnixSocket> {
        Ok(UnixSocket {
            socket: sys::net::socket(Domain::UNIX, Type::DGRAM)?,
        })
    }

    /// Chooses the permissions, less the umask, of the file that [`bind`](Self::bind) will make.
    /// It fails once the socket is bound.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub fn set_permissions(&self, perm: super::Permissions) -> io::Result<()> {
        if !self.socket.local_addr()?.is_unnamed() {
            return Err(io::Error::other(
                "set_permissions cannot be called on a bound socket",
            ));
        }
        sys::net::fd::set_mode(std::os::fd::AsFd::as_fd(self), perm.mode())
    }

    /// Gives the socket its address. There must be no file at `path` yet.
    pub fn bind(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.socket.bind(&path_to_os(path.as_ref())?)
    }

    /// Starts to listen, with room for `backlog` connections that wait to be accepted.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<UnixListener> {
        let socket: Socket =
            self.unless(Type::DGRAM, "listen cannot be called on a datagram socket")?;
        Ok(UnixListener {
            source: listen(socket, backlog)?,
        })
    }

    /// Connects to the listener at `path`. Dropping the future closes the socket.
    pub async fn connect(self, path: impl AsRef<Path>) -> io::Result<UnixStream> {
        let socket: Socket =
            self.unless(Type::DGRAM, "connect cannot be called on a datagram socket")?;
        let address: SockAddr = path_to_os(path.as_ref())?;
        Ok(UnixStream {
            source: connect(socket, address).await?,
        })
    }

    /// Starts to send and receive datagrams.
    #[track_caller]
    pub fn datagram(self) -> io::Result<UnixDatagram> {
        UnixDatagram::new(
            self.unless(Type::STREAM, "datagram cannot be called on a stream socket")?,
        )
    }

    fn unless(self, wrong: Type, complaint: &'static str) -> io::Result<Socket> {
        if self.socket.r#type()? == wrong {
            Err(io::Error::other(complaint))
        } else {
            Ok(self.socket)
        }
    }
}

impl_unregistered!(UnixSocket);
