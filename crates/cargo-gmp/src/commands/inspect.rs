//! `cargo gmp tasks`, `stalls` and `trace`, which look into a running process.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use crate::attach::{Answer, PATIENCE, Process, plain};
use crate::{report_file, view};

/// A process serves no more requests at a time.
const MOST_RUNTIMES: usize = 256;

/// Shows where each task of a running process waits, and its deadlocks
///
/// The process needs nothing switched on, and goes on serving. Each task is woken once. Of more
/// than 32,768 in a runtime, a sample is.
///
/// Polls that hold a thread come first. A wait counts from the start of the task's last poll. For a
/// `FuturesUnordered`, it shows the line that awaits the whole set. It shows only the spawn site of
/// a task that keeps no waker, or that has not answered after 10 s.
#[derive(Args)]
pub struct Tasks {
    /// The id of the process
    pid: u32,
    /// Give up on an answer that takes longer. Each runtime may take 10 s
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
}

/// Prints the stacks of a running process's polls that block or compute
///
/// For a poll that is stuck already, the time counts from now.
///
/// Each stack is reported at once, and then at most every 2 seconds, with its count and its longest
/// stall. All stacks together get 20 reports in that time. Times are lower bounds, and a poll that
/// ends within one and a half thresholds may be missed.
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
        let answer = Process::find(self.pid)?.ask("tasks")?;
        print(answer.within(Duration::from_secs(self.seconds.into())))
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
            answer.stop_after(seconds)?;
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
        let runtimes: Vec<u64> = process
            .ask("runtimes")?
            .within(PATIENCE)
            .take(MOST_RUNTIMES)
            .map(|line| text(line)?.parse().map_err(io::Error::other))
            .collect::<io::Result<_>>()?;
        ensure!(!runtimes.is_empty(), "its runtimes have shut down");
        // All are asked first, so that a refusal empties no file.
        let ask = |runtime: &u64| process.ask(&format!("trace {runtime}"));
        let answers: Vec<Answer> = runtimes.iter().map(ask).collect::<Result<_>>()?;
        let (mut copies, total) = (Vec::new(), Arc::new(AtomicU64::new(0)));
        for (answer, number) in answers.into_iter().zip(1..) {
            let path = numbered(&output, number);
            let file = report_file::create(&path)?;
            answer.stop_after(seconds)?;
            let total = total.clone();
            let copy = move || copy_trace(answer, file, &total);
            copies.push((thread::spawn(copy), path));
        }
        eprintln!(
            "cargo gmp: recording process {} for {seconds} s",
            process.id
        );
        for (copy, path) in copies {
            let copied = copy.join().expect("a copy does not panic");
            if copied.with_context(|| format!("the trace in {path:?} is cut off"))? {
                eprintln!("cargo gmp: {path:?} ends early, at the limit of 1 GiB for all files");
            }
            println!("{}", path.display());
        }
        Ok(())
    }
}

/// True if the trace has stopped at its limit. `total` counts the bytes of all of the command's.
fn copy_trace(mut answer: Answer, file: impl Write, total: &AtomicU64) -> io::Result<bool> {
    let (mut file, mut is_full) = (BufWriter::new(file), false);
    while let Some(line) = answer.next().transpose()? {
        let size = total.fetch_add(line.len() as u64, Relaxed);
        // After a stop, each runtime sends the events that it holds and ends its file.
        if size > 2 * view::LARGEST {
            return Err(io::Error::other("the process sends more than 2 GiB"));
        }
        if size > view::LARGEST && !is_full {
            answer.stop()?;
            is_full = true;
        }
        is_full |= line.starts_with(br#"{"ph":"M","name":"gmp_full""#);
        file.write_all(&line)?;
        // A command that is interrupted then leaves all that it has been sent.
        if answer.is_drained() {
            file.flush()?;
        }
    }
    file.flush().map(|()| is_full)
}

fn text(line: io::Result<Vec<u8>>) -> io::Result<String> {
    Ok(plain(
        String::from_utf8_lossy(&line?).trim_end_matches('\n'),
    ))
}

fn print(mut answer: impl Iterator<Item = io::Result<Vec<u8>>>) -> Result<()> {
    match answer.try_for_each(|line| writeln!(io::stdout(), "{}", text(line)?)) {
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

#[cfg(all(test, unix))]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// A trace that has begun, and the process's end of it.
    fn trace() -> (Answer, UnixStream) {
        let (own, mut process) = UnixStream::pair().unwrap();
        process.write_all(b"[\n").unwrap();
        process.set_read_timeout(Some(PATIENCE)).unwrap();
        let own = File::from(OwnedFd::from(own));
        (Answer::of(own.try_clone().unwrap(), own), process)
    }

    #[test]
    fn a_trace_ends_whole_once_all_files_have_reached_the_limit() {
        let (answer, mut process) = trace();
        thread::spawn(move || {
            process.read_exact(&mut [0])?;
            process.write_all(b"]\n\0\n")
        });
        let (total, mut file) = (AtomicU64::new(view::LARGEST + 1), Vec::new());
        assert!(copy_trace(answer, &mut file, &total).unwrap());
        assert_eq!(file, b"[\n]\n");
    }

    #[test]
    fn a_process_that_does_not_stop_is_cut_off() {
        let ((answer, mut process), total) = (trace(), AtomicU64::new(2 * view::LARGEST));
        process.write_all(b"more\n\0\n").unwrap();
        assert!(copy_trace(answer, io::sink(), &total).is_err());
    }
}
