//! The runtimes that are compared, and how to start one run on each.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, io};

use crate::workload::Setup;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Tokio,
    Gmp,
    Smol,
    Go,
}

impl Side {
    pub const ALL: [Side; 4] = [Side::Tokio, Side::Gmp, Side::Smol, Side::Go];

    pub fn name(self) -> &'static str {
        match self {
            Side::Tokio => "tokio",
            Side::Gmp => "gmp",
            Side::Smol => "smol",
            Side::Go => "go",
        }
    }

    /// Can this runtime do what the workload of that name asks?
    pub fn fits(self, workload: &str) -> bool {
        match self {
            Side::Tokio | Side::Gmp => true,
            // Its lock, like Go's, lets a newcomer pass those who wait.
            Side::Smol => workload != "mutex",
            // Go has no root future, no plain threads, and nothing to announce a call with.
            Side::Go => {
                !["spawn-root", "spawn-thread", "blocking-empty", "mutex"].contains(&workload)
            }
        }
    }

    /// A run that prints its figures, one a line.
    pub fn command(self, workload: &str, setup: Setup) -> io::Result<Command> {
        let (procs, scale): (String, String) = (setup.procs.to_string(), setup.scale.to_string());
        let mut command: Command;
        if self == Side::Go {
            command = Command::new(go_program());
            command.args([workload, &scale]).env("GOMAXPROCS", procs);
        } else {
            command = Command::new(env::current_exe()?);
            command.args(["--bench", "--here", workload, "--only", self.name()]);
            command.args(["--procs", &procs, "--scale", &scale]);
            command.args(["--crowd", &setup.crowd.to_string()]);
        }
        command.stderr(Stdio::inherit());
        Ok(command)
    }
}

/// Makes a run, and reads the figures that it prints.
pub fn figures(run: &mut Command) -> Result<Vec<f64>, String> {
    let output = (run.output()).map_err(|error| format!("cannot start the run: {error}"))?;
    if !output.status.success() {
        return Err(format!("the run ended with {}", output.status));
    }
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(|line| line.parse().map_err(|_| format!("printed {line:?}")))
        .collect()
}

fn go_program() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("versus-go")
}

pub fn has_go() -> bool {
    cfg!(target_os = "linux") && Command::new("go").arg("version").output().is_ok()
}

/// Compiles the workloads that are written in Go.
pub fn build_go() -> Result<(), String> {
    let output: Output = Command::new("go")
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/versus/go"))
        .args(["build", "-buildvcs=false", "-o"])
        .arg(go_program())
        .output()
        .map_err(|error| format!("cannot run `go`: {error}; install it, or leave it out"))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!(
            "the Go workloads do not build; leave them out with --only tokio,gmp,smol\n{}",
            String::from_utf8_lossy(&output.stderr)
        )),
    }
}
