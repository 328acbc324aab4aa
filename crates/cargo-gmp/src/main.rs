//! `cargo gmp`: runs a tokio program on gmp, compares the two, and moves the project over.
//!
//! A module imports from the rows below it:
//!
//! ```text
//! commands/                              the subcommands
//! attach  report_file                    reaching a running process, and keeping what it tells
//! view/                                  from a trace file to a page
//! program  measure  table                building a side, running it, showing the figures
//! side                                   the project made ready to build on one runtime
//! patch  user_files                      editing the user's manifest and lock file
//! load_report  thread_count              figures that a run's exit does not give
//! project  mirror  shim  lock            the user's files, and the copies that Cargo may write to
//! arguments  cargo  config  files  job   the command line, Cargo, the disk, child processes
//! ```

#![cfg_attr(not(unix), allow(unused))]

use std::process::ExitCode;

mod arguments;
#[cfg(unix)]
mod attach;
mod cargo;
#[cfg(unix)]
mod commands;
mod config;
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
mod patch;
#[cfg(unix)]
mod program;
mod project;
#[cfg(unix)]
mod report_file;
#[cfg(unix)]
mod shim;
#[cfg(unix)]
mod side;
#[cfg(unix)]
mod table;
#[cfg(unix)]
mod thread_count;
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
