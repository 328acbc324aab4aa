//! [`UnixListener`].

use std::path::Path;

use super::address::{SocketAddr, path_to_os};
use super::stream::UnixStream;
use crate::net::shared::prelude::*;

/// A Unix socket that accepts connections. Dropping it leaves its file in place.
///
/// ```
/// use gmp::net::{UnixListener, UnixStream};
///
/// # gmp::block_on(async {
/// # let directory = tempfile::tempdir()?;
/// let path = directory.path().join("service.sock");
/// let listener = UnixListener::bind(&path)?;
/// let _client = UnixStream::connect(&path).await?;
/// let (_server, peer) = listener.accept().await?;
/// assert!(peer.is_unnamed());
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct UnixListener {
    pub(super) source: Source<Socket>,
}

impl UnixListener {
    /// Listens at `path`, where there must be no file yet. On Linux, a path that starts with a
    /// zero byte is a name in the abstract namespace.
    ///
    /// # Panics
    ///
    /// Outside a runtime with I/O enabled.
    #[track_caller]
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixListener> {
        UnixListener::listen_at(&path_to_os(path.as_ref())?)
    }

    /// [`bind`](Self::bind) for an address.
    #[track_caller]
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixListener> {
        UnixListener::listen_at(&socket_addr.to_os()?)
    }

    #[track_caller]
    fn listen_at(address: &SockAddr) -> io::Result<UnixListener> {
        let socket: Socket = sys::net::socket(Domain::UNIX, Type::STREAM)?;
        socket.bind(address)?;
        Ok(UnixListener {
            source: listen(socket, u32::MAX)?,
        })
    }

    accept_methods!(UnixStream, SocketAddr);
    address_methods!(self => self.source.get_ref(), SocketAddr; local_addr);
    options!(self => self.source.get_ref(); take_error);
}

impl_socket!(
    UnixListener,
    std::os::unix::net::UnixListener,
    Kind::Discrete
);
