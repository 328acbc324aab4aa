//! `cargo gmp tasks`, `stalls` and `trace`, which look into a running process.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Subcommand;
use crate::arguments::Arguments;
use crate::attach::{Answer, Process, plain};

pub(super) const TASKS: Subcommand = Subcommand {
    name: "tasks",
    summary: "Shows where each task of a running process waits, and its deadlocks",
    help: "\
Usage: cargo gmp tasks PID

The process needs nothing switched on, and goes on serving. Each task is woken once. Of more than
32,768 in a runtime, a sample is.",
    run: tasks,
};

pub(super) const STALLS: Subcommand = Subcommand {
    name: "stalls",
    summary: "Prints the stacks of a running process's polls that block or compute",
    help: "\
Usage: cargo gmp stalls PID [--threshold MS] [--seconds N]

It reports polls of at least MS milliseconds, by default 10, for N seconds or until it is
interrupted. It sees polls that begin from now on; `cargo gmp tasks` shows one that is stuck already.",
    run: stalls,
};

pub(super) const TRACE: Subcommand = Subcommand {
    name: "trace",
    summary: "Records a timeline of a running process",
    help: "\
Usage: cargo gmp trace PID [--seconds N] [--output TRACE]

It records for N seconds, by default 5, in TRACE, by default gmp-PID.json. A second runtime gets
gmp-PID.2.json, and so on. `cargo gmp view` turns a trace into a page.",
    run: trace,
};

fn tasks(arguments: Arguments) -> Result<()> {
    print(process("tasks", &arguments)?.ask("tasks")?)
}

fn stalls(mut arguments: Arguments) -> Result<()> {
    let threshold = arguments
        .take_number("--threshold", 1..=u16::MAX)?
        .unwrap_or(10);
    let seconds = arguments.take_number("--seconds", 1..=u16::MAX)?;
    let process = process("stalls", &arguments)?;
    let answer = process.ask(&format!("stalls {threshold}"))?;
    let id = process.id;
    eprintln!("cargo gmp: watching process {id} for polls of {threshold} ms or more");
    if let Some(seconds) = seconds {
        stop_after(&answer, seconds)?;
    }
    print(answer)
}

fn trace(mut arguments: Arguments) -> Result<()> {
    let seconds = arguments
        .take_number("--seconds", 1..=u16::MAX)?
        .unwrap_or(5);
    let output = arguments.take("--output")?;
    let process = process("trace", &arguments)?;
    let output = PathBuf::from(output.unwrap_or(format!("gmp-{}.json", process.id)));
    let runtimes: Vec<String> = process
        .ask("runtimes")?
        .lines()
        .collect::<io::Result<_>>()?;
    ensure!(!runtimes.is_empty(), "its runtimes have shut down");
    // All are asked first, so that a refusal empties no file.
    let ask = |runtime: &String| process.ask(&format!("trace {runtime}"));
    let answers: Vec<Answer> = runtimes.iter().map(ask).collect::<Result<_>>()?;
    let mut copies = Vec::new();
    for (mut answer, number) in answers.into_iter().zip(1..) {
        let path = numbered(&output, number);
        let mut file = File::create(&path).with_context(|| format!("cannot write {path:?}"))?;
        stop_after(&answer, seconds)?;
        copies.push((
            thread::spawn(move || io::copy(&mut answer, &mut file)),
            path,
        ));
    }
    eprintln!(
        "cargo gmp: recording process {} for {seconds} s",
        process.id
    );
    for (copy, path) in copies {
        (copy.join().expect("a copy does not panic"))
            .with_context(|| format!("cannot write {path:?}"))?;
        println!("{}", path.display());
    }
    Ok(())
}

fn process(subcommand: &str, arguments: &Arguments) -> Result<Process> {
    match (&arguments.head[..], &arguments.tail[..]) {
        ([id], []) if id.parse::<u32>().is_ok() => Process::find(id.parse()?),
        _ => bail!("{subcommand} takes one process id. See `cargo gmp {subcommand} --help`"),
    }
}

/// The process then sends what it has left, and hangs up.
fn stop_after(answer: &Answer, seconds: u16) -> Result<()> {
    let stream = answer.get_ref().try_clone()?;
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(seconds.into()));
        stream.shutdown(Shutdown::Write)
    });
    Ok(())
}

fn print(answer: Answer) -> Result<()> {
    let mut lines = answer.split(b'\n');
    let print =
        |line: Vec<u8>| writeln!(io::stdout(), "{}", plain(&String::from_utf8_lossy(&line)));
    match lines.try_for_each(|line| print(line?)) {
        // As after `| head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("the report is cut off"),
    }
}

fn numbered(path: &Path, number: u32) -> PathBuf {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    match number {
        1 => path.to_owned(),
        _ => path.with_extension(format!("{number}.{extension}").trim_end_matches('.')),
    }
}
