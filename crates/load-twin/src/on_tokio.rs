//! The interpreter, compiled against the registry's tokio.

use tokio as api;
use tokio::runtime::Builder;

#[allow(clippy::duplicate_mod)]
#[path = "interpreter/mod.rs"]
mod interpreter;

pub use interpreter::run;

fn builder(workers: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers);
    builder
}
