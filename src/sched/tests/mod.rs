//! Tests of what the public API does not show. The scheduler's others are in `tests/it`.

mod decisions;
mod edges;

use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use crate::runtime::{Builder, Runtime};

/// Long enough that only a hang gets there, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `test` with a new runtime, and fails if it or the shutdown hangs.
fn on(builder: &mut Builder, test: fn(&Runtime)) {
    // After a failure the drop might wait for ever.
    let runtime = ManuallyDrop::new(builder.enable_all().build().unwrap());
    let (alive, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        test(&runtime);
        drop((ManuallyDrop::into_inner(runtime), alive));
    });
    assert_eq!(
        ended.recv_timeout(PATIENCE),
        Err(RecvTimeoutError::Disconnected)
    );
    runner
        .join()
        .unwrap_or_else(|payload| panic::resume_unwind(payload));
}

fn run<T: Send + 'static>(runtime: &Runtime, task: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(task)).unwrap()
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to hold");
        thread::sleep(Duration::from_micros(200));
    }
}
