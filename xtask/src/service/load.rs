//! The clients: `wrk` for all the load that the server can take, and a metronome for a trickle.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Result, cargo};

/// The time from one request of the steady load to the next.
const PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub enum Load {
    /// Each connection asks for this path again as soon as it has an answer.
    Flood(&'static str),
    /// The same, with one request in 100 for a handler that blocks.
    SomeBlock,
    /// A thousand requests a second, evenly spaced, on each connection in turn.
    Steady,
}

pub struct Outcome {
    pub requests: u64,
    pub elapsed: Duration,
    /// Of the requests that do not block.
    pub p99_micros: f64,
}

impl Outcome {
    pub fn rate(&self) -> f64 {
        self.requests as f64 / self.elapsed.as_secs_f64()
    }
}

pub fn check_wrk() -> Result {
    match Command::new("wrk").arg("--version").output() {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("cannot run `wrk`: {error}. Install the package `wrk`.").into()),
    }
}

impl Load {
    pub fn apply(self, server: SocketAddr, connections: u32, seconds: u32) -> Result<Outcome> {
        match self {
            Load::Flood(path) => wrk("flood.lua", server, path, connections, seconds),
            Load::SomeBlock => wrk("some_block.lua", server, "/", connections, seconds),
            Load::Steady => steady(server, connections, seconds),
        }
    }
}

fn wrk(
    script: &str,
    server: SocketAddr,
    path: &str,
    connections: u32,
    seconds: u32,
) -> Result<Outcome> {
    let output: Output = Command::new("wrk")
        .current_dir(cargo::root().join("benches").join("service"))
        .args(["--threads", "1", "--timeout", "10s", "--script", script])
        .args(["--connections", &connections.to_string()])
        .args(["--duration", &seconds.to_string()])
        .arg(format!("http://{server}{path}"))
        .output()?;
    let said: String = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
    let figures: Vec<u64> = (said.lines())
        .filter_map(|line| line.strip_prefix("figures "))
        .flat_map(|line| line.split(' ').map_while(|figure| figure.parse().ok()))
        .collect();
    match figures[..] {
        [requests, micros, p99, 0] if requests > 0 => Ok(Outcome {
            requests,
            elapsed: Duration::from_micros(micros),
            p99_micros: p99 as f64,
        }),
        _ => Err(format!("wrk met errors. Is `ulimit -n` high enough?\n{said}").into()),
    }
}

fn steady(server: SocketAddr, connections: u32, seconds: u32) -> Result<Outcome> {
    let mut streams: Vec<TcpStream> = Vec::new();
    for _ in 0..connections {
        let stream: TcpStream = TcpStream::connect(server)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        streams.push(stream);
    }
    let mut waits: Vec<Duration> = Vec::new();
    let start: Instant = Instant::now();
    for (number, mut stream) in (0..seconds * 1000).zip(streams.iter().cycle()) {
        thread::sleep((start + PERIOD * number).saturating_duration_since(Instant::now()));
        let sent: Instant = Instant::now();
        stream.write_all(b"GET /json HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let mut answer: Vec<u8> = Vec::new();
        while !answer.ends_with(b"}") {
            let mut piece: [u8; 512] = [0; 512];
            match stream.read(&mut piece)? {
                0 => return Err("the service has closed a connection".into()),
                length => answer.extend_from_slice(&piece[..length]),
            }
        }
        waits.push(sent.elapsed());
    }
    waits.sort_unstable();
    Ok(Outcome {
        requests: waits.len() as u64,
        elapsed: start.elapsed(),
        p99_micros: waits[waits.len() * 99 / 100].as_secs_f64() * 1e6,
    })
}
