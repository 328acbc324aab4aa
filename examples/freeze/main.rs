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
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const WORKERS: usize = 2;
const QUICK_REQUESTS: u32 = 400;
const QUICK_PERIOD: Duration = Duration::from_millis(1);

/// Under a load that keeps coming, the quick client waits for this long before it begins.
const HEAD_START: Duration = Duration::from_secs(1);

/// A request is one of these bytes, and then a number of milliseconds.
const QUICK: u8 = b'q';
const BLOCK: u8 = b'b';
const COMPUTE: u8 = b'c';
const LOCK: u8 = b'l';

/// So many clients each send a request, once or again and again.
#[derive(Clone, Copy)]
struct Load {
    clients: usize,
    request: [u8; 2],
    keeps_coming: bool,
}

fn main() -> io::Result<()> {
    println!("One TCP service, built for tokio and for gmp, with {WORKERS} workers each.");
    println!("A client sends {QUICK_REQUESTS} quick requests, one every {QUICK_PERIOD:?}.");
    println!("This is how long it waits for an answer, in milliseconds:\n");
    println!(
        "{:<32}{:<7}{:>8}{:>8}{:>8}",
        "While", "on", "median", "p99", "worst"
    );

    let load = |clients, request, keeps_coming| Load {
        clients,
        request,
        keeps_coming,
    };
    for (situation, load) in [
        ("no handler is slow", load(4, [QUICK, 0], false)),
        ("4 handlers block for 200ms", load(4, [BLOCK, 200], false)),
        (
            "4 handlers compute for 200ms",
            load(4, [COMPUTE, 200], false),
        ),
        ("32 keep blocking for 20ms", load(32, [BLOCK, 20], true)),
        ("32 keep computing for 20ms", load(32, [COMPUTE, 20], true)),
        ("32 keep taking a Mutex for 2ms", load(32, [LOCK, 2], true)),
    ] {
        println!();
        print_row(
            situation,
            "tokio",
            measure(on_tokio::service::start()?, load)?,
        );
        print_row("", "gmp", measure(on_gmp::service::start()?, load)?);
    }

    println!("\nOn tokio a slow handler keeps its worker, and other requests queue behind it.");
    println!("gmp notices, and hands that worker's tasks to another thread.");
    println!("A task that keeps being slow gets no worker at all.");
    Ok(())
}

/// The waits of the quick client beside `load`.
fn measure<R>((_runtime, server): (R, SocketAddr), load: Load) -> io::Result<Vec<Duration>> {
    let quick = connect(server)?;
    let others = (0..load.clients)
        .map(|_| connect(server))
        .collect::<io::Result<Vec<_>>>()?;
    let goes_on = &AtomicBool::new(load.keeps_coming);
    thread::scope(|scope| {
        for stream in others {
            scope.spawn(
                move || while ask(&stream, load.request).is_ok() && goes_on.load(Relaxed) {},
            );
        }
        thread::sleep(HEAD_START * load.keeps_coming.into());
        let waits = probe(&quick);
        goes_on.store(false, Relaxed);
        waits
    })
}

/// Each request goes out when it is due, whether or not the last has been answered. Otherwise a
/// frozen service would hold back the very requests that show it frozen.
fn probe(mut stream: &TcpStream) -> io::Result<Vec<Duration>> {
    let start = Instant::now();
    let schedule = (1..=QUICK_REQUESTS).map(move |number| start + QUICK_PERIOD * number);
    thread::scope(|scope| {
        let mut to_send = schedule.clone();
        scope.spawn(move || {
            to_send.try_for_each(|due| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                stream.write_all(&[QUICK, 0])
            })
        });
        schedule
            .map(|due| stream.read_exact(&mut [0]).map(|()| due.elapsed()))
            .collect()
    })
}

/// A connection that the service has accepted and answered on.
fn connect(server: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    ask(&stream, [QUICK, 0])?;
    Ok(stream)
}

fn ask(mut stream: &TcpStream, request: [u8; 2]) -> io::Result<()> {
    let mut answer = [0];
    stream.write_all(&request)?;
    stream.read_exact(&mut answer)?;
    assert_eq!(answer[0], request[0]);
    Ok(())
}

fn print_row(situation: &str, runtime: &str, mut waits: Vec<Duration>) {
    waits.sort_unstable();
    let [median, p99, worst]: [f64; 3] = [50, 99, 100]
        .map(|percent| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
    println!("{situation:<32}{runtime:<7}{median:>8.2}{p99:>8.2}{worst:>8.2}");
}
