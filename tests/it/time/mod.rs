//! Sleeps, timeouts, intervals and the paused clock.

mod interval;
mod pause;
mod sleep;
mod timeout;

use std::future::Future;
use std::time::Duration;

use gmp::runtime::{Builder, Runtime};

use crate::support::watchdog;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn multi_thread() -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().unwrap()
}

/// Runs `test` on a clock that is paused from the start.
pub fn paused<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    watchdog(|| {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_all().start_paused(true).build().unwrap();
        runtime.block_on(async { test().await });
    });
}

/// Runs `test` in real time, once on each flavour of runtime.
pub fn on_each_flavor<F: Future<Output = ()>>(test: impl Fn() -> F + Send + 'static) {
    watchdog(move || {
        for runtime in [current_thread(), multi_thread()] {
            runtime.block_on(async { test().await });
        }
    });
}
