//! `cargo gmp test`: Cargo's own command on gmp, and the search for races.
//!
//! For a search Cargo is told that this program is the runner of its test programs. So each of them
//! gets the folder and the environment that `cargo test` gives it.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, value_parser};
use toml::{Table, Value};

use super::forward::{Forward, report_torn_calls};
use crate::explore::{self, Lists, Plan};
use crate::project::Project;
use crate::side::Sides;
use crate::{cargo, files};

/// Cargo's options that choose targets. Without one it would run the doctests too.
const TARGETS: [&str; 10] = [
    "--all-targets",
    "--bench",
    "--benches",
    "--bin",
    "--bins",
    "--example",
    "--examples",
    "--lib",
    "--test",
    "--tests",
];

/// Runs the tests on gmp, with the options of `cargo test`. With --explore, it looks for races
///
/// With --explore, each test first runs once as it is, and then once for each seed, until one
/// fails. Each run is a process of its own. Doctests are left out. The status is 101 on a failure.
///
/// A multi-thread runtime is explored with the workers that it names, or else with 4, as is the
/// runtime of `#[tokio::test]`. A `LocalSet`, or a current-thread runtime that the test builds,
/// keeps its one thread and its order. `select!` follows the seed.
///
/// tokio's clock moves by 5 µs for each poll, and in real time only while nothing can run. So no
/// timer fires while a poll is paused, and the clock does not see a computation of under 50 ms.
/// Park hooks are not called, most metrics stay zero, and `set_max_procs` fails.
#[derive(Args)]
#[command(group = ArgGroup::new("search"))]
pub struct Test {
    /// Runs each test under this many schedules [default: 100]
    #[arg(long, value_name = "SEEDS", group = "search", value_parser = value_parser!(u64).range(1..))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "100")]
    explore: Option<u64>,
    /// Replays the schedule of one seed
    #[arg(long, value_name = "N", group = "search")]
    seed: Option<u64>,
    /// When a run has hung [default: 10 times the test's plain run, at least 5]
    #[arg(long, value_name = "SECONDS", requires = "search", value_parser = value_parser!(u32).range(1..))]
    time_limit: Option<u32>,
    /// How many runs at once [default: 2 to 8 for each core]
    #[arg(long, value_name = "N", requires = "search", value_parser = value_parser!(u16).range(1..))]
    processes: Option<u16>,
    #[command(flatten)]
    forward: Forward,
}

/// What Cargo calls for each test program of a search
#[derive(Args)]
#[command(hide = true)]
pub struct ExploreProgram {
    /// A `Plan` in JSON
    plan: String,
    program: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Test {
    pub fn run(self) -> Result<()> {
        let seeds = match (self.explore, self.seed) {
            (Some(count), _) => 1..=count,
            (_, Some(seed)) => seed..=seed,
            (None, None) => return self.forward.become_cargo("test"),
        };
        let line = &self.forward.cargo;
        let (source, options) = (self.forward.gmp.source()?, line.options()?);
        let has = |flag: &str| options.iter().any(|it| it.split('=').next() == Some(flag));
        anyhow::ensure!(
            !has("--doc") && !has("--target"),
            "only test programs for this machine can be explored. Leave out --doc and --target"
        );
        let project = Project::find(line)?;
        let mut for_replay = line.shared_options();
        for_replay.extend(
            (line.manifest_path.iter()).map(|it| format!("--manifest-path={}", it.display())),
        );
        for_replay.extend((self.forward.gmp.gmp.iter()).map(|it| format!("--gmp={it}")));
        for_replay.extend(self.time_limit.map(|it| format!("--time-limit={it}")));
        let plan = Plan {
            seeds,
            root: project.root.clone(),
            replays: self.seed.is_some(),
            time_limit: self.time_limit.map(|it| Duration::from_secs(it.into())),
            processes: self.processes.map(usize::from),
            lists: lists(&project.root, "workspace")?,
            options: [for_replay, options.clone()].concat(),
        };
        let sides = Sides::with_features(&project, &source, &["explore"])?;
        let mut cargo = sides.gmp.cargo_building("test");
        cargo.arg(runner_option(&plan)?).args(&options);
        cargo.args((!has("--no-fail-fast")).then_some("--no-fail-fast"));
        cargo.args((!TARGETS.into_iter().any(has)).then_some("--tests"));
        report_torn_calls(cargo.arg("--").args(line.program_arguments()));
        Err(cargo.exec()).context("cannot start cargo")
    }
}

fn runner_option(plan: &Plan) -> Result<String> {
    let version = cargo::ask(&mut cargo::command("-vV"))?;
    let host = version.lines().find_map(|it| it.strip_prefix("host: "));
    let own = env::current_exe()?;
    let own = own.to_str().context("cargo-gmp's path is not UTF-8")?;
    let runner = Value::from(vec![own, "explore-program", &serde_json::to_string(plan)?]);
    let host = host.context("`cargo -vV` names no host")?;
    Ok(format!("--config=target.{host}.runner={runner}"))
}

/// The lists under `SECTION.metadata.gmp.explore` in the manifest of `folder`.
fn lists(folder: &Path, section: &str) -> Result<Lists> {
    let path = folder.join("Cargo.toml");
    let manifest: Table = files::read(&path)?.unwrap_or_default().parse()?;
    let table = [section, "metadata", "gmp", "explore"]
        .into_iter()
        .try_fold(Value::Table(manifest), |value, key| value.get(key).cloned());
    table
        .map_or(Ok(Lists::default()), Value::try_into)
        .with_context(|| {
            format!(
                "[{section}.metadata.gmp.explore] in {} takes `skip` and `one-thread`, each a list \
             of test names",
                path.display()
            )
        })
}

impl ExploreProgram {
    pub fn run(self) -> Result<()> {
        let mut plan: Plan = serde_json::from_str(&self.plan)?;
        // Cargo runs a test program in the folder of its package.
        let own = lists(Path::new("."), "package")?;
        plan.lists.skip.extend(own.skip);
        plan.lists.one_thread.extend(own.one_thread);
        if !explore::program(&plan, self.program, &self.arguments)? {
            // As from libtest, which Cargo passes on without a word on the runner.
            process::exit(101);
        }
        Ok(())
    }
}
