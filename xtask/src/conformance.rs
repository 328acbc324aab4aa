//! `cargo xtask conformance`: runs the tests in tokio's published package on gmp.
//!
//! They are put in a package under `target/conformance`, where `tokio` is patched to the shim.
//! A file that does not compile, hangs or crashes costs only its own tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use crate::Result;
use crate::bounded::{self, Ended};
use crate::cargo::{self, Build, TOKIO_VERSION};
use crate::files::{copy_tree, write};

/// One way to build the tests.
struct Pass {
    name: &'static str,
    /// Each line is a file to run and the number of its tests that pass on tokio.
    files: &'static str,
    flags: &'static str,
    /// Features of tokio, beyond `full` and `test-util`.
    features: &'static [&'static str],
    /// Beyond [`DEPENDENCIES`].
    dependencies: &'static str,
}

const PASSES: [Pass; 2] = [
    Pass {
        name: "stable",
        files: include_str!("conformance.txt"),
        flags: "",
        features: &[],
        dependencies: "",
    },
    Pass {
        name: "unstable",
        files: include_str!("conformance_unstable.txt"),
        flags: cargo::UNSTABLE,
        features: &["schedule-latency", "taskdump", "tracing"],
        dependencies: r#"backtrace = "0.3.58"
tracing = { version = "0.1", optional = true }
tracing-mock = "=0.1.0-beta.1"
"#,
    },
];

/// This file only has to compile, which counts as one test.
const COMPILE_ONLY: &str = "async_send_sync";

const SKIPPED_TESTS: [&str; 4] = [
    // In `io_async_fd`. It sends to an address that is not loopback.
    "await_error_readiness_invalid_address",
    // In `rt_unstable_metrics`. They connect to a public host.
    "io_driver_fd_count",
    "io_driver_ready_count",
    // In `rt_unstable_eager_driver_handoff`. It demands that the runtime deadlock.
    "deadlocks_consistently",
];

/// The tests look for these features in the package that they are in.
const FEATURES: [&str; 13] = [
    "fs",
    "full",
    "io-std",
    "io-util",
    "macros",
    "net",
    "process",
    "rt",
    "rt-multi-thread",
    "signal",
    "sync",
    "test-util",
    "time",
];

/// What the tests use. `tokio-test` and `tokio-stream` are built on the tokio under test.
const DEPENDENCIES: &str = r#"
async-stream = "0.3"
bytes = "1"
futures = "0.3"
futures-test = "0.3.31"
libc = "0.2.168"
nix = { version = "0.32", default-features = false, features = ["fs", "socket"] }
pin-project-lite = "0.2.11"
rand = "0.10.3"
socket2 = { version = "0.6", features = ["all"] }
tempfile = "3"
tokio-stream = "=0.1.19"
tokio-test = "=0.4.6"
"#;

/// So many files are built at once: enough to fill the cores, few enough to show progress.
const BATCH: usize = 16;

struct Options<'a> {
    prefixes: Vec<&'a str>,
    min_percent: f64,
    timeout: Duration,
    real_tokio: bool,
    /// The name of the one pass to run.
    only: Option<&'a str>,
}

impl<'a> Options<'a> {
    fn parse(arguments: &[&'a str]) -> Result<Self> {
        let mut options: Options<'a> = Options {
            prefixes: Vec::new(),
            min_percent: 0.0,
            timeout: Duration::from_secs(45),
            real_tokio: false,
            only: None,
        };
        let mut arguments = arguments.iter().copied();
        while let Some(argument) = arguments.next() {
            let mut number = |least: f64, most: f64| {
                let number: Option<f64> = arguments.next().and_then(|text| text.parse().ok());
                (number.filter(|number| (least..=most).contains(number))).ok_or(format!(
                    "`{argument}` takes a number from {least} to {most}"
                ))
            };
            match argument {
                "--tokio" => options.real_tokio = true,
                "--stable" | "--unstable" => options.only = Some(&argument[2..]),
                "--min-percent" => options.min_percent = number(0.0, 100.0)?,
                "--timeout" => options.timeout = Duration::from_secs_f64(number(1.0, 86_400.0)?),
                _ if argument.starts_with('-') => {
                    return Err(
                        format!("there is no option `{argument}`: see `cargo xtask help`").into(),
                    );
                }
                prefix => options.prefixes.push(prefix),
            }
        }
        Ok(options)
    }
}

pub fn run(arguments: &[&str]) -> Result {
    let options: Options<'_> = Options::parse(arguments)?;
    let mut too_low = false;
    for (pass, totals) in select(&options.prefixes, options.only)? {
        too_low |= !run_pass(pass, &totals, &options)?;
    }
    match too_low {
        true => Err(format!("a result is under {}%", options.min_percent).into()),
        false => Ok(()),
    }
}

/// Tells whether enough tests pass.
fn run_pass(pass: &'static Pass, totals: &Totals, options: &Options<'_>) -> Result<bool> {
    let files: Vec<&str> = totals.keys().copied().collect();
    let suite: Suite = Suite::prepare(pass, &files, options)?;
    println!("logs go to {}", suite.logs.display());

    let mut areas: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for batch in files.chunks(BATCH) {
        let build: Build = suite.build(batch.iter().map(|file| format!("--test={file}")))?;
        for &file in batch {
            let passed: usize = match build.executables.get(file) {
                Some(_) if file == COMPILE_ONLY => 1,
                Some(executable) => suite.run_file(file, executable)?,
                None => {
                    let error: &str = build
                        .first_errors
                        .get(file)
                        .map_or("see the log", String::as_str);
                    println!("  {file}: does not compile: {error}");
                    fs::write(suite.log(file), &build.report)?;
                    0
                }
            };
            if options.real_tokio && passed != totals[file] {
                println!(
                    "  {file}: {passed} pass, but {} are on record",
                    totals[file]
                );
            }
            let (area_passed, area_total) = areas.entry(area(file)).or_default();
            *area_passed += passed.min(totals[file]);
            *area_total += totals[file];
        }
    }

    for (area, (passed, total)) in &areas {
        println!("{area:8} {passed:4}/{total}");
    }
    let passed: usize = areas.values().map(|(passed, _)| passed).sum();
    let total: usize = totals.values().sum();
    let rounded_down: f64 = (passed * 1000 / total) as f64 / 10.0;
    println!(
        "{passed} of {total} {} tokio tests pass ({rounded_down:.1}%)",
        pass.name
    );
    Ok((passed * 100) as f64 >= options.min_percent * total as f64)
}

/// For each file, how many of its tests pass on tokio.
type Totals = BTreeMap<&'static str, usize>;

/// The passes that have a file which starts with one of `prefixes`, or all, with those files.
fn select(prefixes: &[&str], only: Option<&str>) -> Result<Vec<(&'static Pass, Totals)>> {
    let mut selected = Vec::new();
    for pass in PASSES
        .iter()
        .filter(|pass| only.is_none_or(|name| name == pass.name))
    {
        let mut totals = Totals::new();
        for line in pass.files.lines().filter(|line| !line.starts_with('#')) {
            let (file, total) = (line.split_once(' ')).ok_or(format!("`{line}` has no count"))?;
            if prefixes.is_empty() || prefixes.iter().any(|prefix| file.starts_with(prefix)) {
                totals.insert(file, total.parse()?);
            }
        }
        selected.extend((!totals.is_empty()).then_some((pass, totals)));
    }
    let files = || selected.iter().flat_map(|(_, totals)| totals.keys());
    match (prefixes.iter()).find(|prefix| !files().any(|file| file.starts_with(**prefix))) {
        Some(prefix) => {
            Err(format!("no file in xtask/src/conformance*.txt starts with `{prefix}`").into())
        }
        None => Ok(selected),
    }
}

fn area(file: &str) -> &str {
    match file.split('_').next().unwrap_or(file) {
        "buffered" | "tcp" | "udp" | "uds" | "unix" => "net",
        "duplex" => "io",
        "coop" | "join" => "task",
        "no" => "rt",
        "test" => "time",
        "async" | "unwindsafe" => "traits",
        word => word,
    }
}

struct Suite {
    pass: &'static Pass,
    package: PathBuf,
    logs: PathBuf,
    timeout: Duration,
}

impl Suite {
    fn prepare(pass: &'static Pass, files: &[&str], options: &Options<'_>) -> Result<Suite> {
        let runtime = if options.real_tokio { "tokio" } else { "gmp" };
        let package: PathBuf =
            cargo::scratch("conformance").join(format!("{runtime}-{}", pass.name));
        let suite: Suite = Suite {
            pass,
            logs: package.join("logs"),
            package,
            timeout: options.timeout,
        };
        fs::create_dir_all(&suite.logs)?;
        copy_tree(
            &cargo::published("tokio", TOKIO_VERSION)?.join("tests"),
            &suite.package.join("tests"),
        )?;
        write(&suite.package.join("src/lib.rs"), b"")?;
        write(
            &suite.package.join("Cargo.toml"),
            manifest(pass, files, options.real_tokio).as_bytes(),
        )?;

        let tokio: String = cargo::only_tokio(&suite.package, options.real_tokio)?;
        println!("building {tokio}");
        let build: Build = suite.build(["--lib".to_owned()])?;
        if !build.succeeded {
            return Err(
                format!("what the tests depend on does not build:\n{}", build.report).into(),
            );
        }
        Ok(suite)
    }

    fn build(&self, targets: impl IntoIterator<Item = String>) -> Result<Build> {
        cargo::build(
            cargo::command(&self.package, &["build", "--keep-going"])
                .args(targets)
                .env("RUSTFLAGS", cargo::rustflags_with(self.pass.flags))
                .env("CARGO_TARGET_DIR", self.package.join("target")),
        )
    }

    fn log(&self, file: &str) -> PathBuf {
        self.logs.join(format!("{file}.txt"))
    }

    /// Counts the tests that pass, and prints the others.
    fn run_file(&self, file: &str, executable: &Path) -> Result<usize> {
        let mut log: String = String::new();
        let mut run = |arguments: &[&str], limit: Duration| -> Result<Ended> {
            let mut command: Command = Command::new(executable);
            command
                .args(arguments)
                .args(SKIPPED_TESTS.iter().flat_map(|test| ["--skip", test]));
            command
                .current_dir(&self.package)
                .env("RUST_BACKTRACE", "0");
            let ended: Ended = bounded::run(&mut command, limit, &self.logs)?;
            log.extend([ended.stdout.as_str(), ended.stderr.as_str()]);
            Ok(ended)
        };
        let listing: Ended = run(&["--list"], self.timeout)?;
        let together: Ended = run(&["--test-threads=2"], self.timeout)?;

        // A hang or a crash takes other verdicts with it, and some tests go by the clock, which a
        // busy machine upsets. So a test that has not passed gets a process of its own.
        let give_up: Instant = Instant::now() + 2 * self.timeout;
        let mut passed: usize = 0;
        for test in cargo::listed_tests(&listing.stdout) {
            let first = reported(test, &together.stdout);
            let verdict: &str = match first {
                Some(verdict @ ("ok" | "ignored")) => verdict,
                _ if Instant::now() < give_up => alone(&run(&["--exact", test], self.timeout / 3)?),
                _ => first.unwrap_or("not reached"),
            };
            if (first, verdict) == (Some("FAILED"), "ok") {
                println!("  {file}: {test} has passed only at its second try");
            }
            match verdict {
                "ok" => passed += 1,
                "ignored" => {}
                _ => println!("  {file}: {test} {verdict}"),
            }
        }
        fs::write(self.log(file), log)?;
        Ok(passed)
    }
}

/// The verdict on `test` in the harness's output.
fn reported(test: &str, output: &str) -> Option<&'static str> {
    output.lines().find_map(|line| {
        let rest: &str = line.strip_prefix("test ")?.strip_prefix(test)?;
        let rest: &str = rest
            .strip_prefix(" - should panic")
            .unwrap_or(rest)
            .strip_prefix(" ... ")?;
        ["ok", "FAILED", "ignored"]
            .into_iter()
            .find(|verdict| rest.starts_with(verdict))
    })
}

/// The verdict on a test that had a process to itself.
fn alone(ended: &Ended) -> &'static str {
    match ended.status.as_ref().map(ExitStatus::code) {
        None => "hung",
        Some(Some(0)) if ended.stdout.contains(" 1 passed") => "ok",
        Some(Some(0)) if ended.stdout.contains(" 1 ignored") => "ignored",
        Some(Some(101)) => "FAILED",
        Some(_) => "crashed",
    }
}

fn manifest(pass: &Pass, files: &[&str], real_tokio: bool) -> String {
    let default = [&FEATURES, pass.features].concat();
    let features: String = (default.iter())
        .map(|&feature| match feature {
            "tracing" => "tracing = [\"dep:tracing\"]\n".to_owned(),
            _ => format!("{feature} = []\n"),
        })
        .collect();
    let (of_tokio, more) = (
        [&["full", "test-util"], pass.features].concat(),
        pass.dependencies,
    );
    let version = match real_tokio {
        true => format!("={TOKIO_VERSION}"),
        false => "1".to_owned(),
    };
    // One test reads the manifest and looks for the home page.
    let mut manifest: String = format!(
        r#"[workspace]
[package]
name = "conformance"
edition = "2021"
homepage = "https://tokio.rs"
autotests = false
[lints.rust]
unexpected_cfgs = "allow"
[profile.dev]
debug = false
incremental = false
[features]
default = {default:?}
{features}[dependencies]
tokio = {{ version = "{version}", features = {of_tokio:?} }}{DEPENDENCIES}{more}"#
    );
    manifest.extend(
        files
            .iter()
            .map(|file| format!("[[test]]\nname = \"{file}\"\n")),
    );
    if !real_tokio {
        manifest += &cargo::patch();
    }
    manifest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_pick_from_1483_tests_and_296_unstable_ones() {
        let counts = |prefixes: &[&str], only| {
            let passes = select(prefixes, only).unwrap();
            Vec::from_iter(passes.iter().map(|(_, it)| it.values().sum::<usize>()))
        };
        assert_eq!(counts(&[], None), [1483, 296]);
        assert_eq!(counts(&[], Some("unstable")), [296]);
        assert_eq!(counts(&["buffered", "tracing_time"], None), [1, 1]);
        assert!(select(&["udp", "misspelt"], None).is_err());
        assert!(select(&["dump"], Some("stable")).is_err());
    }

    #[test]
    fn a_verdict_belongs_to_the_whole_name() {
        let output = "test read_all ... ok\ntest read - should panic ... FAILED\ntest write ... ";
        assert_eq!(reported("read", output), Some("FAILED"));
        assert_eq!(reported("read_all", output), Some("ok"));
        assert_eq!(reported("write", output), None);
    }

    #[cfg(unix)]
    #[test]
    fn a_hang_and_a_crash_are_told_from_a_failure() {
        let folder = cargo::scratch("xtask-tests");
        fs::create_dir_all(&folder).unwrap();
        for (script, limit, verdict) in [
            ("sleep 600", 0, "hung"),
            ("kill -9 $$", 60, "crashed"),
            ("exit 101", 60, "FAILED"),
            ("exit 0", 60, "crashed"),
            ("sleep 600 & echo 'ok. 1 passed'", 60, "ok"),
        ] {
            let ended = bounded::run(
                Command::new("sh").args(["-c", script]),
                Duration::from_secs(limit),
                &folder,
            );
            assert_eq!(alone(&ended.unwrap()), verdict, "{script}");
        }
    }
}
