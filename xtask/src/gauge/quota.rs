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

const ROUNDS: usize = 3;
const REQUESTS: u32 = 1000;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(2);

pub fn run(options: &[&str]) -> Result {
    let mut options = options.to_vec();
    let gauge = Gauge::build(&mut options)?;
    if let Some(word) = options.first() {
        return Err(format!("`{word}` is no option").into());
    }
    println!("side    p50, µs   p99, µs  throttled, µs");
    let mut tails = [Vec::new(), Vec::new()];
    for (side, index) in SIDES.into_iter().zip(0..).cycle().take(2 * ROUNDS) {
        let group = Cgroup::with_one_core()?;
        let mut waits = serve_in(&group, &gauge, side)?;
        waits.sort_unstable();
        let [p50, p99] = [50, 99].map(|percent| waits[waits.len() * percent / 100]);
        println!(
            "{side:<6}{p50:>9}{p99:>10}{:>15}",
            group.throttled_micros()?
        );
        tails[index].push(p99);
    }
    match tails.map(median) {
        [tokio, gmp] if gmp <= tokio => Ok(()),
        [tokio, gmp] => Err(format!("the median p99 is {gmp} µs, against tokio's {tokio}").into()),
    }
}

/// Runs a server and its client. Returns how many microseconds each request took.
fn serve_in(group: &Cgroup, gauge: &Gauge, side: &str) -> Result<Vec<u64>> {
    let run = Run {
        side,
        machine: "real",
        workers: None,
        program: "quota",
    };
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
