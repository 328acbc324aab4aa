//! gmp against tokio: `cargo bench --bench versus`, or `-- --help` for the options.
//!
//! `workloads/` is compiled three times, with `rt` naming gmp, tokio and smol, and `go/` has the
//! same workloads in Go. Every run is a process of its own with a fresh runtime, so no side
//! inherits another's heap or threads. The sides take turns, in an order that keeps reversing.
//!
//! `shapes/` is compiled for gmp and tokio, and `--shapes` runs it through [`sweep`]. So is
//! `overload/`, which `--overload` runs through [`sustained`].

// Including one module twice is the point.
#![allow(clippy::duplicate_mod)]

mod chart;
mod options;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(not(unix), path = "os/other.rs")]
mod os;
mod report;
mod scorecard;
mod shape;
mod sides;
mod smol_face;
mod sustained;
mod sweep;
mod work;
mod workload;

#[path = "."]
mod on_gmp {
    use gmp as rt;
    pub mod overload;
    pub mod shapes;
    pub mod workloads;
}

#[path = "."]
mod on_tokio {
    use tokio as rt;
    pub mod overload;
    pub mod shapes;
    pub mod workloads;
}

#[path = "."]
// Its instants are std's own.
#[allow(clippy::useless_conversion)]
mod on_smol {
    use crate::smol_face as rt;
    pub mod workloads;
}

use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use options::Options;
use report::{Row, Summary};
use sides::Side;
use workload::{Setup, Workload};

/// No run at scale 1 comes near this, unless it hangs.
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    // `cargo test --all-targets` starts benchmarks too, but only `cargo bench` passes this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        eprintln!("versus: nothing measured; use `cargo bench --bench versus`, or pass --bench");
        return ExitCode::SUCCESS;
    }
    // One worker would turn gmp's rescue off, and no figure should be without its cost.
    if env::var_os("GMP_RETAKE").is_none() {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var("GMP_RETAKE", "all") };
    }
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[String]) -> Result<(), String> {
    if arguments.iter().any(|it| it == "--help" || it == "-h") {
        options::print_help(
            on_gmp::workloads::ALL,
            on_gmp::shapes::ALL,
            on_gmp::overload::ALL,
        );
        return Ok(());
    }
    let options: Options = Options::parse(arguments)?;
    if options.shapes {
        return sweep::run(&options);
    }
    if options.overload {
        return sustained::run(&options);
    }
    if options.here {
        return run_here(&options);
    }
    let chosen: Vec<&Workload> = options.choose(on_gmp::workloads::ALL, |it| it.name)?;
    if options.sides.contains(&Side::Go) {
        sides::build_go()?;
    }

    println!("{}", options.caption());
    let mut rows: Vec<Row> = Vec::new();
    for workload in chosen {
        let heading: &str = workload.kind.heading();
        if rows.last().map(|row| row.kind.heading()) != Some(heading) {
            report::print_heading(heading);
        }
        for row in compare(workload, &options)? {
            report::print_row(&row);
            rows.push(row);
        }
    }
    report::print_means(&rows);

    if let Some(path) = &options.svg {
        fs::write(path, chart::draw(&rows, &options.caption()))
            .map_err(|error| format!("cannot write the chart to {}: {error}", path.display()))?;
    }
    Ok(())
}

/// Runs one workload on each side in turn, and gives a row for each figure that it measures.
fn compare(workload: &Workload, options: &Options) -> Result<Vec<Row>, String> {
    let mut results: Vec<(Side, Vec<f64>)> = Vec::new();
    let mut order: Vec<Side> = options.sides.clone();
    order.retain(|side| side.fits(workload.name));
    for _ in 0..options.runs {
        for &side in &order {
            results.push((side, run_in_child(workload, side, options)?));
        }
        order.reverse();
    }
    let summarise = |wanted: Side, index: usize| -> Option<Summary> {
        let of_side = results.iter().filter(|(side, _)| *side == wanted);
        Summary::of(of_side.filter_map(|(_, figures)| figures.get(index).copied()))
    };
    let rows = workload
        .titles
        .iter()
        .enumerate()
        .map(|(index, title)| Row {
            name: workload.name,
            title,
            kind: workload.kind,
            unit: workload.unit,
            tokio: summarise(Side::Tokio, index),
            gmp: summarise(Side::Gmp, index),
            smol: summarise(Side::Smol, index),
            go: summarise(Side::Go, index),
        });
    Ok(rows.collect())
}

fn run_in_child(workload: &Workload, side: Side, options: &Options) -> Result<Vec<f64>, String> {
    let failed = |cause: String| format!("{} on {}: {cause}", workload.name, side.name());
    let mut command = (side.command(workload.name, options.setup))
        .map_err(|error| failed(format!("cannot find this program: {error}")))?;
    sides::figures(&mut command).map_err(failed)
}

/// Makes one run in this process, and prints its figures, one a line.
fn run_here(options: &Options) -> Result<(), String> {
    let usage: &str = "--here takes --only with one Rust runtime, and one workload's full name";
    let all: &[Workload] = match options.sides[..] {
        [Side::Tokio] => on_tokio::workloads::ALL,
        [Side::Gmp] => on_gmp::workloads::ALL,
        [Side::Smol] => on_smol::workloads::ALL,
        _ => return Err(usage.into()),
    };
    let workload: &Workload = all
        .iter()
        .find(|workload| options.filters == [workload.name])
        .ok_or(usage)?;

    start_watchdog(options.setup);
    for figure in (workload.run)(options.setup) {
        println!("{figure}");
    }
    Ok(())
}

fn start_watchdog(setup: Setup) {
    let patience: Duration = PATIENCE.mul_f64(setup.scale.max(1.0));
    thread::spawn(move || {
        thread::sleep(patience);
        eprintln!("error: the run hangs: no result after {patience:?}");
        process::exit(1);
    });
}
