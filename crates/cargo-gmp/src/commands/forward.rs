//! `cargo gmp run`, `test`, `build`, `check` and `bench`: Cargo's own commands, on gmp.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use super::Subcommand;
use crate::arguments::Arguments;
use crate::project::Project;
use crate::shim::Source;
use crate::side::Sides;

macro_rules! forwarded {
    ($name:literal, $summary:literal, $tail:literal) => {
        Subcommand {
            name: $name,
            summary: $summary,
            help: concat!(
                "Usage: cargo gmp ",
                $name,
                " [--gmp PATH|GIT-URL] [OPTIONS OF cargo ",
                $name,
                "]",
                $tail,
                "\n\n--gmp names the gmp to use, if not the one that cargo-gmp was built from."
            ),
            run: |arguments| become_cargo($name, arguments),
        }
    };
}

pub(super) const BENCH: Subcommand = forwarded!(
    "bench",
    "Runs the benchmarks on gmp",
    " [-- THEIR ARGUMENTS]"
);
pub(super) const BUILD: Subcommand = forwarded!("build", "Builds the project on gmp", "");
pub(super) const CHECK: Subcommand =
    forwarded!("check", "Checks that the project compiles on gmp", "");
pub(super) const RUN: Subcommand =
    forwarded!("run", "Runs the program on gmp", " [-- ITS ARGUMENTS]");
pub(super) const TEST: Subcommand =
    forwarded!("test", "Runs the tests on gmp", " [-- THEIR ARGUMENTS]");

/// Becomes `cargo SUBCOMMAND` on gmp, so that input, signals and the exit status are Cargo's own.
fn become_cargo(subcommand: &str, mut arguments: Arguments) -> Result<()> {
    let source = Source::choose(arguments.take("--gmp")?)?;
    let project = Project::find(&mut arguments)?;
    let sides = Sides::prepare(&project, &source)?;
    eprintln!("cargo gmp: gmp has replaced tokio throughout the dependency graph");
    if subcommand == "build" {
        eprintln!(
            "cargo gmp: the target folder is {}",
            sides.gmp.target().display()
        );
    }
    let mut cargo = sides.gmp.cargo_building(subcommand);
    cargo.args(&arguments.head).arg("--").args(&arguments.tail);
    Err(cargo.exec()).context("cannot start cargo")
}
