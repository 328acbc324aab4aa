//! `cargo gmp tasks`, `stalls` and `trace`, which look into a running process.

use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use crate::attach::{Answer, Process, plain};
use crate::{report_file, view};

/// Shows where each task of a running process waits, and its deadlocks
///
/// The process needs nothing switched on, and goes on serving. Each task is woken once. Of more
/// than 32,768 in a runtime, a sample is.
#[derive(Args)]
pub struct Tasks {
    /// The id of the process
    pid: u32,
}

/// Prints the stacks of a running process's polls that block or compute
///
/// It sees polls that begin from now on; `cargo gmp tasks` shows one that is stuck already.
#[derive(Args)]
pub struct Stalls {
    /// The id of the process
    pid: u32,
    /// Report polls of at least so many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    threshold: u16,
    /// Watch for so long, and not until interrupted
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    seconds: Option<u16>,
}

/// Records a timeline of a running process
///
/// `cargo gmp view` turns a trace into a page.
#[derive(Args)]
pub struct Trace {
    /// The id of the process
    pid: u32,
    /// Record for so long
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
    /// The file to write, if not gmp-PID.json. A second runtime gets gmp-PID.2.json, and so on
    #[arg(long, value_name = "TRACE")]
    output: Option<PathBuf>,
}

impl Tasks {
    pub fn run(self) -> Result<()> {
        print(Process::find(self.pid)?.ask("tasks")?)
    }
}

impl Stalls {
    pub fn run(self) -> Result<()> {
        let Stalls {
            pid,
            threshold,
            seconds,
        } = self;
        let answer = Process::find(pid)?.ask(&format!("stalls {threshold}"))?;
        eprintln!("cargo gmp: watching process {pid} for polls of {threshold} ms or more");
        if let Some(seconds) = seconds {
            stop_after(&answer, seconds)?;
        }
        print(answer)
    }
}

impl Trace {
    pub fn run(self) -> Result<()> {
        let Trace {
            pid,
            seconds,
            output,
        } = self;
        let process = Process::find(pid)?;
        let output = output.unwrap_or_else(|| format!("gmp-{pid}.json").into());
        let runtimes: Vec<String> = process
            .ask("runtimes")?
            .lines()
            .collect::<io::Result<_>>()?;
        ensure!(!runtimes.is_empty(), "its runtimes have shut down");
        // All are asked first, so that a refusal empties no file.
        let ask = |runtime: &String| process.ask(&format!("trace {runtime}"));
        let answers: Vec<Answer> = runtimes.iter().map(ask).collect::<Result<_>>()?;
        let mut copies = Vec::new();
        for (answer, number) in answers.into_iter().zip(1..) {
            let path = numbered(&output, number);
            let file = report_file::create(&path)?;
            stop_after(&answer, seconds)?;
            copies.push((thread::spawn(move || copy_trace(answer, file)), path));
        }
        eprintln!(
            "cargo gmp: recording process {} for {seconds} s",
            process.id
        );
        for (copy, path) in copies {
            let copied = copy.join().expect("a copy does not panic");
            if copied.with_context(|| format!("cannot write {path:?}"))? {
                eprintln!("cargo gmp: {path:?} has reached the limit of 1 GiB, and ends there");
            }
            println!("{}", path.display());
        }
        Ok(())
    }
}

/// True if the trace has stopped at its limit.
fn copy_trace(answer: Answer, file: impl Write) -> io::Result<bool> {
    let (mut answer, mut file) = (answer.take(view::LARGEST), BufWriter::new(file));
    let (mut line, mut is_full) = (Vec::new(), false);
    while answer.read_until(b'\n', &mut line)? > 0 {
        is_full |= line.starts_with(br#"{"ph":"M","name":"gmp_full""#);
        file.write_all(&line)?;
        line.clear();
        // A command that is interrupted then leaves all that it has been sent.
        if answer.get_ref().buffer().is_empty() {
            file.flush()?;
        }
    }
    file.flush().map(|()| is_full)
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
