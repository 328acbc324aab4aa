//! `cargo gmp`: runs a tokio program on gmp, compares the two, and moves the project over.
//!
//! A module imports from the rows below it:
//!
//! ```text
//! commands/                              the subcommands
//! attach  report_file                    reaching a running process, and keeping what it tells
//! explore/                               running tests under many schedules
//! view/  profile/                        from a trace file to a page, and from samples to a profile
//! program  measure  table                building a side, running it, showing the figures
//! side                                   the project made ready to build on one runtime
//! user_files                             writing the user's manifests and lock file
//! load_report  running                   figures that a run's exit does not give
//! mirror  source  shim                   the copy that Cargo may write to, and the gmp for it
//! project  config  entry  edits  lock    what the user's files say, and planned changes
//! arguments  cargo  files  job           the command line, Cargo, the disk, child processes
//! ```

#![cfg_attr(not(unix), allow(unused))]

use std::process::ExitCode;

mod arguments;
#[cfg(unix)]
mod attach;
mod cargo;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod config;
#[cfg(unix)]
mod edits;
#[cfg(unix)]
mod entry;
#[cfg(unix)]
mod explore;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod job;
#[cfg(unix)]
mod load_report;
mod lock;
#[cfg(unix)]
mod measure;
#[cfg(unix)]
mod mirror;
#[cfg(unix)]
mod profile;
#[cfg(unix)]
mod program;
#[cfg(unix)]
mod project;
#[cfg(unix)]
mod report_file;
#[cfg(unix)]
mod running;
#[cfg(unix)]
mod shim;
#[cfg(unix)]
mod side;
#[cfg(unix)]
mod source;
#[cfg(unix)]
mod table;
#[cfg(unix)]
mod user_files;
#[cfg(unix)]
mod view;

#[cfg(unix)]
fn main() -> ExitCode {
    let subcommand = match commands::Subcommand::from_env() {
        Ok(subcommand) => subcommand,
        // Help comes this way too. A mistake ends with 1, as in Cargo, and not with clap's 2.
        Err(message) => {
            let _ = message.print();
            return u8::from(message.use_stderr()).into();
        }
    };
    match subcommand.run() {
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
