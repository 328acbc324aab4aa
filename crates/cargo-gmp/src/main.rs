//! `cargo gmp`: runs a tokio program on gmp, and compares the two, without editing the project.
//!
//! A module imports from the rows below it:
//!
//! ```text
//! commands/                              one file for each subcommand
//! view/                                  from a trace file to a page
//! program  measure  table                building a side, running it, showing the figures
//! side                                   the project made ready to build on one runtime
//! project  mirror  shim  lock            the user's files, and the copies that Cargo may write to
//! arguments  cargo  config  files  job   the command line, Cargo, the disk, child processes
//! ```

#![cfg_attr(not(unix), allow(unused))]

use std::process::ExitCode;

mod arguments;
mod cargo;
#[cfg(unix)]
mod commands;
mod config;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod job;
mod lock;
#[cfg(unix)]
mod measure;
#[cfg(unix)]
mod mirror;
#[cfg(unix)]
mod program;
mod project;
#[cfg(unix)]
mod shim;
#[cfg(unix)]
mod side;
#[cfg(unix)]
mod table;
#[cfg(unix)]
mod view;

#[cfg(unix)]
fn main() -> ExitCode {
    match arguments::Arguments::from_env().and_then(commands::dispatch) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    eprintln!("error: cargo gmp needs Linux or macOS. Here, use WSL or patch tokio by hand.");
    ExitCode::FAILURE
}
