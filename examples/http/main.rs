//! A keep-alive HTTP/1.1 server. `GET /` greets, and `POST /echo` returns its body.
//!
//! `cargo run --release --example http -- 127.0.0.1:8080` serves until it is killed.
//! With no address it sends itself some requests on a free port, and exits.

mod demo;
mod protocol;

use std::net::SocketAddr;
use std::time::Duration;
use std::{env, io, process};

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpStream};
use gmp::time::{sleep, timeout};

use protocol::Step;

/// A client that neither sends nor reads for this long is dropped.
const PATIENCE: Duration = Duration::from_secs(60);

#[gmp::main]
async fn main() -> io::Result<()> {
    let given: Option<String> = env::args().nth(1);
    let address: &str = given.as_deref().unwrap_or("127.0.0.1:0");
    let listener: TcpListener = TcpListener::bind(address).await.unwrap_or_else(|error| {
        eprintln!("cannot listen on {address:?}: {error}; give a free HOST:PORT");
        process::exit(1)
    });
    let address: SocketAddr = listener.local_addr()?;
    println!("listening on http://{address}");

    let server: gmp::task::JoinHandle<()> = gmp::spawn(serve(listener));
    match given {
        Some(_) => Ok(server.await?),
        None => demo::run(address).await,
    }
}

async fn serve(listener: TcpListener) {
    loop {
        match listener.accept().await {
            // An error on one connection ends that connection, and concerns nobody else.
            Ok((stream, _)) => drop(gmp::spawn(converse(stream))),
            // Most likely out of file descriptors, which passes as connections close.
            Err(error) => {
                eprintln!("cannot accept: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input: Vec<u8> = Vec::new();
    let mut output: Vec<u8> = Vec::new();
    let mut open: bool = true;
    while open {
        input.reserve(4096);
        if timeout(PATIENCE, stream.read_buf(&mut input)).await?? == 0 {
            return Ok(());
        }
        // One read may bring part of a request, or several. Their answers leave in one write.
        let mut used: usize = 0;
        while open {
            match protocol::answer(&input[used..], &mut output) {
                Step::NeedMore => break,
                Step::Answered { length } => used += length,
                Step::Close => open = false,
            }
        }
        input.drain(..used);
        timeout(PATIENCE, stream.write_all(&output)).await??;
        output.clear();
    }
    // Closing with input unread would reset the connection, and could take the last answer along.
    stream.shutdown().await?;
    timeout(PATIENCE, gmp::io::copy(&mut stream, &mut gmp::io::sink())).await??;
    Ok(())
}
