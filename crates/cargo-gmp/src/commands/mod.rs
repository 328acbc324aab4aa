//! The subcommands, one in each file.

mod compare;
mod run;
mod test;
mod view;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::arguments::Arguments;
use crate::project::Project;
use crate::shim::Source;
use crate::side::Sides;

struct Subcommand {
    name: &'static str,
    summary: &'static str,
    help: &'static str,
    run: fn(Arguments) -> Result<()>,
}

const ALL: &[Subcommand] = &[
    compare::SUBCOMMAND,
    run::SUBCOMMAND,
    test::SUBCOMMAND,
    view::SUBCOMMAND,
];

pub fn dispatch(mut arguments: Arguments) -> Result<()> {
    let wants_help: bool = arguments.take_word(&["help"]) || arguments.has(&["--help", "-h"]);
    match ALL.iter().find(|it| arguments.take_word(&[it.name])) {
        Some(subcommand) if wants_help => {
            println!("{}.\n\n{}", subcommand.summary, subcommand.help)
        }
        Some(subcommand) => return (subcommand.run)(arguments),
        None if wants_help || arguments.head.is_empty() => print_help(),
        None if arguments.has(&["--version", "-V"]) => {
            println!("cargo-gmp {}", env!("CARGO_PKG_VERSION"));
        }
        None => bail!(
            "there is no subcommand {:?}. See `cargo gmp --help`",
            arguments.head[0]
        ),
    }
    Ok(())
}

fn print_help() {
    println!("Runs a tokio program on gmp. Your Cargo.toml and Cargo.lock stay as they are.\n");
    println!("Usage: cargo gmp SUBCOMMAND [OPTIONS]\n");
    for subcommand in ALL {
        println!("  {:<9}{}", subcommand.name, subcommand.summary);
    }
    println!("\n`cargo gmp SUBCOMMAND --help` lists the options.");
}

/// Becomes `cargo SUBCOMMAND` on gmp, so that input, signals and the exit status are Cargo's own.
fn become_cargo(subcommand: &str, mut arguments: Arguments) -> Result<()> {
    let source: Source = Source::choose(arguments.take("--gmp")?)?;
    let project: Project = Project::find(&mut arguments)?;
    let sides: Sides<'_> = Sides::prepare(&project, &source)?;
    eprintln!("cargo gmp: gmp has replaced tokio throughout the dependency graph");
    let mut cargo: Command = sides.gmp.cargo_building(subcommand);
    cargo.args(&arguments.head).arg("--").args(&arguments.tail);
    Err(cargo.exec()).context("cannot start cargo")
}
