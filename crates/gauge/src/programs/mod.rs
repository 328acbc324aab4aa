//! The programs, on the runtime that `api` names. Each prints what its xtask command reads.

mod counted;
mod operations;
mod timed;
mod traced;

use std::process;

use super::api;
use api::runtime::{Builder, Runtime};

pub fn run(program: &str) -> ! {
    let runtime = Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.expect("cannot build a runtime");
    match program.split_once('/') {
        Some(("count", operation)) => counted::run(&runtime, operation),
        Some(("lines", workload)) => traced::run(&runtime, workload),
        None if program == "ramp" => timed::ramp(&runtime),
        Some(("quota", lengths)) => timed::serve_beside_computing(&runtime, lengths),
        _ => panic!("there is no program `{program}`"),
    }
    // A shutdown would join threads, which the simulator cannot follow.
    process::exit(0)
}

/// Runs `future` as a task, and not as the root future.
fn in_task<T: Send + 'static>(
    runtime: &Runtime,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    let output = runtime.block_on(runtime.spawn(future));
    output.expect("a panic aborts")
}
