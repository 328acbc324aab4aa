//! `cargo gmp compare`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Subcommand;
use crate::arguments::Arguments;
use crate::files;
use crate::measure::{self, Load, Run};
use crate::program::Program;
use crate::project::Project;
use crate::shim::Source;
use crate::side::Sides;
use crate::table::{self, Table};

pub(super) const SUBCOMMAND: Subcommand = Subcommand {
    name: "compare",
    summary: "Builds the program on tokio and on gmp, and measures both",
    help: "\
Usage: cargo gmp compare [OPTIONS] [-- cargo run [ITS OPTIONS] [-- PROGRAM ARGUMENTS]]

After `--` comes the command that you run the program with (default: cargo run --release).

  --runs N              runs on each side (default 5)
  --load COMMAND        for a server: a shell command that loads it, and then ends
  --port PORT           with --load: the loopback port that the server opens
  --wait SECONDS        how long it may take to open it (default 30)
  --gmp-env NAME=VALUE  a variable for the gmp side alone, such as GMP_MAXPROCS=4; may repeat
  --json                print the figures of every run as JSON, in place of the table
  --gmp PATH|GIT-URL    the gmp to use, if not the one that cargo-gmp was built from

Example:
  cargo gmp compare --port 3000 --load 'wrk --latency -d5s http://127.0.0.1:3000/' \\
      -- cargo run --release --bin server",
    run: compare,
};

fn compare(mut arguments: Arguments) -> Result<()> {
    let runs: u16 = arguments.take_number("--runs", 1..=1000)?.unwrap_or(5);
    let load: Option<Load> = take_load(&mut arguments)?;
    let variables = take_variables(&mut arguments)?;
    let as_json = arguments.take_flag("--json");
    let source: Source = Source::choose(arguments.take("--gmp")?)?;
    if let Some(word) = arguments.head.first() {
        bail!(
            "compare has no option {word:?}. Cargo's options go after `--`, as in \
             `cargo gmp compare -- cargo run --release --bin NAME`"
        );
    }
    let mut command: Arguments = cargo_run(arguments.tail)?;

    let project: Project = Project::find(&mut command)?;
    let sides: Sides<'_> = Sides::prepare(&project, &source)?;
    let mut programs = [
        Program::build(&sides.tokio, &command.head)?,
        Program::build(&sides.gmp, &command.head)?,
    ];
    programs[1].set_variables(variables);
    if !programs[0].optimised {
        eprintln!("warning: this build is not optimised, so it says little. Add --release.");
    }

    let logs: PathBuf = project.scratch().join("logs");
    files::remove(&logs)?;
    files::create_folder(&logs)?;
    let results: [Vec<Run>; 2] = take_turns(&programs, &command.tail, load.as_ref(), runs, &logs)?;
    let table = Table::new(&results[0], &results[1]);
    if as_json {
        let report = json!({
            "links": { "tokio": programs[0].proof, "gmp": programs[1].proof },
            "figures": table.to_json(),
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

fn take_variables(arguments: &mut Arguments) -> Result<Vec<(String, OsString)>> {
    let split = |setting: &String| match setting.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.into())),
        _ => bail!("--gmp-env takes NAME=VALUE, as in GMP_MAXPROCS=4, not {setting:?}"),
    };
    arguments.take_all("--gmp-env")?.iter().map(split).collect()
}

fn take_load(arguments: &mut Arguments) -> Result<Option<Load>> {
    let port: Option<u16> = arguments.take_number("--port", 1..=u16::MAX)?;
    let wait: Option<u16> = arguments.take_number("--wait", 1..=3600)?;
    let patience: Duration = Duration::from_secs(wait.unwrap_or(30).into());
    match (arguments.take("--load")?, port) {
        (Some(command), Some(port)) => Ok(Some(Load {
            command,
            port,
            patience,
        })),
        (Some(_), None) => bail!("--load needs --port, the port on which the server listens"),
        (None, None) if wait.is_none() => Ok(None),
        (None, _) => bail!("--port and --wait need --load, the command that loads the server"),
    }
}

/// The options and program arguments of the user's `cargo run`.
fn cargo_run(mut words: Vec<OsString>) -> Result<Arguments> {
    if words.is_empty() {
        words = vec!["run".into(), "--release".into()];
    }
    let mut command: Arguments = Arguments::new(words)?;
    command.take_word(&["cargo"]);
    ensure!(
        command.take_word(&["run", "r"]),
        "compare builds the program itself, so it needs a `cargo run` command after `--`, as in \
         `cargo gmp compare -- cargo run --release -- ARGUMENTS`"
    );
    Ok(command)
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
    let mut loaded: bool = false;
    for (program, runs) in programs.iter().zip(results) {
        if let Some(output) = runs.last().and_then(|run| run.load_output.as_ref()) {
            println!(
                "\nThe load command's last run on {}:",
                program.runtime.name()
            );
            for line in output.lines() {
                println!("    {line}");
            }
            loaded = true;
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
    if loaded {
        println!(
            "Wall time is the load command's. CPU time, memory, threads and switches are the server's:"
        );
        println!("if the load runs for a fixed time, weigh them against the requests served.");
    }
    for warning in table.warnings() {
        println!("{warning}");
    }
}
