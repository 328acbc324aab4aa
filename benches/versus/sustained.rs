//! Runs the cases in `overload/`, each in a process of its own, and prints their table.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::options::Options;
use crate::report::{Summary, duration};
use crate::sides::{self, Side};
use crate::work::{self, Work};
use crate::workload::percentile;
use crate::{on_gmp, on_tokio, os};

/// The start of a run, in which gmp learns which tasks are slow. It does not count.
const LEFT_OUT: Duration = Duration::from_secs(1);

/// What counts, at scale 1.
const MEASURED: Duration = Duration::from_secs(2);

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    run: fn(Conditions) -> Figures,
}

impl Case {
    pub const fn new(
        name: &'static str,
        title: &'static str,
        run: fn(Conditions) -> Figures,
    ) -> Case {
        Case { name, title, run }
    }
}

#[derive(Clone, Copy)]
pub struct Conditions {
    pub procs: usize,
    pub work: Work,
    measured: Duration,
}

impl Conditions {
    /// One that begins now.
    pub fn schedule(self, period: Duration) -> Schedule {
        Schedule {
            start: Instant::now(),
            period,
            measured: self.measured,
        }
    }
}

/// When an open-loop probe is due.
#[derive(Clone, Copy)]
pub struct Schedule {
    start: Instant,
    period: Duration,
    measured: Duration,
}

impl Schedule {
    pub fn later_by(self, delay: Duration) -> Schedule {
        Schedule {
            start: self.start + delay,
            ..self
        }
    }

    pub fn end(self) -> Instant {
        self.start + LEFT_OUT + self.measured
    }

    pub fn counts(self, time: Instant) -> bool {
        (self.start + LEFT_OUT..self.end()).contains(&time)
    }

    /// Sleeps until each probe is due.
    pub fn pace(self) -> impl Iterator<Item = ()> {
        let times = (0..).map(move |number| self.start + self.period * number);
        (times.take_while(move |&due| due < self.end()))
            .map(|due| thread::sleep(due.saturating_duration_since(Instant::now())))
    }

    /// Of probes that were sent at that time and took so long, in nanoseconds.
    pub fn p99(self, probes: impl IntoIterator<Item = (Instant, Duration)>) -> f64 {
        let counted = probes.into_iter().filter(|&(sent, _)| self.counts(sent));
        percentile(
            counted.map(|(_, took)| took.as_nanos() as f64).collect(),
            0.99,
        )
    }

    pub fn rate(self, done: usize) -> f64 {
        done as f64 / self.measured.as_secs_f64()
    }
}

/// The quick requests' p99, slow ones in a second, threads, and peak bytes.
pub struct Figures([f64; 4]);

impl Figures {
    pub fn new(p99: f64, slow_rate: f64, threads: usize) -> Figures {
        let memory = os::usage().map_or(0, |usage| usage.peak_resident_bytes);
        Figures([p99, slow_rate, threads as f64, memory as f64])
    }
}

pub fn run(options: &Options) -> Result<(), String> {
    let steps = options.steps.unwrap_or_else(work::calibrate);
    if options.here {
        return run_here(options, steps);
    }
    let this = env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let other = match &options.baseline {
        Some(program) => ("before", program.as_path(), Side::Gmp),
        None => ("tokio", this.as_path(), Side::Tokio),
    };
    println!("{}", options.caption());
    println!(
        "\n{:<24}{:>10}{:>10}{:>9}{:>10}",
        "", "quick p99", "slow/s", "threads", "memory"
    );
    for case in options.choose(on_gmp::overload::ALL, |case| case.name)? {
        let mut sides = [other, ("gmp", this.as_path(), Side::Gmp)].map(|side| (side, Vec::new()));
        for round in 0..2 * options.runs {
            let ((_, program, side), runs) = &mut sides[round.div_ceil(2) % 2];
            runs.push(run_in_child(program, *side, case, steps, options)?);
        }
        for (((label, ..), runs), name) in sides.iter().zip([case.name, ""]) {
            let median = |index| {
                Summary::of(runs.iter().map(|run| run.0[index]))
                    .unwrap()
                    .median
            };
            let [p99, rate, threads, bytes] = [0, 1, 2, 3].map(median);
            let p99 = if p99 > 0.0 { duration(p99) } else { "-".into() };
            let mebibytes = bytes / f64::from(1 << 20);
            println!("{name:<17}{label:<7}{p99:>10}{rate:>10.1}{threads:>9}{mebibytes:>6.0} MiB");
        }
    }
    Ok(())
}

fn run_in_child(
    program: &Path,
    side: Side,
    case: &Case,
    steps: f64,
    options: &Options,
) -> Result<Figures, String> {
    let mut command = Command::new(program);
    command.args([
        "--bench",
        "--overload",
        "--here",
        case.name,
        "--only",
        side.name(),
    ]);
    command
        .args(["--steps", &steps.to_string()])
        .args(options.setup.arguments());
    let figures = sides::figures(command.stderr(Stdio::inherit())).and_then(|figures| {
        figures
            .try_into()
            .map_err(|_| "did not print four figures".into())
    });
    (figures.map(Figures)).map_err(|cause| format!("{} on {}: {cause}", case.name, side.name()))
}

fn run_here(options: &Options, steps: f64) -> Result<(), String> {
    let usage = "--here takes --only with tokio or gmp, and one case's full name";
    let all = match options.sides[..] {
        [Side::Tokio] => on_tokio::overload::ALL,
        [Side::Gmp] => on_gmp::overload::ALL,
        _ => return Err(usage.into()),
    };
    let case = (all.iter().find(|case| options.filters == [case.name])).ok_or(usage)?;
    crate::start_watchdog(options.setup);
    let Figures(figures) = (case.run)(Conditions {
        procs: options.setup.procs,
        work: Work::new(0, steps),
        measured: MEASURED.mul_f64(options.setup.scale),
    });
    figures.iter().for_each(|figure| println!("{figure}"));
    Ok(())
}
