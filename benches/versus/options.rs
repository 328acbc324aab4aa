//! The command line.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, slice, thread};

use crate::shape::{SWEEP, Shape};
use crate::sides::Side;
use crate::suites::Suite;
use crate::sustained::Case;
use crate::workload::{Setup, Workload};

const HELP: &str = "\
Usage: cargo bench --bench versus -- [OPTIONS] [FILTER]...

Runs every row whose name contains a FILTER, or all of them, of one suite:

  (none)            the microbenchmarks, also on smol and Go
  --libraries       workloads on published libraries; needs SQLite's library
  --api             the public operations of tokio's API
  --shapes          the shapes of real programs
  --overload        slow polls that keep coming
  --cost            a pinned server's CPU time for a request; needs Linux and
                    2 cores, and `perf` as root to count system calls

  --runs N          samples on each side (default 5; 15 with --shapes, and 200
                    with --cost)
  --procs N         worker threads on each side (default: one for each core)
  --scale F         multiplies the length of a sample (default 1); the stalls
                    and `idle` have a fixed length
  --only A,B        runs only these of tokio, gmp, smol and go
  --aside           also runs the rows that are kept aside from tuning
  --baseline PATH   compares with another build of gmp instead of with tokio: a
                    copy of this program or, for the suites that build their
                    own, of the folder that they name
  --built           takes those programs as the last run has built them
  --svg FILE        draws the ratios as a bar chart
  --here            with --only and one full name: takes one sample in this
                    process, for a debugger, and prints its raw figures

  --crowd N         multiplies the tasks, timers or connections at once in
                    spawn-task, spawn-root, yield, timeout and echo (not on go)
  --work A,B        for the shapes: only these µs of work for each poll, of 0,
                    1, 10, 100 and 1000; or `fixed`, each one's point for the mean
  --steps N         for the shapes and overload: arithmetic steps in a µs of
                    work (default: measured)

A filter that matches nothing lists a suite's names.

Microbenchmarks:";

/// Which amounts of work the shapes run with.
pub enum Points {
    All,
    Fixed,
    Listed(Vec<u32>),
}

pub struct Options {
    pub filters: Vec<String>,
    pub runs: usize,
    pub setup: Setup,
    /// Empty for the suite's own.
    pub sides: Vec<Side>,
    pub svg: Option<PathBuf>,
    pub here: bool,
    pub suite: Suite,
    pub built: bool,
    pub points: Points,
    pub aside: bool,
    pub baseline: Option<PathBuf>,
    pub steps: Option<f64>,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Options, String> {
        let mut suites = arguments.iter().filter_map(|it| Suite::of_flag(it));
        let suite = suites.next().unwrap_or(Suite::Micro);
        if suites.any(|other| other != suite) {
            return Err("give one suite at a time".into());
        }
        let mut options: Options = Options {
            filters: Vec::new(),
            runs: suite.default_runs(),
            setup: Setup {
                procs: cores(),
                scale: 1.0,
                crowd: 1,
            },
            sides: Vec::new(),
            svg: None,
            here: false,
            suite,
            built: false,
            points: Points::All,
            aside: false,
            baseline: None,
            steps: None,
        };
        let mut rest: slice::Iter<'_, String> = arguments.iter();
        while let Some(argument) = rest.next() {
            let (flag, attached): (&str, Option<&str>) = match argument.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (argument, None),
            };
            // Cargo puts `--bench` last, where it would pass for a missing value.
            let mut value = || -> Result<&str, String> {
                attached
                    .or_else(|| rest.next().map(String::as_str))
                    .filter(|value| !value.is_empty() && !value.starts_with("--"))
                    .ok_or_else(|| format!("{flag} needs a value; see --help"))
            };
            match flag {
                _ if flag == "--bench" || Suite::of_flag(argument).is_some() => {}
                _ if !suite.takes(flag) => {
                    return Err(format!("{flag} does not go with this suite; see --help"));
                }
                "--built" => options.built = true,
                "--work" => options.points = points(value()?)?,
                "--aside" => options.aside = true,
                "--baseline" => options.baseline = Some(Path::new(".").join(value()?)),
                "--steps" => options.steps = Some(number(flag, value()?, 1.0..=100_000.0)?),
                "--here" => options.here = true,
                "--runs" => options.runs = number(flag, value()?, 1..=1000)?,
                "--procs" => options.setup.procs = number(flag, value()?, 1..=1024)?,
                "--scale" => options.setup.scale = number(flag, value()?, 0.0001..=100.0)?,
                "--crowd" => options.setup.crowd = number(flag, value()?, 1..=100)?,
                "--only" => {
                    options.sides = value()?.split(',').map(side).collect::<Result<_, _>>()?
                }
                "--svg" => options.svg = Some(file_to_write(value()?)?),
                _ if flag.starts_with('-') => {
                    return Err(format!("there is no option {flag:?}; see --help"));
                }
                _ => options.filters.push(argument.clone()),
            }
        }
        let is_micro_only = |side: &Side| matches!(side, Side::Smol | Side::Go);
        if suite != Suite::Micro && options.sides.iter().any(is_micro_only) {
            return Err("only the microbenchmarks run on smol and go".into());
        }
        if options.baseline.is_some() && !options.sides.is_empty() {
            return Err("--baseline chooses the sides; leave out --only".into());
        }
        let runs = |side| options.pair().contains(&side);
        if options.svg.is_some() && !(runs(Side::Tokio) && runs(Side::Gmp)) {
            return Err("--svg draws ratios; run both tokio and gmp".into());
        }
        Ok(options)
    }

    /// The side that gmp is compared with.
    pub fn other(&self) -> Side {
        match self.baseline {
            Some(_) => Side::Baseline,
            None => Side::Tokio,
        }
    }

    /// That side and gmp, unless `--only` has named others.
    pub fn pair(&self) -> Vec<Side> {
        match self.sides.is_empty() {
            true => vec![self.other(), Side::Gmp],
            false => self.sides.clone(),
        }
    }

    /// Takes out the rows that are kept aside, unless they were asked for.
    pub fn leave_aside<T>(
        &self,
        rows: &mut Vec<T>,
        is_aside: fn(&T) -> bool,
    ) -> Result<(), String> {
        rows.retain(|row| self.aside || !is_aside(row));
        match rows.is_empty() {
            true => Err("those rows are kept aside; to judge a change by them, add --aside".into()),
            false => Ok(()),
        }
    }

    /// The rows that the filters name. A filter that names none is a mistake.
    pub fn choose<'a, T>(&self, all: &'a [T], name: fn(&T) -> &str) -> Result<Vec<&'a T>, String> {
        let names: Vec<&str> = all.iter().map(name).collect();
        for filter in &self.filters {
            if !names.iter().any(|name| name.contains(filter)) {
                let names: String = names.join(", ");
                return Err(format!("nothing matches {filter:?}; there are {names}"));
            }
        }
        let wanted = |one: &&T| -> bool {
            self.filters.is_empty() || self.filters.iter().any(|it| name(one).contains(it))
        };
        Ok(all.iter().filter(wanted).collect())
    }

    /// The conditions that the figures hold for.
    pub fn caption(&self) -> String {
        let crowd: String = match self.setup.crowd {
            1 => String::new(),
            crowd => format!(" Crowd: {crowd}."),
        };
        format!(
            "Workers: {}. Cores: {}. Scale: {}.{crowd} Runs: {}, interleaved.",
            self.setup.procs,
            cores(),
            self.setup.scale,
            self.runs
        )
    }
}

pub fn print_help(all: &[Workload], shapes: &[Shape], cases: &[Case]) {
    println!("{HELP}");
    for workload in all {
        println!("  {:<18}{}", workload.name, workload.titles.join("; "));
    }
    println!("\nShapes, with their µs of work and the point for the mean:");
    for Shape {
        name,
        title,
        sweep,
        point,
        aside,
        ..
    } in shapes
    {
        let most = sweep.last().unwrap_or(point);
        let aside = if *aside { ", kept aside" } else { "" };
        println!("  {name:<20}{title} (up to {most}, at {point}{aside})");
    }
    println!("\nCases of overload:");
    for case in cases {
        println!("  {:<18}{}", case.name, case.title);
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn number<T>(flag: &str, text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + fmt::Display,
{
    let parsed: Option<T> = text.parse().ok().filter(|value| range.contains(value));
    let (least, most): (T, T) = range.into_inner();
    parsed.ok_or_else(|| format!("{flag} takes a number from {least} to {most}, not {text:?}"))
}

fn points(text: &str) -> Result<Points, String> {
    if text == "fixed" {
        return Ok(Points::Fixed);
    }
    let listed = (text.split(','))
        .map(|micros| micros.parse().ok().filter(|it| SWEEP.contains(it)))
        .collect::<Option<_>>();
    (listed.map(Points::Listed))
        .ok_or_else(|| format!("--work takes `fixed`, or some of {SWEEP:?}, not {text:?}"))
}

fn side(text: &str) -> Result<Side, String> {
    [Side::Tokio, Side::Gmp, Side::Smol, Side::Go]
        .into_iter()
        .find(|side| side.name() == text)
        .ok_or_else(|| format!("--only takes tokio, gmp, smol or go, not {text:?}"))
}

/// Refuses now what would otherwise fail after minutes of measuring.
fn file_to_write(text: &str) -> Result<PathBuf, String> {
    let path: PathBuf = Path::new(".").join(text);
    if path.is_dir() || !path.parent().is_some_and(Path::is_dir) {
        return Err(format!(
            "--svg takes a file in a folder that exists, not {text:?}"
        ));
    }
    Ok(path)
}
