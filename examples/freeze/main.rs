//! What a few slow handlers do to everyone else: `cargo run --release --example freeze`.
//!
//! The service in `service.rs` runs on tokio and then on gmp. Its clients are plain threads.

// Including one module twice is the point.
#![allow(clippy::duplicate_mod)]

#[path = "."]
mod on_tokio {
    use tokio as rt;
    pub mod service;
}

#[path = "."]
mod on_gmp {
    use gmp as rt;
    pub mod service;
}

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WORKERS: usize = 2;
const SLOW_CLIENTS: usize = 4;
const SLOW_TIME: Duration = Duration::from_millis(200);
const QUICK_REQUESTS: u32 = 400;
const QUICK_PERIOD: Duration = Duration::from_millis(1);

// The three requests.
const QUICK: u8 = b'q';
const BLOCK: u8 = b'b';
const COMPUTE: u8 = b'c';

fn main() -> io::Result<()> {
    println!("One TCP service, built for tokio and for gmp, with {WORKERS} workers each.");
    println!("A client sends {QUICK_REQUESTS} quick requests, one every {QUICK_PERIOD:?}.");
    println!("This is how long it waits for an answer, in milliseconds:\n");
    println!(
        "{:<32}{:<7}{:>8}{:>8}{:>8}",
        "While", "on", "median", "p99", "worst"
    );

    let slow = |verb: &str| format!("{SLOW_CLIENTS} handlers {verb} for {SLOW_TIME:?}");
    for (situation, request) in [
        ("no handler is slow".to_owned(), QUICK),
        (slow("block"), BLOCK),
        (slow("compute"), COMPUTE),
    ] {
        println!();
        print_row(
            &situation,
            "tokio",
            measure(on_tokio::service::start()?, request)?,
        );
        print_row("", "gmp", measure(on_gmp::service::start()?, request)?);
    }

    println!("\nOn tokio a slow handler keeps its worker, and other requests queue behind it.");
    println!("gmp notices, and hands that worker's tasks to another thread.");
    Ok(())
}

/// The waits of the quick client, while each of the others sends `other_request` once.
fn measure<R>((_runtime, server): (R, SocketAddr), other_request: u8) -> io::Result<Vec<Duration>> {
    let mut quick: TcpStream = connect(server)?;
    let others: Vec<TcpStream> = (0..SLOW_CLIENTS)
        .map(|_| connect(server))
        .collect::<io::Result<_>>()?;
    let others: Vec<JoinHandle<io::Result<()>>> = others
        .into_iter()
        .map(|mut stream| thread::spawn(move || ask(&mut stream, other_request)))
        .collect();

    // A wait counts from when the request was due. Otherwise a frozen service would hold back
    // the very requests that show it frozen.
    let start: Instant = Instant::now();
    let mut waits: Vec<Duration> = Vec::new();
    for number in 1..=QUICK_REQUESTS {
        let due: Instant = start + QUICK_PERIOD * number;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        ask(&mut quick, QUICK)?;
        waits.push(due.elapsed());
    }
    for other in others {
        other.join().expect("the client got its answer")?;
    }
    Ok(waits)
}

/// A connection that the service has accepted and answered on.
fn connect(server: SocketAddr) -> io::Result<TcpStream> {
    let mut stream: TcpStream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    ask(&mut stream, QUICK)?;
    Ok(stream)
}

fn ask(stream: &mut TcpStream, request: u8) -> io::Result<()> {
    let mut answer: [u8; 1] = [0];
    stream.write_all(&[request])?;
    stream.read_exact(&mut answer)?;
    assert_eq!(answer, [request]);
    Ok(())
}

fn print_row(situation: &str, runtime: &str, mut waits: Vec<Duration>) {
    waits.sort_unstable();
    let [median, p99, worst]: [f64; 3] = [50, 99, 100]
        .map(|percent| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
    println!("{situation:<32}{runtime:<7}{median:>8.2}{p99:>8.2}{worst:>8.2}");
}
