//! `cargo xtask ecosystem --suites`: runs the tests in two published packages on gmp.
//!
//! Each package is copied under `target/suites`, and its tokio is patched to the shim. A file with
//! a failure is run on the real tokio too, and counts against gmp only if it fails otherwise there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::bounded::{self, Ended};
use crate::cargo::{self, Build};
use crate::{Result, files};

/// The only sockets in these versions' tests are on loopback. Check that before raising one.
const PACKAGES: [(&str, &str); 2] = [("tokio-util", "0.7.20"), ("tokio-stream", "0.1.19")];

/// For one file.
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn run() -> Result {
    let mut worse: Vec<String> = Vec::new();
    for (name, version) in PACKAGES {
        println!("building the tests of {name} {version}");
        let published: PathBuf = cargo::published(name, version)?;
        let on_gmp: Suite = Suite::prepare(&published, name, false)?;
        let (mut passed, mut failed): (usize, usize) = (0, 0);
        for (file, executable) in &on_gmp.build("--tests")?.executables {
            let outcome: Outcome = on_gmp.run(executable)?;
            passed += outcome.passed;
            failed += outcome.failures.len();
            if outcome.failures.is_empty() {
                continue;
            }
            let on_tokio: Suite = Suite::prepare(&published, name, true)?;
            let is_library: bool = *file == name.replace('-', "_");
            let target: String = if is_library {
                "--lib".into()
            } else {
                format!("--test={file}")
            };
            let baseline: Outcome = on_tokio.run(&on_tokio.build(&target)?.executables[file])?;
            if outcome.failures.is_subset(&baseline.failures) {
                println!("  {file}: these fail on tokio too: {:?}", outcome.failures);
            } else {
                println!("  {file} does worse than on tokio:\n{}", outcome.output);
                worse.push(format!("{name}'s {file}"));
            }
        }
        println!("{name}: {passed} of {} tests pass", passed + failed);
    }
    match worse[..] {
        [] => Ok(()),
        _ => Err(format!("these do worse on gmp: {}", worse.join(", ")).into()),
    }
}

struct Suite {
    package: PathBuf,
}

impl Suite {
    fn prepare(published: &Path, name: &str, real_tokio: bool) -> Result<Suite> {
        let runtime: &str = if real_tokio { "tokio" } else { "gmp" };
        let package: PathBuf = cargo::scratch("suites").join(runtime).join(name);
        for folder in ["src", "tests"] {
            files::copy_tree(&published.join(folder), &package.join(folder))?;
        }
        let mut manifest: String = fs::read_to_string(published.join("Cargo.toml"))?;
        manifest += "\n[workspace]\n[profile.dev]\ndebug = false\nincremental = false\n";
        if !real_tokio {
            manifest += &cargo::patch();
        }
        files::write(&package.join("Cargo.toml"), manifest.as_bytes())?;
        cargo::only_tokio(&package, real_tokio)?;
        Ok(Suite { package })
    }

    fn build(&self, targets: &str) -> Result<Build> {
        let build: Build = cargo::build(
            cargo::command(
                &self.package,
                &["test", "--no-run", "--features=full", targets],
            )
            .env("CARGO_TARGET_DIR", self.package.with_file_name("target")),
        )?;
        if !build.succeeded {
            return Err(format!("the tests do not build:\n{}", build.report).into());
        }
        Ok(build)
    }

    fn run(&self, executable: &Path) -> Result<Outcome> {
        let mut command: Command = Command::new(executable);
        command.arg("--test-threads=2").current_dir(&self.package);
        Ok(Outcome::of(bounded::run(
            &mut command,
            TIME_LIMIT,
            &self.package,
        )?))
    }
}

/// What came of one file.
pub struct Outcome {
    pub passed: usize,
    /// The names of tests, and what befell the file if it did not get to its end.
    pub failures: BTreeSet<String>,
    pub output: String,
}

impl Outcome {
    pub fn of(ended: Ended) -> Outcome {
        let with_verdict = |verdict: &'static str| {
            let lines = ended.stdout.lines();
            lines.filter_map(move |line| line.strip_prefix("test ")?.strip_suffix(verdict))
        };
        let mut failures: BTreeSet<String> =
            with_verdict(" ... FAILED").map(String::from).collect();
        match ended.status {
            Some(status) if status.success() => {}
            Some(status) if status.code() == Some(101) && !failures.is_empty() => {}
            Some(status) => _ = failures.insert(format!("the file ends with {status}")),
            None => _ = failures.insert("the file hangs".into()),
        }
        Outcome {
            passed: with_verdict(" ... ok").count(),
            failures,
            output: format!("{}{}", ended.stdout, ended.stderr),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_a_failure_beside_those_of_the_tests() {
        let outcome = Outcome::of(Ended {
            status: None,
            stdout: "test a ... ok\ntest b ... FAILED\ntest c ... ignored\n".into(),
            stderr: String::new(),
        });
        assert_eq!(outcome.passed, 1);
        assert_eq!(Vec::from_iter(outcome.failures), ["b", "the file hangs"]);
    }
}
