//! One run of a program, alone or as a server under load.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};

use crate::job::{Exit, GLANCE, Job};
use crate::load_report::LoadReport;
use crate::program::Program;
use crate::running;

/// How long a server has to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(5);

pub struct Load {
    /// Shell commands, which run at the same time.
    pub commands: Vec<String>,
    /// How long they run unmeasured first.
    pub warm_up: Duration,
    pub port: u16,
    /// How long the server may take to open the port.
    pub patience: Duration,
}

pub struct Run {
    /// Of the program, or until the last load has ended.
    pub wall: Duration,
    /// Since the warm-up, if the system can tell.
    pub cpu: Option<Duration>,
    pub exit: Exit,
    pub peak_threads: Option<u64>,
    /// In the order of [`Load::commands`].
    pub loads: Vec<Loaded>,
}

/// What came of one load command.
pub struct Loaded {
    pub output: String,
    pub report: LoadReport,
}

/// Runs `program` once. All output goes to files whose names start with `logs`.
pub fn run(
    program: &Program,
    arguments: &[OsString],
    load: Option<&Load>,
    logs: &Path,
) -> Result<Run> {
    let mut command: Command = program.command();
    command.args(arguments);
    let log: PathBuf = logs.with_extension("log");
    if let Some(load) = load {
        return run_server(&mut command, load, &log);
    }
    let job = start_logged(&mut command, &log)?;
    let (ended, peak_threads) =
        running::peak_threads_during(job.id(), || run_to_end(job, &log, "the program"));
    let (wall, exit) = ended?;
    Ok(Run {
        wall,
        cpu: Some(exit.cpu),
        exit,
        peak_threads,
        loads: Vec::new(),
    })
}

fn run_server(command: &mut Command, load: &Load, log: &Path) -> Result<Run> {
    let port: u16 = load.port;
    ensure!(
        !is_open(port),
        "something already listens on port {port}, and the load would measure that. \
         Stop it, or use another port"
    );
    let mut server: Job = start_logged(command, log)?;
    while !is_open(port) {
        if let Some(Exit { status, .. }) = server.try_wait()? {
            bail!(
                "the server ended with {status} before it opened port {port}{}",
                tail(log)
            );
        }
        ensure!(
            server.started.elapsed() < load.patience,
            "the server did not open port {port} on loopback within {:?}. \
             Check --port, or raise --wait{}",
            load.patience,
            tail(log)
        );
        thread::sleep(GLANCE);
    }

    let commands: Vec<(&str, PathBuf)> = (load.commands.iter().zip(1..))
        .map(|(command, number)| {
            (
                command.as_str(),
                log.with_extension(format!("load-{number}.log")),
            )
        })
        .collect();
    let warm_until = Instant::now() + load.warm_up;
    let warmed = together(&commands, |command, log| warm_up(command, log, warm_until));
    let cpu_before = match load.warm_up.is_zero() {
        true => Some(Duration::ZERO),
        false => running::cpu_so_far(server.id()),
    };
    let (loaded, peak_threads) = running::peak_threads_during(server.id(), || {
        warmed.and_then(|_| together(&commands, apply))
    });

    // A crash of the server explains a failure of the load, so it is reported first.
    let ended_by_itself: bool = server.try_wait()?.is_some();
    let exit: Exit = server.stop(GRACE)?;
    ensure!(
        exit.status.success() || (!ended_by_itself && was_stopped(exit.status)),
        "the server ended with {} under load{}",
        exit.status,
        tail(log)
    );
    let (walls, loads): (Vec<Duration>, Vec<Loaded>) = loaded?.into_iter().unzip();
    Ok(Run {
        wall: walls.into_iter().max().unwrap_or_default(),
        cpu: cpu_before.map(|before| exit.cpu.saturating_sub(before)),
        exit,
        peak_threads,
        loads,
    })
}

/// Calls `each` for every command and its log, all at once.
fn together<T: Send>(
    commands: &[(&str, PathBuf)],
    each: impl Fn(&str, &Path) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = (commands.iter())
            .map(|(command, log)| scope.spawn(|| each(command, log)))
            .collect();
        (threads.into_iter())
            .map(|thread| thread.join().expect("running a load does not panic"))
            .collect()
    })
}

/// Keeps a load running until `end`, and then stops it.
fn warm_up(command: &str, log: &Path, end: Instant) -> Result<()> {
    while Instant::now() < end {
        let mut job = start_load(command, log)?;
        while job.try_wait()?.is_none() && Instant::now() < end {
            thread::sleep(GLANCE);
        }
        if job.try_wait()?.is_some() {
            run_to_end(job, log, "the load command")?;
        }
    }
    Ok(())
}

fn apply(command: &str, log: &Path) -> Result<(Duration, Loaded)> {
    let (wall, _) = run_to_end(start_load(command, log)?, log, "the load command")?;
    let output = fs::read(log).with_context(|| format!("cannot read {}", log.display()))?;
    let output = String::from_utf8_lossy(&output).into_owned();
    let report = LoadReport::read(&output);
    Ok((wall, Loaded { output, report }))
}

fn start_load(command: &str, log: &Path) -> Result<Job> {
    start_logged(Command::new("/bin/sh").args(["-c", command]), log)
}

/// Whether `status` is what [`Job::stop`] brings about. Shells' habit is 128 plus the signal.
fn was_stopped(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGTERM | libc::SIGKILL))
        || status.code() == Some(128 + libc::SIGTERM)
}

fn run_to_end(mut job: Job, log: &Path, what: &str) -> Result<(Duration, Exit)> {
    let exit: Exit = job.wait()?;
    let wall: Duration = job.started.elapsed();
    ensure!(
        exit.status.success(),
        "{what} ended with {}{}",
        exit.status,
        tail(log)
    );
    Ok((wall, exit))
}

fn start_logged(command: &mut Command, log: &Path) -> Result<Job> {
    let file: File =
        File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
    Job::start(command.stdout(file.try_clone()?).stderr(file))
}

fn is_open(port: u16) -> bool {
    let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let limit: Duration = Duration::from_secs(1);
    (loopback.into_iter())
        .any(|host| TcpStream::connect_timeout(&(host, port).into(), limit).is_ok())
}

/// The end of a log, to close an error message with.
fn tail(log: &Path) -> String {
    const MOST_BYTES: u64 = 2000;
    let read = || -> io::Result<Vec<u8>> {
        let mut file: File = File::open(log)?;
        file.seek(SeekFrom::Start(
            fs::metadata(log)?.len().saturating_sub(MOST_BYTES),
        ))?;
        let mut bytes: Vec<u8> = Vec::new();
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    match String::from_utf8_lossy(&read().unwrap_or_default()).trim_end() {
        "" => ". It printed nothing.".into(),
        text => format!(". Its output, in {}, ends:\n{text}", log.display()),
    }
}
