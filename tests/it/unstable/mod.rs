//! The API under `--cfg tokio_unstable`.

mod event_loop;
mod hooks;
mod metrics;
mod options;
#[cfg(feature = "tracing")]
mod spans;
#[cfg(all(feature = "taskdump", target_os = "linux", target_arch = "x86_64"))]
mod taskdump;

use std::sync::{Arc, Mutex};

use gmp::runtime::{Builder, Retake};

use crate::support::watchdog;

/// Runs `test` with a builder of each flavour. The multi-thread one has one worker, and no retakes
/// to move its counts about on a busy machine.
fn with_each_builder(test: fn(&mut Builder)) {
    watchdog(move || test(Builder::new_current_thread().enable_all()));
    watchdog(move || test(&mut workers(1)));
}

fn workers(count: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(count)
        .retake_from(Retake::Never)
        .enable_all();
    builder
}

/// A list that callbacks add to.
struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn share(&self) -> Self {
        Self(self.0.clone())
    }

    fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
