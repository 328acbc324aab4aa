//! Runs the tests of one test program under many schedules. gmp's feature `explore` makes them.
//!
//! | File | Job |
//! |---|---|
//! | this | Goes through the tests and their seeds. |
//! | `report` | Finds out about a seed that has failed, and says it. |
//! | `shrink` | Leaves out the switches that a failure does not need. |
//! | `run` | One test, once, in a process of its own. |
//! | `parallel` | Several runs at a time. |

mod parallel;
mod report;
mod run;
mod shrink;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::run::{Outcome, Schedule, Test};

/// The least time limit for a seed, and how many times as long as the plain run it may take.
const LEAST_LIMIT: Duration = Duration::from_secs(5);
const LIMIT_FACTOR: u32 = 10;

/// The time limit of the plain run.
const PLAIN_LIMIT: Duration = Duration::from_secs(60);

/// A test that mostly sleeps gets up to so many processes for each core.
const MOST_PER_CORE: u32 = 8;

/// The table `metadata.gmp.explore` of a package or a workspace. A test is listed if its name
/// contains one of the texts.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lists {
    /// Tests that only run once, as they are.
    pub skip: Vec<String>,
    /// Tests whose attribute's runtime keeps its one thread.
    pub one_thread: Vec<String>,
}

/// What the user has asked for.
#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub seeds: RangeInclusive<u64>,
    /// The one seed is known to fail, so it is tried several times.
    pub replays: bool,
    pub time_limit: Option<Duration>,
    pub processes: Option<usize>,
    pub lists: Lists,
    /// The workspace's folder, which a report leaves out of its paths.
    pub root: PathBuf,
    /// The user's other options, for the command that replays a seed.
    pub options: Vec<String>,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    once: usize,
    runs: u64,
}

/// Explores the tests that `arguments` select. False if one has failed.
pub fn program(plan: &Plan, program: PathBuf, arguments: &[OsString]) -> Result<bool> {
    let Some(names) = list(&program, arguments)? else {
        // A program with a harness of its own has taken that call for a run, and has passed.
        return Ok(true);
    };
    let began = Instant::now();
    let is_in = |list: &[String], name: &str| list.iter().any(|it| name.contains(it));
    let tests = Vec::from_iter(names.into_iter().map(|name| Test {
        program: program.clone(),
        one_thread: is_in(&plan.lists.one_thread, &name),
        limit: plan.time_limit.unwrap_or(PLAIN_LIMIT),
        processes: plan.processes.unwrap_or_else(cores),
        name,
    }));
    let processes = plan.processes.unwrap_or_else(cores);
    let plain = parallel::map(processes, &tests, |test| test.run(Schedule::Plain))?;

    let mut tally = Tally::default();
    for (mut test, mut plain) in tests.into_iter().zip(plain) {
        if plain.failure.is_some() {
            // It may have needed a port or a file that another test had.
            plain = test.run(Schedule::Plain)?;
        }
        plain.torn_reports().for_each(|it| eprintln!("{it}"));
        let found = if let Some(failure) = &plain.failure {
            Some(report::plain(&test, failure, &plain))
        } else if !plain.starts_runtime || is_in(&plan.lists.skip, &test.name) {
            tally.once += 1;
            continue;
        } else {
            fit(&mut test, plan, &plain);
            let again = Vec::from_iter(
                (plan.options.iter())
                    .filter(|&it| arguments.first().is_none_or(|filter| **it != *filter)),
            );
            search(&mut test, plan, &again, &mut tally)?
        };
        match found {
            Some(report) => (tally.failed += 1, println!("\n{report}\n")),
            None => (tally.passed += 1, println!("test {} ... ok", test.name)),
        };
    }
    println!(
        "explored: {} passed, {} failed, {} ran once (no runtime, or skipped); {} seeds in {:.1?}\n",
        tally.passed,
        tally.failed,
        tally.once,
        tally.runs,
        began.elapsed()
    );
    Ok(tally.failed == 0)
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The tests that libtest would run. `None` if the program does not answer as libtest does.
fn list(program: &PathBuf, arguments: &[OsString]) -> Result<Option<BTreeSet<String>>> {
    let ask = |more: &[&str]| -> Result<Option<BTreeSet<String>>> {
        let mut command = Command::new(program);
        command.args(["--list", "--format=terse"]).args(more);
        let output = (command.args(arguments).output())
            .with_context(|| format!("cannot start {}", program.display()))?;
        anyhow::ensure!(
            output.status.success(),
            "{} does not list its tests:\n{}",
            program.display(),
            String::from_utf8_lossy(&output.stderr).trim_end()
        );
        let text = String::from_utf8_lossy(&output.stdout);
        let lines = text.lines().filter(|it| !it.ends_with(": benchmark"));
        Ok(lines
            .map(|it| it.strip_suffix(": test").map(String::from))
            .collect())
    };
    let Some(all) = ask(&[])? else {
        return Ok(None);
    };
    if (arguments.iter()).any(|it| it == "--ignored" || it == "--include-ignored") {
        return Ok(Some(all));
    }
    Ok(Some(&all - &ask(&["--ignored"])?.unwrap_or_default()))
}

/// Sets the time limit and the number of processes by what the plain run has taken.
fn fit(test: &mut Test, plan: &Plan, plain: &Outcome) {
    let by_plain_run = LEAST_LIMIT.max(plain.took * LIMIT_FACTOR);
    test.limit = plan.time_limit.unwrap_or(by_plain_run);
    let per_core = plain.took.div_duration_f64(plain.cpu).ceil() as u32;
    let per_core = per_core.clamp(2, MOST_PER_CORE) as usize;
    test.processes = plan.processes.unwrap_or(cores() * per_core);
}

/// The report on the first seed that fails.
fn search(
    test: &mut Test,
    plan: &Plan,
    options: &[&String],
    tally: &mut Tally,
) -> Result<Option<String>> {
    loop {
        let Some((seed, outcome)) = first_failure(test, plan, tally)? else {
            return Ok(None);
        };
        let repeats = report::repeat(test, seed)?;
        if repeats > 0 || test.processes == 1 {
            return report::seed(test, plan, options, seed, outcome, repeats).map(Some);
        }
        println!(
            "note: {} failed on seed {seed} beside copies of itself, and not alone, as with a \
             fixed port or std's clock. Its seeds now run one at a time.{}",
            test.name,
            report::indented(outcome.panic_lines())
        );
        test.processes = 1;
    }
}

fn first_failure(test: &Test, plan: &Plan, tally: &mut Tally) -> Result<Option<(u64, Outcome)>> {
    let (first, last) = (*plan.seeds.start(), *plan.seeds.end());
    let (count, processes) = match plan.replays {
        true => (report::REPEATS, 1),
        false => (last - first + 1, test.processes),
    };
    let seed_of = |index: u64| if plan.replays { first } else { first + index };
    let shows_progress = io::stderr().is_terminal();
    let (found, runs) = parallel::find(processes, count, |index| {
        if shows_progress {
            eprint!("\r\x1b[K{}: seed {} of {last}", test.name, seed_of(index));
        }
        let outcome = test.run(Schedule::Seed(seed_of(index)))?;
        Ok(outcome.failure.is_some().then(|| (seed_of(index), outcome)))
    })?;
    if shows_progress {
        eprint!("\r\x1b[K");
    }
    tally.runs += runs;
    Ok(found)
}
