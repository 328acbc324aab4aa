//! `cargo xtask mutate`: shows that the models and the tests can fail.
//!
//! Each mutation in the tables breaks one rule, and names the test that has to notice. They all go
//! into one copy of the tree, each behind a switch. So a suite is built once, and yet a test runs
//! with only its own mutation turned on.

mod table;
mod tree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use self::table::{Mutation, Suite};
use crate::cargo::{self, Build};
use crate::{Result, bounded, loom};

/// Tests that run at once. Many only wait for their time to run out.
const WORKERS: usize = 4;

/// The time for a test with no mutation.
const PATIENCE: Duration = Duration::from_secs(120);

/// With a mutation, a test hangs if it takes ten times as long, and this on top.
const GRACE: Duration = Duration::from_secs(3);

/// Runs that a mutation has to survive. With real threads, one may just not have met the race.
const ATTEMPTS: usize = 3;

pub fn run(arguments: &[&str]) -> Result {
    let all: Vec<Mutation> = table::load()?;
    if arguments == ["--check"] {
        println!("all {} mutations apply", all.len());
        return Ok(());
    }
    let mut chosen: BTreeMap<Suite, Vec<&Mutation>> = BTreeMap::new();
    for mutation in &all {
        let has = |word: &&str| mutation.to_string().contains(word);
        if arguments.is_empty() || arguments.iter().any(has) {
            chosen.entry(mutation.suite).or_default().push(mutation);
        }
    }
    if chosen.is_empty() {
        return Err(format!("no mutation has any of {arguments:?} in its line").into());
    }

    let scratch: PathBuf = cargo::scratch("mutate");
    tree::write(&scratch.join("tree"), &all)?;
    let (mut tried, mut failures): (usize, Vec<String>) = (0, Vec::new());
    for (suite, mutations) in chosen {
        tried += mutations.len();
        failures.extend(try_all(&build(suite, &scratch)?, mutations, &scratch)?);
    }
    println!(
        "{} of {tried} mutations were caught",
        tried - failures.len()
    );
    match failures.is_empty() {
        true => Ok(()),
        false => Err(format!("these were not:\n{}", failures.join("\n")).into()),
    }
}

/// A test executable, and the paths of its tests.
struct Tests {
    executable: PathBuf,
    paths: Vec<String>,
}

fn build(suite: Suite, scratch: &Path) -> Result<Tests> {
    let (selection, name, folder): (&str, &str, &str) = match suite {
        Suite::Models => ("--lib", "gmp", "loom"),
        Suite::Unit => ("--lib", "gmp", "plain"),
        Suite::Integration => ("--test=it", "it", "plain"),
    };
    println!("building the suite: {suite:?}");
    let arguments: [&str; 4] = ["test", selection, "--all-features", "--no-run"];
    let mut command: Command = cargo::command(&scratch.join("tree"), &arguments);
    command
        .env("CARGO_TARGET_DIR", scratch.join(folder))
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    if suite == Suite::Models {
        command.env("RUSTFLAGS", loom::flags());
    }
    let mut build: Build = cargo::build(&mut command)?;
    let Some(executable) = build.executables.remove(name) else {
        return Err(format!("the mutated tree does not build:\n{}", build.report).into());
    };
    let listing: String =
        String::from_utf8(Command::new(&executable).arg("--list").output()?.stdout)?;
    let paths: Vec<String> = cargo::listed_tests(&listing).map(str::to_owned).collect();
    Ok(Tests { executable, paths })
}

/// Returns a line for each mutation that was not caught.
fn try_all(tests: &Tests, mutations: Vec<&Mutation>, scratch: &Path) -> Result<Vec<String>> {
    let queue = Mutex::new(mutations.into_iter());
    let next = || queue.lock().expect("no worker panics with it").next();
    let work = |folder: PathBuf| {
        let try_one = |mutation: &Mutation| {
            let verdict: Result<&str> = tests.judge(mutation, &folder);
            match &verdict {
                Ok(how) => println!("{how:8} {mutation}"),
                Err(_) => println!("{:8} {mutation}", "MISSED"),
            }
            verdict.err().map(|why| format!("{mutation}: {why}"))
        };
        Vec::from_iter(std::iter::from_fn(next).filter_map(try_one))
    };
    let folders: [PathBuf; WORKERS] = std::array::from_fn(|n| scratch.join(format!("worker-{n}")));
    folders.iter().try_for_each(fs::create_dir_all)?;
    Ok(thread::scope(|scope| {
        let workers = folders.map(|folder| scope.spawn(|| work(folder)));
        let results = workers.map(|worker| worker.join().expect("a worker does not panic"));
        results.concat()
    }))
}

impl Tests {
    /// How the mutation's test has caught it, or else why that cannot be said.
    fn judge(&self, mutation: &Mutation, folder: &Path) -> Result<&'static str> {
        let suffix: String = format!("::{}", mutation.test);
        let Some(path) = self.paths.iter().find(|path| path.ends_with(&suffix)) else {
            // The suite has been built, so the test is for another system.
            return match env::consts::OS {
                "linux" => Err("its test is not in the suite".into()),
                _ => Ok("skipped"),
            };
        };
        let passes = |switch: u64, limit: Duration| -> Result<Option<bool>> {
            let mut command: Command = Command::new(&self.executable);
            command
                .args(["--exact", path])
                .current_dir(cargo::root())
                .env("RUST_BACKTRACE", "0")
                .env(tree::SWITCH, switch.to_string());
            let ended: bounded::Ended = bounded::run(&mut command, limit, folder)?;
            Ok(ended.status.map(|status| status.success()))
        };
        let start: Instant = Instant::now();
        if passes(0, PATIENCE)? != Some(true) {
            return Err("its test fails with no mutation".into());
        }
        let limit: Duration = 10 * start.elapsed() + GRACE;
        for _ in 0..if mutation.suite == Suite::Models {
            1
        } else {
            ATTEMPTS
        } {
            match passes(mutation.switch(), limit)? {
                Some(true) => {}
                Some(false) => return Ok("fails"),
                None => return Ok("hangs"),
            }
        }
        Err("it survives".into())
    }
}
