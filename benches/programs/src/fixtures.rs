//! Files and connections for the rows to work on.

use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// A file of `length` bytes, in the page cache.
pub fn file_of(length: usize) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, vec![b'g'; length]).unwrap();
    file
}

pub async fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

/// Both ends of a connection over loopback, with `TCP_NODELAY`.
pub async fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = listen().await;
    let near = TcpStream::connect(listener.local_addr().unwrap());
    let (near, far) = (near.await.unwrap(), listener.accept().await.unwrap().0);
    near.set_nodelay(true).unwrap();
    far.set_nodelay(true).unwrap();
    (near, far)
}
