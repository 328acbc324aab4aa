//! gmp against tokio: `cargo bench --bench versus`, or `-- --help` for the options.
//!
//! Each of the [`suites`] makes cases, the [`rig`] takes their samples, and [`report`] prints them.
//! A sample is a process of its own, so no side inherits another's heap or threads.
//!
//! `workloads/` is compiled three times, with `rt` naming gmp, tokio and smol, and `shapes/` and
//! `overload/` for the first two. The other suites build a package beside this folder on each.

// Including one module twice is the point.
#![allow(clippy::duplicate_mod)]

mod chart;
mod options;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(not(unix), path = "os/other.rs")]
mod os;
mod report;
mod rig;
mod shape;
mod sides;
mod smol_face;
mod suites;
mod sustained;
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
use workload::Setup;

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
    if options.here {
        start_watchdog(options.setup);
        for figure in options.suite.sample_here(&options)? {
            println!("{figure}");
        }
        return Ok(());
    }
    let rows = rig::run(options.suite.cases(&options)?, &options)?;
    if let Some(path) = &options.svg {
        fs::write(path, chart::draw(&rows, &options))
            .map_err(|error| format!("cannot write the chart to {}: {error}", path.display()))?;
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
