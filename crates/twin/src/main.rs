//! The command. `lib.rs` has the map.

use std::process::ExitCode;

#[cfg(unix)]
fn main() -> ExitCode {
    twin::main()
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    eprintln!("error: the twin check forks, so it needs Unix");
    ExitCode::FAILURE
}
