//! `cargo gmp run`, `test`, `build`, `check` and `bench`: Cargo's own commands, on gmp.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;

use crate::arguments::CargoLine;
use crate::project::Project;
use crate::side::Sides;
use crate::source::SourceOption;

#[derive(Args)]
pub struct Forward {
    #[command(flatten)]
    pub gmp: SourceOption,
    #[command(flatten)]
    pub cargo: CargoLine,
}

impl Forward {
    /// Becomes `cargo SUBCOMMAND` on gmp, so that input, signals and the exit status are Cargo's own.
    pub fn become_cargo(self, subcommand: &str) -> Result<()> {
        let source = self.gmp.source()?;
        let options = self.cargo.options()?;
        let project = Project::find(&self.cargo)?;
        let sides = Sides::prepare(&project, &source)?;
        eprintln!("cargo gmp: gmp has replaced tokio throughout the dependency graph");
        if subcommand == "build" {
            eprintln!(
                "cargo gmp: the target folder is {}",
                sides.gmp.target().display()
            );
        }
        let mut cargo = sides.gmp.cargo_building(subcommand);
        if subcommand == "test" {
            report_torn_calls(&mut cargo);
        }
        cargo.args(options).arg("--");
        Err(cargo.args(self.cargo.program_arguments()).exec()).context("cannot start cargo")
    }
}

/// Adds `torn` to what the user has in `GMP_DEBUG`.
pub fn report_torn_calls(command: &mut Command) {
    let mut keys = env::var_os("GMP_DEBUG").unwrap_or_default();
    keys.push(if keys.is_empty() { "torn" } else { ",torn" });
    command.env("GMP_DEBUG", keys);
}
