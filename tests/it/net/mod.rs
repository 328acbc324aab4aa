//! Sockets, pipes and `AsyncFd`. Nothing here leaves the loopback interface.

#[cfg(unix)]
mod async_fd;
#[cfg(target_os = "linux")]
mod boundaries;
#[cfg(target_os = "linux")]
mod held_writes;
mod lookup;
#[cfg(windows)]
mod named_pipe;
#[cfg(unix)]
mod pipe;
mod runtimes;
mod tcp;
mod udp;
#[cfg(unix)]
mod unix;

use std::io;

use gmp::net::{TcpListener, TcpStream};

use crate::support::on_each_runtime as run;

/// A client, and the server's end of its connection.
async fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = TcpStream::connect(listener.local_addr()?).await?;
    Ok((client, listener.accept().await?.0))
}

/// Polls `future` once.
fn is_pending(future: impl Future) -> bool {
    futures::FutureExt::now_or_never(future).is_none()
}
