//! The service. This file is compiled twice: `rt` is tokio once, and gmp once.

use std::hint::black_box;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::rt;
use super::rt::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use super::rt::net::{TcpListener, TcpStream};
use super::rt::runtime::{Builder, Runtime};
use crate::{BLOCK, COMPUTE, LOCK, WORKERS};

/// Serves on a free loopback port until the runtime is dropped.
pub fn start() -> io::Result<(Runtime, SocketAddr)> {
    let runtime: Runtime = Builder::new_multi_thread()
        .worker_threads(WORKERS)
        .enable_all()
        .build()?;
    let listener: TcpListener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address: SocketAddr = listener.local_addr()?;
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            rt::spawn(handle(stream));
        }
    });
    Ok((runtime, address))
}

/// The answer to a request is its first byte.
async fn handle(stream: TcpStream) -> io::Result<()> {
    static SHARED: Mutex<()> = Mutex::new(());
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let [request, millis] = stream.read_u16().await?.to_be_bytes();
        let time = Duration::from_millis(millis.into());
        match request {
            // Stands for a synchronous database driver, a DNS look-up or a slow disk.
            BLOCK => thread::sleep(time),
            // Stands for hashing a password, or parsing a huge document.
            COMPUTE => {
                let start: Instant = Instant::now();
                while start.elapsed() < time {
                    black_box(request);
                }
            }
            // Stands for one connection to a database that all handlers share.
            LOCK => {
                let _held = SHARED.lock();
                thread::sleep(time);
            }
            _ => {}
        }
        stream.write_u8(request).await?;
    }
}
