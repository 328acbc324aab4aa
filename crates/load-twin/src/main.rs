//! The command. `lib.rs` has the map.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    load_twin::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("error: the load twin reads /proc, so it needs Linux");
    ExitCode::FAILURE
}
