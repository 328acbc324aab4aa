//! The subcommands.

mod adopt;
mod compare;
mod forward;
mod inspect;
mod install;
mod view;

use anyhow::{Result, bail};

use crate::arguments::Arguments;

struct Subcommand {
    name: &'static str,
    summary: &'static str,
    help: &'static str,
    run: fn(Arguments) -> Result<()>,
}

const ALL: &[Subcommand] = &[
    compare::SUBCOMMAND,
    adopt::SUBCOMMAND,
    forward::RUN,
    forward::TEST,
    forward::BUILD,
    forward::CHECK,
    forward::BENCH,
    install::SUBCOMMAND,
    inspect::TASKS,
    inspect::STALLS,
    inspect::TRACE,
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
    println!("Runs a tokio program on gmp. Only `adopt` edits your Cargo.toml and Cargo.lock.\n");
    println!("Usage: cargo gmp SUBCOMMAND [OPTIONS]\n");
    for subcommand in ALL {
        println!("  {:<9}{}", subcommand.name, subcommand.summary);
    }
    println!("\n`cargo gmp SUBCOMMAND --help` lists the options.");
}
