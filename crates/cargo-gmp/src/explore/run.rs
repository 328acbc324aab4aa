//! One test, once, in a process of its own. gmp's `src/explore/on/settings.rs` has the protocol.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::job::{GLANCE, Job};

/// gmp ends a run after ten times its limit in real time. Beyond this the process is wedged.
const WEDGED_FACTOR: u32 = 12;

/// Nothing marks the end of a later panic's message, or of one from a program's own hook.
const MOST_PANIC_LINES: usize = 10;

pub struct Test {
    pub program: PathBuf,
    pub name: String,
    pub one_thread: bool,
    pub limit: Duration,
    /// How many copies of it may run at once.
    pub processes: usize,
}

/// Where the schedule leaves its usual course, and for whom, in gmp's numbers.
#[derive(Clone, Copy)]
pub struct Switch {
    pub at: u64,
    /// If that one cannot run, as zero never can, it is the next in line.
    pub to: u64,
}

#[derive(Clone, Copy)]
pub enum Schedule<'a> {
    /// As under `cargo gmp test`.
    Plain,
    Seed(u64),
    /// The seed, while a test attribute's runtime keeps its one thread.
    OneThread(u64),
    /// These switches, and the seed's choices for `select!`.
    Script(u64, &'a [Switch]),
    /// The same, with the story and the dump, which take time.
    Explained(u64, &'a [Switch]),
}

#[derive(Clone, PartialEq)]
pub enum Failure {
    /// With the place of the last panic, if there was one.
    Exit(ExitStatus, Option<String>),
    Hang,
    Limit,
}

#[derive(Default)]
pub struct Outcome {
    pub failure: Option<Failure>,
    pub took: Duration,
    pub cpu: Duration,
    pub output: String,
    pub starts_runtime: bool,
    /// A runtime with one thread has been given several workers.
    pub is_widened: bool,
    pub switches: Vec<Switch>,
    pub story: BTreeMap<u64, String>,
    pub dump: String,
}

impl Test {
    pub fn run(&self, schedule: Schedule<'_>) -> Result<Outcome> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let folder = folder.path();
        let output = File::create(folder.join("output"))?;
        let mut command = Command::new(&self.program);
        // With one thread libtest waits with no time limit, so gmp can tell a hang at once.
        (command.args(["--include-ignored", "--nocapture", "--test-threads=1"]))
            .args(["--exact", &self.name])
            .env("GMP_EXPLORE", self.keys(schedule, folder)?)
            .env("GMP_EXPLORE_DIR", folder)
            .env("GMP_ATTACH", "0")
            .stdout(output.try_clone()?)
            .stderr(output);
        if !matches!(schedule, Schedule::Plain | Schedule::Explained(..)) {
            command.env("RUST_BACKTRACE", "0");
        }
        let patience = match schedule {
            Schedule::Plain => self.limit,
            _ => self.limit.saturating_mul(WEDGED_FACTOR),
        };

        let mut job = Job::start(&mut command)?;
        let mut exit = job.try_wait()?;
        while exit.is_none() && job.started.elapsed() < patience {
            thread::sleep(GLANCE.min(job.started.elapsed() / 8));
            exit = job.try_wait()?;
        }
        let mut outcome = Outcome {
            took: job.started.elapsed(),
            cpu: exit.map_or(Duration::ZERO, |it| it.cpu),
            ..Outcome::default()
        };
        drop(job);

        let read = |name| {
            String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into_owned()
        };
        (outcome.output, outcome.dump) = (read("output"), read("dump"));
        outcome.failure = match exit {
            None => Some(Failure::Limit),
            Some(exit) if exit.status.success() => None,
            Some(exit) => Some(Failure::Exit(exit.status, last_panic(&outcome.output))),
        };
        read("record").lines().for_each(|line| outcome.note(line));
        Ok(outcome)
    }

    fn keys(&self, schedule: Schedule<'_>, folder: &Path) -> Result<String> {
        let mut keys = format!("parent={},limit={}", process::id(), self.limit.as_millis());
        if self.one_thread || matches!(schedule, Schedule::OneThread(_)) {
            keys += ",one-thread";
        }
        match schedule {
            Schedule::Plain => {}
            Schedule::Seed(seed) | Schedule::OneThread(seed) => keys += &format!(",seed={seed}"),
            Schedule::Script(seed, switches) | Schedule::Explained(seed, switches) => {
                let lines = switches.iter().map(|it| format!("{} {}\n", it.at, it.to));
                fs::write(folder.join("script"), String::from_iter(lines))?;
                keys += &format!(",seed={seed},script");
            }
        }
        if matches!(schedule, Schedule::Explained(..)) {
            keys += ",explain";
        }
        Ok(keys)
    }
}

fn last_panic(output: &str) -> Option<String> {
    let (_, rest) = output.rsplit_once(" panicked at ")?;
    Some(rest.lines().next()?.trim_end_matches(':').to_owned())
}

impl Outcome {
    fn note(&mut self, line: &str) {
        let number = |text: &str| text.parse().unwrap_or(0);
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        match (kind, rest.split_once(' ').unwrap_or_default()) {
            ("runtime", _) => self.starts_runtime = true,
            ("widened", _) => self.is_widened = true,
            ("hang", _) => self.failure = Some(Failure::Hang),
            ("limit", _) => self.failure = Some(Failure::Limit),
            ("switch", (at, to)) => self.switches.push(Switch {
                at: number(at),
                to: number(to),
            }),
            ("story", (index, sentence)) => _ = self.story.insert(number(index), sentence.into()),
            _ => {}
        }
    }

    /// What the test has printed, without libtest's own lines.
    pub fn own_lines(&self) -> impl Iterator<Item = &str> {
        let start = self
            .output
            .split_once(" ... ")
            .map_or(&*self.output, |it| it.1);
        let own = start
            .rsplit_once("FAILED\n\nfailures:")
            .map_or(start, |it| it.0);
        let is_hint = |line: &str| line.starts_with("note: run with `RUST_BACKTRACE=1`");
        own.lines().filter(move |it| !it.is_empty() && !is_hint(it))
    }

    /// The first panic's place and message.
    pub fn panic_lines(&self) -> impl Iterator<Item = &str> {
        self.own_lines()
            .skip_while(|it| !it.contains(" panicked at "))
            .take_while(|it| *it != "stack backtrace:" && !it.starts_with("note: run with"))
            .take(MOST_PANIC_LINES)
    }

    pub fn torn_reports(&self) -> impl Iterator<Item = &str> {
        let lines = self.output.lines();
        lines.filter_map(|line| line.find("gmp: torn ").map(|start| &line[start..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panics_message_is_kept_whole_without_its_backtrace() {
        let panic = "thread 'a' panicked at a.rs:1:1:\nnot equal\n  left: 2\n right: 1";
        let outcome = Outcome {
            output: format!("earlier\n{panic}\nstack backtrace:\n   0: main"),
            ..Outcome::default()
        };
        assert_eq!(Vec::from_iter(outcome.panic_lines()).join("\n"), panic);
    }
}
