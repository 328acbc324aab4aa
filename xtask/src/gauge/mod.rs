//! The commands that measure the programs in `crates/gauge`.

pub mod count;
pub mod lines;
pub mod quota;
pub mod ramp;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

use crate::tool::{self, Tool};
use crate::{Result, bounded, cargo};

const SIDES: [&str; 2] = ["tokio", "gmp"];

/// The slowest run takes seconds on an idle machine.
const HANG: Duration = Duration::from_secs(300);

/// The built program.
struct Gauge(PathBuf);

/// One run of it.
#[derive(Clone, Copy)]
struct Run<'a> {
    side: &'a str,
    /// `real`, `simulated`, or simulated and also `counted` or `traced`.
    machine: &'a str,
    /// The number of workers, and of cores that the program is told of. `None` leaves both alone.
    workers: Option<usize>,
    program: &'a str,
}

impl Gauge {
    /// Takes `--gmp FOLDER` out of `options`.
    fn build(options: &mut Vec<&str>) -> Result<Self> {
        let checkout = tool::take_checkout(options)?;
        Tool::optimised("gauge").build(checkout).map(Self)
    }

    /// `wrapper` is a program and its arguments, which come before the gauge's.
    fn command(&self, wrapper: &[&str], run: Run<'_>) -> Command {
        let mut command = match wrapper.split_first() {
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments).arg(&self.0);
                command
            }
            None => Command::new(&self.0),
        };
        // A setting of the caller's, or only the size of the environment, would change a count.
        command.env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // Through the builder, one worker would turn gmp's rescue off.
        let variable = match run.side {
            "gmp" => "GMP_MAXPROCS",
            _ => "TOKIO_WORKER_THREADS",
        };
        command.envs(run.workers.map(|count| (variable, count.to_string())));
        // One P still gets a second core, for sysmon.
        let cores = run.workers.map_or(0, |count| count.max(2));
        command.args([run.side, run.machine, &cores.to_string(), run.program]);
        command
    }

    /// An empty folder for the files of `run`.
    fn folder(&self, run: Run<'_>) -> Result<PathBuf> {
        let (side, workers) = (run.side, run.workers.unwrap_or_default());
        let folder = cargo::scratch("gauge").join(self.0.file_name().unwrap_or_default());
        let folder = folder.join(format!("{}-{workers}-{side}", run.program));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }
}

/// Runs `command` to its end, and returns the numbers that it has printed.
fn numbers(command: &mut Command, folder: &std::path::Path) -> Result<Vec<u64>> {
    let ended = bounded::run(command, HANG, folder);
    let ended = ended.map_err(|error| format!("cannot run {command:?}: {error}"))?;
    match ended.status {
        Some(status) if status.success() => {
            let numbers = ended.stdout.split_whitespace().map(str::parse);
            Ok(numbers.collect::<std::result::Result<_, _>>()?)
        }
        Some(status) => Err(format!("{command:?} has failed, {status}:\n{}", ended.stderr).into()),
        None => Err(format!(
            "{command:?} hangs. If it waits in a call that the simulator does not know, add that \
             to crates/gauge/src/simulator/calls.rs"
        )
        .into()),
    }
}

fn require(program: &str, package: &str) -> Result {
    match Command::new(program).arg("--version").output() {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("cannot run {program} ({error}): install {package}").into()),
    }
}

/// Does the jobs on all cores, and returns their results in order.
fn in_parallel<J: Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<_> = jobs.iter().map(|_| Err(String::new())).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().expect("no job runs under the lock").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((job, result)) = next() {
                    *result = work(job).map_err(|error| error.to_string());
                }
            });
        }
    });
    results.into_iter().map(|result| Ok(result?)).collect()
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values[values.len() / 2]
}
