//! The interpreter, compiled against gmp.

use gmp as api;
use gmp::runtime::Builder;

#[path = "interpreter/mod.rs"]
mod interpreter;

pub use interpreter::run;

/// `worker_threads(1)` would turn the rescue off, so the count comes from `GMP_MAXPROCS`.
fn builder(_workers: usize) -> Builder {
    Builder::new_multi_thread()
}
