//! `cargo xtask sanitize`: the tests and the soak under AddressSanitizer and ThreadSanitizer.
//!
//! The flags for them are unstable, so `RUSTC_BOOTSTRAP` unlocks them in whichever compiler builds
//! the project. The sanitizers' libraries come with it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cargo::{self, Build};
use crate::{Result, soak, toolchain};

const SOAK_SECONDS: &str = "30";

struct Sanitizer {
    name: &'static str,
    /// Each variable that its library reads, with the value. `{}` is the folder of this file.
    options: &'static [(&'static str, &'static str)],
    /// Whether it has to see inside the standard library, which is then built with it.
    rebuilds_std: bool,
    /// Tests that cannot run under it.
    skips: &'static [&'static str],
}

/// A dump cuts a stack at the address of a local, so in these tests locals must be on the real stack.
/// AddressSanitizer usually moves them off it, to find uses after a return.
const ON_THE_REAL_STACK: [&str; 2] = ["diagnostics::deadlocks::", "diagnostics::waits::"];

const SANITIZERS: [Sanitizer; 2] = [
    Sanitizer {
        name: "address",
        options: &[("LSAN_OPTIONS", "suppressions=\"{}/leaks.txt\"")],
        rebuilds_std: false,
        skips: &[],
    },
    Sanitizer {
        name: "thread",
        options: &[],
        rebuilds_std: true,
        skips: &[
            // It allows no new thread in the forked child of a process that has several.
            "a_forked_child_reads",
            "a_forked_child_reaps",
            // It holds a signal's handler back while the thread that got the signal waits on a futex.
            "reaping::with_sigchld",
            // It delays the handler of a signal that comes inside its own hooks, and the stack moves on.
            "so_has_one_that_computes",
            "a_signal_that_the_program_handles_or_blocks_is_never_sent",
            // Naming the first stack takes longer here than a process that exits waits for it.
            "stalls_from_one_site_are_summed_up",
            // These make hundreds of thousands of tasks or polls, which outlasts their watchdog here.
            "a_leak_is_at_the_top_while_other_tasks_come_and_go",
            "events_that_cannot_be_written_in_time_are_counted",
        ],
    },
];

const ALWAYS_SKIPPED: [&str; 4] = [
    // These run cargo on packages of their own, so no sanitized code is at work in them.
    "macros::packages::",
    "diagnostics::shim::",
    // These refuse system calls that the sanitizers' own libraries need.
    "faults::sandbox::",
    // It replaces a thread's stack for signals, which those libraries own and unmap.
    "the_handler_stays_within_a_small_stack_for_signals",
];

pub fn run(names: &[&str]) -> Result {
    let known = |name: &str| SANITIZERS.iter().any(|sanitizer| sanitizer.name == name);
    if let Some(name) = names.iter().find(|name| !known(name)) {
        return Err(format!("`{name}` is no sanitizer; there are `address` and `thread`").into());
    }
    let mut failures: Vec<String> = Vec::new();
    for sanitizer in &SANITIZERS {
        if names.is_empty() || names.contains(&sanitizer.name) {
            sanitizer.check(&mut failures)?;
        }
    }
    cargo::verdict(&failures)
}

impl Sanitizer {
    fn check(&self, failures: &mut Vec<String>) -> Result {
        let tests: &[&str] = &[
            "test",
            "--all-features",
            "--lib",
            "--test",
            "it",
            "--no-run",
        ];
        let skips = (self.skips.iter().chain(&ALWAYS_SKIPPED)).flat_map(|&test| ["--skip", test]);
        let skips: Vec<&str> = skips.chain(["--quiet"]).collect();
        let apart = ON_THE_REAL_STACK.iter().flat_map(|&test| ["--skip", test]);
        // Naming stacks is slow here and takes one lock, so side by side they outlast their watchdogs.
        let in_turn: &[&str] = &["--test-threads", "1"];
        let runs = [
            (Vec::from_iter(apart.chain(skips.clone())), true),
            ([&ON_THE_REAL_STACK[..], in_turn, &skips].concat(), false),
        ];
        let soak: &[&str] = &["build", "--package", "soak"];
        let soak_runs = [(vec!["--seconds", SOAK_SECONDS], true)];
        for (build, flags, runs) in [(tests, "", &runs[..]), (soak, soak::CHAOS, &soak_runs)] {
            for (target, program) in self.build(build, flags)?.executables {
                let label: String = format!("`{target}` under the {} sanitizer", self.name);
                println!("running {label}");
                for (arguments, moves_locals) in runs {
                    let mut command = self.command(&program, *moves_locals);
                    if !command.args(arguments).status()?.success() {
                        failures.push(label.clone());
                    }
                }
            }
        }
        Ok(())
    }

    fn build(&self, arguments: &[&str], flags: &str) -> Result<Build> {
        println!(
            "building with the {} sanitizer: cargo {}",
            self.name,
            arguments.join(" ")
        );
        let mut cargo: Command = cargo::command(cargo::root(), arguments);
        cargo
            // With `--target` the flags spare macros and build scripts.
            .args(["--target", &toolchain::host()?])
            .env("RUSTFLAGS", format!("-Zsanitizer={} {flags}", self.name))
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_TARGET_DIR", cargo::scratch("sanitize"));
        if self.rebuilds_std {
            // The variable is cargo's only way to take the source from outside the sysroot.
            cargo
                .arg("-Zbuild-std")
                // Unoptimised, std makes an empty closure take too long to count as short, and
                // naming a stack outlast a test's watchdog.
                .arg("--config=profile.dev.package.'*'.opt-level=2")
                .env("__CARGO_TESTS_ONLY_SRC_ROOT", toolchain::std_source()?);
        }
        let build: Build = cargo::build(&mut cargo)?;
        match build.succeeded {
            true => Ok(build),
            false => Err(format!("it does not build:\n{}", build.report).into()),
        }
    }

    fn command(&self, program: &Path, moves_locals: bool) -> Command {
        let folder: PathBuf = cargo::root().join("xtask").join("src");
        let mut command: Command = Command::new(program);
        for (variable, value) in self.options {
            command.env(variable, value.replace("{}", &folder.to_string_lossy()));
        }
        let options = format!("detect_leaks=1:detect_stack_use_after_return={moves_locals}");
        command
            .env("ASAN_OPTIONS", options)
            .current_dir(cargo::root());
        command
    }
}
