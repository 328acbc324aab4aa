//! The command line.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, slice, thread};

use crate::shape::{SWEEP, Shape};
use crate::sides::{self, Side};
use crate::sustained::Case;
use crate::workload::{Setup, Workload};

const HELP: &str = "\
Usage: cargo bench --bench versus -- [OPTIONS] [FILTER]...

Runs every workload whose name contains a FILTER, or all of them.

  --runs N          runs of each workload on each side (default 5,
                    and 15 with --shapes)
  --procs N         worker threads on each side (default: one for each core)
  --scale F         multiplies the number of operations or tasks (default 1);
                    the stalls and `idle` have a fixed length
  --crowd N         multiplies the tasks, timers or connections at once in
                    spawn-task, spawn-root, yield, timeout and echo (not on go)
  --only A,B        runs only these of tokio, gmp, smol and go
                    (default: all, and go where it is installed)
  --svg FILE        draws the ratios as a bar chart
  --here            with --only and one full name: makes one run in this
                    process, for a debugger, and prints its raw figures

  --shapes          runs the shapes of real programs instead, on tokio and gmp.
                    These options go with it:
  --work A,B        only these µs of work for each poll, of 0, 1, 10, 100 and
                    1000; or `fixed`, each shape's point for the mean
  --aside           also runs the shapes that are kept aside from tuning
  --baseline FILE   compares with gmp in another build of this program,
                    instead of with tokio
  --steps N         arithmetic steps in a µs of work (default: measured)

  --overload        runs slow polls that keep coming instead, on tokio and gmp.
                    --baseline and --steps go with it too

Workloads:";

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
    pub sides: Vec<Side>,
    pub svg: Option<PathBuf>,
    pub here: bool,
    pub shapes: bool,
    pub overload: bool,
    pub points: Points,
    pub aside: bool,
    pub baseline: Option<PathBuf>,
    pub steps: Option<f64>,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Options, String> {
        let shapes = arguments.iter().any(|it| it == "--shapes");
        let overload = arguments.iter().any(|it| it == "--overload");
        let in_pairs = shapes || overload;
        let mut options: Options = Options {
            filters: Vec::new(),
            runs: if shapes { 15 } else { 5 },
            setup: Setup {
                procs: cores(),
                scale: 1.0,
                crowd: 1,
            },
            sides: Vec::new(),
            svg: None,
            here: false,
            shapes,
            overload,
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
                "--shapes" if overload => {
                    return Err("give --shapes or --overload, not both".into());
                }
                "--bench" | "--shapes" | "--overload" => {}
                "--baseline" | "--steps" if !in_pairs => {
                    return Err(format!("{flag} goes with --shapes or --overload"));
                }
                "--work" | "--aside" if !shapes => {
                    return Err(format!("{flag} is for the shapes; add --shapes"));
                }
                "--crowd" | "--svg" if in_pairs => {
                    return Err(format!("{flag} does not go with --shapes or --overload"));
                }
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
        if in_pairs && !options.here && !options.sides.is_empty() {
            return Err("these run in pairs; --only goes with them only beside --here".into());
        }
        if options.sides.is_empty() && !in_pairs {
            options.sides = Side::ALL.into();
            (options.sides).retain(|&side| side != Side::Go || sides::has_go());
        }
        if options.setup.crowd > 1 {
            options.sides.retain(|&side| side != Side::Go);
        }
        let has_both: bool =
            options.sides.contains(&Side::Tokio) && options.sides.contains(&Side::Gmp);
        if options.svg.is_some() && !has_both {
            return Err("--svg draws ratios; give --only both tokio and gmp".into());
        }
        Ok(options)
    }

    /// The workloads or shapes that the filters name. A filter that names none is a mistake.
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
            "Workers: {}. Cores: {}. Scale: {}.{crowd} Runs: {}, interleaved; figures are medians.",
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
    Side::ALL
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
