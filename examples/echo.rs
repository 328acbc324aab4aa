//! A TCP echo server, with a task for each connection.
//!
//! `cargo run --example echo -- 127.0.0.1:7000` serves until it is killed.
//! With no address it talks to itself on a free port, and exits.

use std::net::SocketAddr;
use std::time::Duration;
use std::{env, io, process};

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpStream};

#[gmp::main]
async fn main() -> io::Result<()> {
    let given: Option<String> = env::args().nth(1);
    let address: &str = given.as_deref().unwrap_or("127.0.0.1:0");
    let listener: TcpListener = TcpListener::bind(address).await.unwrap_or_else(|error| {
        eprintln!("cannot listen on {address:?}: {error}; give a free HOST:PORT");
        process::exit(1)
    });
    let address: SocketAddr = listener.local_addr()?;
    println!("listening on {address}");

    if given.is_some() {
        serve(listener).await;
    } else {
        gmp::spawn(serve(listener));
        gmp::try_join!(say(address, "hello"), say(address, "world"))?;
    }
    Ok(())
}

async fn serve(listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((mut stream, peer)) => {
                gmp::spawn(async move {
                    let (mut reader, mut writer) = stream.split();
                    if let Err(error) = gmp::io::copy(&mut reader, &mut writer).await {
                        eprintln!("{peer}: {error}");
                    }
                });
            }
            // Most likely out of file descriptors, which passes as connections close.
            Err(error) => {
                eprintln!("cannot accept: {error}");
                gmp::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn say(server: SocketAddr, text: &str) -> io::Result<()> {
    let mut stream: TcpStream = TcpStream::connect(server).await?;
    stream.write_all(text.as_bytes()).await?;
    stream.shutdown().await?;
    let mut reply: String = String::new();
    stream.read_to_string(&mut reply).await?;
    println!("sent {text:?}, got {reply:?}");
    assert_eq!(reply, text);
    Ok(())
}
