//! What is compared, and how a sample is taken in another process.

use std::env;
use std::process::{Command, Stdio};

use crate::options::Options;
use crate::rig::Sampler;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Tokio,
    Gmp,
    Smol,
    Go,
    /// Another build of gmp.
    Baseline,
    /// A server with no runtime.
    Floor,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Side::Tokio => "tokio",
            Side::Gmp => "gmp",
            Side::Smol => "smol",
            Side::Go => "go",
            Side::Baseline => "baseline",
            Side::Floor => "floor",
        }
    }
}

/// Takes each sample by running this program, or the baseline, with `--here` and `arguments`.
pub fn in_this_program(options: &Options, arguments: Vec<String>) -> Sampler {
    let (baseline, setup) = (options.baseline.clone(), options.setup);
    Box::new(move |side| {
        let (program, side) = match (side, &baseline) {
            (Side::Baseline, Some(program)) => (Ok(program.clone()), Side::Gmp),
            _ => (env::current_exe(), side),
        };
        let program = program.map_err(|error| format!("cannot find this program: {error}"))?;
        let mut run = Command::new(program);
        run.args(["--bench", "--here", "--only", side.name()]);
        figures(run.args(&arguments).args(setup.arguments()))
    })
}

/// Makes a run, and reads the figures that it prints.
pub fn figures(run: &mut Command) -> Result<Vec<f64>, String> {
    (output(run)?.lines())
        .map(|line| line.parse().map_err(|_| format!("printed {line:?}")))
        .collect()
}

pub fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = (command.stderr(Stdio::inherit()).output())
        .map_err(|error| format!("cannot start {program}: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(format!("{program} ended with {}", output.status)),
    }
}
