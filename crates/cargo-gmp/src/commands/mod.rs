//! The subcommands.

mod adopt;
mod compare;
mod forward;
mod inspect;
mod install;
mod profile;
mod test;
mod verify;
mod view;

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::arguments;

/// Runs a tokio program on gmp. Only `adopt` edits your Cargo.toml and Cargo.lock.
#[derive(Parser)]
#[command(bin_name = "cargo gmp", version)]
pub enum Subcommand {
    Compare(compare::Compare),
    Adopt(adopt::Adopt),
    Verify(verify::Verify),
    /// Runs the program on gmp, with the options of `cargo run`
    Run(forward::Forward),
    Test(test::Test),
    ExploreProgram(test::ExploreProgram),
    /// Builds the project on gmp, with the options of `cargo build`
    Build(forward::Forward),
    /// Checks that the project compiles on gmp, with the options of `cargo check`
    Check(forward::Forward),
    /// Runs the benchmarks on gmp, with the options of `cargo bench`
    Bench(forward::Forward),
    Install(install::Install),
    Tasks(inspect::Tasks),
    Stalls(inspect::Stalls),
    Profile(profile::Profile),
    Trace(inspect::Trace),
    View(view::View),
}

impl Subcommand {
    pub fn from_env() -> Result<Subcommand, clap::Error> {
        let mut words = env::args_os().skip(1).peekable();
        // Cargo passes our name on. A direct call has none.
        words.next_if_eq("gmp");
        let name: Option<OsString> = words.next();
        let all = Subcommand::command();
        let rest = match name.as_ref().and_then(|name| all.find_subcommand(name)) {
            Some(command) => arguments::ours_first(command, words.collect()),
            None => words.collect(),
        };
        Subcommand::try_parse_from(["cargo-gmp".into()].into_iter().chain(name).chain(rest))
    }

    pub fn run(self) -> Result<()> {
        match self {
            Subcommand::Compare(it) => it.run(),
            Subcommand::Adopt(it) => it.run(),
            Subcommand::Verify(it) => it.run(),
            Subcommand::Run(it) => it.become_cargo("run"),
            Subcommand::Test(it) => it.run(),
            Subcommand::ExploreProgram(it) => it.run(),
            Subcommand::Build(it) => it.become_cargo("build"),
            Subcommand::Check(it) => it.become_cargo("check"),
            Subcommand::Bench(it) => it.become_cargo("bench"),
            Subcommand::Install(it) => it.run(),
            Subcommand::Tasks(it) => it.run(),
            Subcommand::Stalls(it) => it.run(),
            Subcommand::Profile(it) => it.run(),
            Subcommand::Trace(it) => it.run(),
            Subcommand::View(it) => it.run(),
        }
    }
}
