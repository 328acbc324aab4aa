//! `cargo gmp compare`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, CommandFactory, Parser, value_parser};
use serde_json::json;

use crate::arguments::{self, CargoLine};
use crate::files;
use crate::measure::{self, Load, Run};
use crate::program::Program;
use crate::project::Project;
use crate::side::Sides;
use crate::source::SourceOption;
use crate::table::{self, Table};

/// Builds the program on tokio and on gmp, and measures both
///
/// The two take turns. A server is started anew for each run, and gets SIGTERM after the load, and
/// SIGKILL 5 seconds later. However compare ends, all that it has started ends too, but for a
/// process that has left its process group. Each run's output is kept under target/gmp.
///
/// The program runs in the current folder, with no input. It gets CARGO_MANIFEST_DIR and the `[env]`
/// of your Cargo configuration, but no `runner` and no library path. Export LD_LIBRARY_PATH if a
/// build script makes a shared library.
///
/// Requests a second, latencies and errors come from the load's own report. Errors are failed
/// requests and statuses from 400 up (from 300 for ab), and are not subtracted from the rate. CPU
/// time, peak memory and context switches come from `wait4`, for the program and the children that
/// it has waited for. The warm-up's CPU time is taken off. Threads are counted every 10 ms, on Linux.
///
/// With --json, `figures` has a key such as `latency_p99_seconds` for each row. Its value has
/// `ratio`, `runs_overlap`, and for `tokio` and `gmp` the `median` and all `runs`. `loads` has each
/// load's `command` and `figures`. The other keys are `links`, `warnings` and `logs`.
#[derive(Args)]
#[command(after_help = "\
Cargo's options go after `--`, as in:
  cargo gmp compare --port 3000 --load 'wrk --latency -d5s http://127.0.0.1:3000/' \\
      -- cargo run --release --bin server")]
pub struct Compare {
    /// Runs on each side
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..=1000))]
    runs: u16,
    /// For a server: a shell command that loads it, and then ends. Several run at once
    #[arg(long, value_name = "COMMAND", requires = "port")]
    load: Vec<String>,
    /// Run the loads for so long before each measured run
    #[arg(long, value_name = "SECONDS", requires = "load", default_value_t = 0, value_parser = value_parser!(u16).range(..=3600))]
    warm_up: u16,
    /// With --load: the loopback port that the server opens
    #[arg(long, requires = "load", value_parser = value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// How long it may take to open it
    #[arg(long, value_name = "SECONDS", requires = "load", default_value_t = 30, value_parser = value_parser!(u16).range(1..=3600))]
    wait: u16,
    /// A variable for the gmp side alone, such as GMP_MAXPROCS=4; may repeat
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    gmp_env: Vec<(String, OsString)>,
    /// Print the figures of every run as JSON, in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gmp: SourceOption,
    /// The command that you run the program with [default: cargo run --release]
    #[arg(last = true, value_name = "CARGO RUN")]
    command: Vec<OsString>,
}

/// The user's `cargo run`.
#[derive(Parser)]
#[command(bin_name = "cargo run", no_binary_name = true)]
struct CargoRun {
    #[command(flatten)]
    line: CargoLine,
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let load = self.port.map(|port| Load {
            commands: self.load.clone(),
            warm_up: Duration::from_secs(self.warm_up.into()),
            port,
            patience: Duration::from_secs(self.wait.into()),
        });
        let source = self.gmp.source()?;
        let command = cargo_run(self.command)?;
        let options = command.options()?;

        let project = Project::find(&command)?;
        let sides: Sides<'_> = Sides::prepare(&project, &source)?;
        let mut programs = [
            Program::build(&sides.tokio, &options)?,
            Program::build(&sides.gmp, &options)?,
        ];
        programs[1].set_variables(self.gmp_env);
        if !programs[0].optimised {
            eprintln!("warning: this build is not optimised, so it says little. Add --release.");
        }

        let logs: PathBuf = project.scratch().join("logs");
        files::remove(&logs)?;
        files::create_folder(&logs)?;
        let results: [Vec<Run>; 2] = take_turns(
            &programs,
            command.program_arguments(),
            load.as_ref(),
            self.runs,
            &logs,
        )?;
        let table = Table::new(&results[0], &results[1], &self.load);
        if self.json {
            let report = json!({
                "links": { "tokio": programs[0].proof, "gmp": programs[1].proof },
                "figures": table.figures_json(),
                "loads": table.loads_json(),
                "warnings": table.warnings(),
                "logs": logs.to_string_lossy(),
            });
            println!("{report:#}");
        } else {
            report(&programs, &results, &table);
            println!("The output of every run is in {}", logs.display());
        }
        Ok(())
    }
}

fn variable(setting: &str) -> Result<(String, OsString)> {
    match setting.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.into())),
        _ => bail!("it takes NAME=VALUE, as in GMP_MAXPROCS=4"),
    }
}

fn cargo_run(mut words: Vec<OsString>) -> Result<CargoLine> {
    if words.is_empty() {
        words = vec!["run".into(), "--release".into()];
    }
    let mut words = words.into_iter().peekable();
    words.next_if_eq("cargo");
    ensure!(
        words
            .next()
            .is_some_and(|word| word == "run" || word == "r"),
        "compare builds the program itself, so it needs a `cargo run` command after `--`, as in \
         `cargo gmp compare -- cargo run --release -- ARGUMENTS`"
    );
    let words = arguments::ours_first(&CargoRun::command(), words.collect());
    Ok(CargoRun::try_parse_from(words)?.line)
}

/// The sides also take turns at going first, so that a drift in the machine favours neither.
fn take_turns(
    programs: &[Program; 2],
    arguments: &[OsString],
    load: Option<&Load>,
    runs: u16,
    logs: &Path,
) -> Result<[Vec<Run>; 2]> {
    let mut results: [Vec<Run>; 2] = [Vec::new(), Vec::new()];
    let mut order: [usize; 2] = [0, 1];
    for number in 1..=runs {
        for side in order {
            let name: &str = programs[side].runtime.name();
            eprint!("cargo gmp: run {number} of {runs} on {name:<5} ... ");
            let log: PathBuf = logs.join(format!("{name}-{number}"));
            let _hint: Option<mpsc::Sender<()>> =
                (number == 1 && side == 0 && load.is_none()).then(hint_if_endless);
            let run: Run = measure::run(&programs[side], arguments, load, &log)
                .inspect_err(|_| eprintln!("failed"))
                .with_context(|| format!("run {number} on {name} failed"))?;
            eprintln!("{}", table::seconds(run.wall.as_secs_f64()));
            results[side].push(run);
        }
        order.reverse();
    }
    Ok(results)
}

/// A server that was given no load would run for ever. Says so, unless the result is dropped soon.
fn hint_if_endless() -> mpsc::Sender<()> {
    let (running, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(Duration::from_secs(20)) == Err(RecvTimeoutError::Timeout) {
            eprint!("(still running; a server needs --load and --port) ");
        }
    });
    running
}

fn report(programs: &[Program; 2], results: &[Vec<Run>; 2], table: &Table) {
    for (program, runs) in programs.iter().zip(results) {
        let last = runs.last().into_iter().flat_map(|run| &run.loads);
        for (load, number) in last.zip(1..) {
            println!(
                "\nThe last run of load {number} on {}:",
                program.runtime.name()
            );
            for line in load.output.lines() {
                println!("    {line}");
            }
        }
    }
    println!();
    for program in programs {
        println!(
            "The {} side links {}",
            program.runtime.name(),
            program.proof
        );
    }
    println!();
    table.print();
    let loads = results[0][0].loads.len();
    if loads > 0 {
        println!(
            "Wall time is the load's. CPU time, memory, threads and switches are the server's:"
        );
        println!("if the load runs for a fixed time, weigh them against the requests served.");
    }
    if loads == 1 {
        println!(
            "One kind of request often ties. gmp gains most where quick ones run beside slow ones:\n\
             give each kind a --load of its own, and add --warm-up 2."
        );
    }
    for warning in table.warnings() {
        println!("{warning}");
    }
}
