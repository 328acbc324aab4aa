//! What one request costs a server, on tokio, on gmp and with no runtime.
//!
//! The servers are pinned to one core and the client to another. All of them run at once, and the
//! client loads each in turn for a moment, so the two figures of a ratio are measured under the
//! same conditions. The servers are started anew every few rounds, since the layout of a process
//! in memory is worth a few percent.

mod client;
mod os;
mod server;

use std::io::{BufRead, BufReader, Result};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use self::client::{Client, ECHO, JSON};
use self::server::Server;
use super::package::Built;
use crate::options::Options;
use crate::rig::{Case, Figure};
use crate::sides::Side;
use crate::workload::Unit;

const MOMENT: Duration = Duration::from_millis(12);

/// A paced load lasts for at least this many requests, or its start and end would weigh too much.
const FEWEST_PACED: u32 = 80;
const ROUNDS_PER_START: usize = 20;

/// A server's time is read this long after its load, to include what it does on its way to sleep.
const SETTLE: Duration = Duration::from_millis(5);

struct Load {
    name: &'static str,
    program: &'static str,
    request: &'static [u8],
    connections: usize,
    /// Requests a second. `None` is as many as the server takes.
    rate: Option<u32>,
}

const fn echo(name: &'static str, connections: usize) -> Load {
    Load {
        name,
        program: "echo",
        request: ECHO,
        connections,
        rate: None,
    }
}

const fn json(name: &'static str, connections: usize, rate: Option<u32>) -> Load {
    Load {
        name,
        program: "service",
        request: JSON,
        connections,
        rate,
    }
}

static LOADS: [Load; 7] = [
    echo("echo-1", 1),
    echo("echo-64", 64),
    echo("echo-1000", 1000),
    json("json-64", 64, None),
    json("json-1000", 1000, None),
    json("paced-1000", 64, Some(1000)),
    json("paced-10000", 64, Some(10_000)),
];

/// A running server, and the client that is connected to it.
struct Pair {
    // The server goes first, so that its ports wait out the close and not the client's.
    server: Server,
    client: Client,
    rate: Option<u32>,
}

const FIGURES: [Figure; 2] = [
    Figure::new("CPU time", 0, Unit::Nanoseconds),
    Figure::new("system calls", 1, Unit::Count),
];

pub fn cases(options: &Options) -> std::result::Result<Vec<Case>, String> {
    let loads = options.choose(&LOADS, |load| load.name)?;
    let cores = os::allow_many_files().and_then(|()| os::cores());
    let [servers_core, .., clients_core] = cores.map_err(|error| error.to_string())?[..] else {
        return Err("--cost needs two cores: one for the servers, and one for the client".into());
    };
    let built = Built::new("service", &["--bins", "--examples"], options)?;
    let sides = [options.pair(), vec![Side::Floor]].concat();
    let case = |load| case(load, &sides, built.clone(), [servers_core, clients_core]);
    Ok(loads.into_iter().map(case).collect())
}

fn case(load: &'static Load, sides: &[Side], built: Built, cores: [usize; 2]) -> Case {
    let (mut running, mut samples, count) = (Vec::new(), 0, sides.len());
    let mut sample = move |side| -> Result<Vec<f64>> {
        if samples % (ROUNDS_PER_START * count) == 0 {
            running.clear();
        }
        samples += 1;
        if !running.iter().any(|(started, _)| *started == side) {
            let name = if side == Side::Floor {
                "floor"
            } else {
                load.program
            };
            running.push((side, Pair::start(load, &built.program(side, name), cores)?));
        }
        let (_, pair) = running.iter_mut().find(|it| it.0 == side).expect("started");
        let mut figures = vec![pair.nanos_a_request()?];
        if samples <= count {
            figures.extend(pair.calls_a_request()?);
        }
        Ok(figures)
    };
    Case {
        name: load.name.into(),
        sides: sides.into(),
        figures: FIGURES.into(),
        sample: Box::new(move |side| sample(side).map_err(|error| error.to_string())),
    }
}

impl Pair {
    fn start(load: &Load, program: &Path, cores: [usize; 2]) -> Result<Self> {
        os::pin_to(cores[0])?;
        let server = Server::start(program)?;
        os::pin_to(cores[1])?;
        let client = Client::connect(server.address, load.connections, load.request)?;
        if load.rate.is_none() {
            client.watch_all()?;
        }
        let mut side = Self {
            server,
            client,
            rate: load.rate,
        };
        side.load_for(MOMENT)?;
        Ok(side)
    }

    fn load_for(&mut self, length: Duration) -> Result<f64> {
        let requests = match self.rate {
            Some(rate) => {
                let shortest = Duration::from_secs(1) * FEWEST_PACED / rate;
                self.client.pace(length.max(shortest), rate)?
            }
            None => self.client.flood(length)?,
        };
        thread::sleep(SETTLE);
        Ok(requests as f64)
    }

    fn nanos_a_request(&mut self) -> Result<f64> {
        let before = self.server.cpu_time()?;
        let requests = self.load_for(MOMENT)?;
        Ok((self.server.cpu_time()? - before).as_secs_f64() * 1e9 / requests)
    }

    /// Counts in a run of its own, since counting slows each call. `None` if `perf` cannot.
    fn calls_a_request(&mut self) -> Result<Option<f64>> {
        let perf = Command::new("perf")
            .args(["stat", "-x,", "-e", "raw_syscalls:sys_enter", "-I", "50"])
            .args(["-p", &self.server.id().to_string()])
            .stderr(Stdio::piped())
            .spawn();
        let Ok(mut perf) = perf else { return Ok(None) };
        // Each line has the count of one interval, so the first shows that counting has begun.
        let mut counts = (BufReader::new(perf.stderr.take().expect("piped")).lines())
            .filter_map(|line| Some(line.ok()?.split(',').nth(1)?.parse().unwrap_or(0.0)));
        let requests = counts.next().map(|_| self.load_for(40 * MOMENT));
        os::interrupt(&perf)?;
        let calls: f64 = counts.sum();
        perf.wait()?;
        Ok((requests.transpose()?.filter(|_| calls > 0.0)).map(|requests| calls / requests))
    }
}
