//! Times the public operations of tokio's API, one sample in a process. `versus --api` runs it.

#[path = "../fixtures.rs"]
mod fixtures;
#[path = "../laps.rs"]
mod laps;
#[path = "../row.rs"]
mod row;

mod fs;
mod hurt;
mod io;
mod net;
mod process;
mod runtime;
mod sync;
mod task;
mod time;

use std::process::ExitCode;
use std::time::Duration;

fn main() -> ExitCode {
    let tables = [
        io::ROWS,
        fs::ROWS,
        net::ROWS,
        process::ROWS,
        sync::ROWS,
        task::ROWS,
        time::ROWS,
        runtime::ROWS,
        hurt::ROWS,
    ];
    row::main(&tables, Duration::from_millis(20))
}
