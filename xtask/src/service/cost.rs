//! `cargo xtask cost`: what one request costs a server, on tokio, on gmp and with no runtime.
//!
//! The servers are pinned to one core and the client to another. All of them run at once, and the
//! client loads each in turn for a moment, so the two figures of a ratio are measured under the
//! same conditions. The servers are started anew every few rounds, since the layout of a process
//! in memory is worth a few percent.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use super::client::{Client, ECHO, JSON};
use super::server::{self, Server};
use super::{number, os};
use crate::Result;

const MOMENT: Duration = Duration::from_millis(12);

/// A paced load lasts for at least this many requests, or its start and end would weigh too much.
const FEWEST_PACED: u32 = 80;
const ROUNDS_PER_START: u32 = 20;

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

const LOADS: [Load; 7] = [
    echo("echo-1", 1),
    echo("echo-64", 64),
    echo("echo-1000", 1000),
    json("json-64", 64, None),
    json("json-1000", 1000, None),
    json("paced-1000", 64, Some(1000)),
    json("paced-10000", 64, Some(10_000)),
];

/// A running server, and the client that is connected to it.
struct Side {
    // The server goes first, so that its ports wait out the close and not the client's.
    server: Server,
    client: Client,
    rate: Option<u32>,
}

pub fn run(mut arguments: &[&str]) -> Result {
    let (mut loads, mut beside, mut rounds) = (Vec::new(), Vec::new(), 200);
    while let [argument, rest @ ..] = arguments {
        arguments = rest;
        match (*argument, LOADS.iter().find(|load| load.name == *argument)) {
            (_, Some(load)) => loads.push(load),
            ("--rounds", _) => rounds = number(argument, &mut arguments, 1000)?,
            ("--beside", _) => {
                let (folder, rest) = arguments.split_first().ok_or("--beside takes a folder")?;
                beside.push(PathBuf::from(folder));
                arguments = rest;
            }
            _ => return Err(format!("`cost` knows no {argument:?}; see --help").into()),
        }
    }
    if loads.is_empty() {
        loads.extend(&LOADS);
    }
    let [servers_core, .., clients_core] = os::cores()?[..] else {
        return Err("`cost` needs two cores: one for the servers, and one for the client".into());
    };
    let cores = [servers_core, clients_core];
    os::allow_many_files()?;
    let [tokio, gmp] = server::build()?;
    println!("gmp's programs are in {}.", gmp.display());
    println!("The ratio is tokio's CPU time over the server's: the median of {rounds} pairs.\n");
    println!("load         server   µs a request  ratio   quartiles  system calls");
    for load in loads {
        let mut programs = vec![
            ("tokio".into(), tokio.join(load.program)),
            ("floor".into(), tokio.join("floor")),
            ("gmp".into(), gmp.join(load.program)),
        ];
        programs.extend(beside.iter().map(|folder| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            (name, folder.join(load.program))
        }));
        let (names, programs): (Vec<_>, Vec<_>) = programs.into_iter().unzip();
        let (costs, calls) = measure(load, &programs, rounds, cores)?;
        for ((name, own), calls) in names.iter().zip(&costs).zip(calls) {
            let [_, micros, _] = quartiles(own.clone());
            let ratios = costs[0].iter().zip(own).map(|(tokio, own)| tokio / own);
            let [low, ratio, high] = quartiles(ratios.collect());
            let calls = calls.map_or("needs `perf`, as root".into(), |it| format!("{it:.2}"));
            let load = load.name;
            println!(
                "{load:<13}{name:<9}{micros:>12.2}{ratio:>7.3}   {low:.2}-{high:.2}  {calls:>12}"
            );
        }
    }
    Ok(())
}

/// For each program, each round's microseconds a request, and its system calls a request.
type Figures = (Vec<Vec<f64>>, Vec<Option<f64>>);

fn measure(load: &Load, programs: &[PathBuf], rounds: u32, cores: [usize; 2]) -> Result<Figures> {
    let mut costs = vec![Vec::new(); programs.len()];
    let mut sides = Vec::new();
    let mut order = Vec::from_iter(0..programs.len());
    for round in 0..rounds {
        if round % ROUNDS_PER_START == 0 {
            sides.clear();
            for program in programs {
                sides.push(Side::start(load, program, cores)?);
            }
        }
        for &index in &order {
            costs[index].push(sides[index].micros_a_request()?);
        }
        // Each server gets each place, and has different ones before it.
        match round % 2 {
            0 => order.rotate_left(1),
            _ => order[1..].reverse(),
        }
    }
    let calls = sides.iter_mut().map(Side::calls_a_request);
    Ok((costs, calls.collect::<Result<_>>()?))
}

impl Side {
    fn start(load: &Load, program: &std::path::Path, cores: [usize; 2]) -> Result<Self> {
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

    fn micros_a_request(&mut self) -> Result<f64> {
        let before = self.server.cpu_time()?;
        let requests = self.load_for(MOMENT)?;
        Ok((self.server.cpu_time()? - before).as_secs_f64() * 1e6 / requests)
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

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
