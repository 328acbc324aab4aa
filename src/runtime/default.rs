//! `block_on` with no set-up, and the runtime that it falls back on.

use std::future::Future;
use std::panic::Location;
use std::sync::{Mutex, OnceLock};

use super::{Handle, Runtime, RuntimeFlavor};
use crate::primitive::lock;
use crate::sched;

/// Runs a future to its end from plain code, with no set-up.
///
/// It uses the current runtime if that is a multi-thread one. Otherwise it uses a default runtime,
/// which is started on first use and lives as long as the process.
///
/// Inside a task it works too: the worker goes to another thread while this one waits. The tasks
/// of a current-thread runtime or a `LocalSet` cannot move, so they wait as well, and `future` must
/// not depend on them.
///
/// # Panics
/// If the default runtime cannot be started.
///
/// ```
/// let answer = gmp::block_on(async { gmp::spawn(async { 42 }).await.unwrap() });
/// assert_eq!(answer, 42);
/// ```
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let handle: Handle = match Handle::try_current() {
        Ok(handle) if handle.runtime_flavor() == RuntimeFlavor::MultiThread => handle,
        _ => default_runtime().handle().clone(),
    };
    sched::block_in_place(Location::caller(), || handle.block_on(future))
}

#[track_caller]
fn default_runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    if let Some(runtime) = RUNTIME.get() {
        return runtime;
    }
    let _one_at_a_time = lock(&STARTING);
    match RUNTIME
        .get()
        .map_or_else(|| Runtime::new().map(|new| RUNTIME.get_or_init(|| new)), Ok)
    {
        Ok(runtime) => runtime,
        Err(error) => panic!("gmp cannot start its default runtime: {error}"),
    }
}
