//! `cargo xtask quota`: quick requests beside a computing task, under a CPU quota of one core.
//!
//! The server runs in a cgroup that is made for it, which takes root. The client stays outside.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::{Gauge, Run, SIDES, median};
use crate::Result;

/// The microseconds of work for a request and in a poll of the computing task, and the workers.
/// By default the quota makes that one.
const LOADS: [(u32, u32, Option<usize>); 3] = [
    (100, 15_000, None),
    (500, 5_000, None),
    (200, 15_000, Some(2)),
];

const ROUNDS: usize = 3;
const REQUESTS: u32 = 700;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(2);

pub fn run(options: &[&str]) -> Result {
    let mut options = options.to_vec();
    let gauge = Gauge::build(&mut options)?;
    if let Some(word) = options.first() {
        return Err(format!("`{word}` is no option").into());
    }
    println!("The medians of {ROUNDS} runs, in µs. The request's work and the other task's polls:");
    println!("request   poll  workers  side       p50      p99  throttled");
    let mut missed = 0;
    for (request, poll, workers) in LOADS {
        let program = format!("quota/{poll}/{request}");
        let mut figures = [[const { Vec::new() }; 3], [const { Vec::new() }; 3]];
        for (side, index) in SIDES.into_iter().zip(0..).cycle().take(2 * ROUNDS) {
            let run = Run {
                side,
                machine: "real",
                workers,
                program: &program,
            };
            let group = Cgroup::with_one_core()?;
            let mut waits = serve_in(&group, &gauge, run)?;
            waits.sort_unstable();
            let [p50, p99, throttled] = &mut figures[index];
            p50.push(waits[waits.len() / 2]);
            p99.push(waits[waits.len() * 99 / 100]);
            throttled.push(group.throttled_micros()?);
        }
        let figures = figures.map(|side| side.map(median));
        let workers = workers.map_or("default".into(), |count| count.to_string());
        for (side, [p50, p99, throttled]) in SIDES.iter().zip(figures) {
            println!("{request:>7}{poll:>7}{workers:>9}  {side:<5}{p50:>9}{p99:>9}{throttled:>11}");
        }
        let [[_, tokio, _], [_, gmp, _]] = figures;
        missed += u32::from(gmp > tokio + tokio / 10);
    }
    match missed {
        0 => Ok(()),
        _ => Err(
            format!("gmp's p99 is over a tenth above tokio's under {missed} of the loads").into(),
        ),
    }
}

/// Runs a server and its client. Returns how many microseconds each request took.
fn serve_in(group: &Cgroup, gauge: &Gauge, run: Run<'_>) -> Result<Vec<u64>> {
    // The runtime sizes itself by the quota, so the process joins before it starts.
    let members = group.0.join("cgroup.procs");
    let join = [
        "sh",
        "-c",
        r#"echo $$ > "$0" && exec "$@""#,
        &members.to_string_lossy(),
    ];
    let mut server = gauge.command(&join, run).stdout(Stdio::piped()).spawn()?;
    let waits = send_requests(&mut server);
    server.kill()?;
    server.wait()?;
    waits
}

/// Sends at a steady pace, whether or not the answers keep up.
fn send_requests(server: &mut Child) -> Result<Vec<u64>> {
    let mut port = String::new();
    BufReader::new(server.stdout.take().ok_or("no pipe")?).read_line(&mut port)?;
    let port = port
        .trim()
        .parse()
        .map_err(|_| "the server has not started")?;
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let start = Instant::now();
    let due = |request: u32| start + request * BETWEEN_REQUESTS;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..REQUESTS).try_for_each(|request| {
                thread::sleep(due(request).saturating_duration_since(Instant::now()));
                (&stream).write_all(b"?")
            })
        });
        let answer = |request| {
            (&stream).read_exact(&mut [0])?;
            Ok(due(request).elapsed().as_micros() as u64)
        };
        (0..REQUESTS).map(answer).collect()
    })
}

/// A cgroup of either version, which is removed when this is dropped.
struct Cgroup(PathBuf);

impl Cgroup {
    fn with_one_core() -> Result<Self> {
        let version_1 = Path::new("/sys/fs/cgroup/cpu");
        let (root, file, quota) = match version_1.is_dir() {
            true => (version_1, "cpu.cfs_quota_us", "100000"),
            false => (Path::new("/sys/fs/cgroup"), "cpu.max", "100000 100000"),
        };
        let folder = root.join(format!("gmp-quota-{}", process::id()));
        let refused = |error| {
            format!(
                "cannot set a quota in {}, which takes root: {error}",
                root.display()
            )
        };
        fs::create_dir(&folder).map_err(refused)?;
        let group = Self(folder);
        fs::write(group.0.join(file), quota).map_err(refused)?;
        Ok(group)
    }

    fn throttled_micros(&self) -> Result<u64> {
        let stat = fs::read_to_string(self.0.join("cpu.stat"))?;
        let field = |name: &str| {
            let value = stat.lines().find_map(|line| line.strip_prefix(name))?;
            value.trim().parse::<u64>().ok()
        };
        let micros = field("throttled_usec").or_else(|| Some(field("throttled_time")? / 1000));
        Ok(micros.ok_or("cpu.stat does not say how long the cgroup was throttled")?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
