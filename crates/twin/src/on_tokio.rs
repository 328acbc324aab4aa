//! The interpreter, compiled against the registry's tokio.

use tokio as api;

#[allow(clippy::duplicate_mod)]
#[path = "interpreter/mod.rs"]
mod interpreter;

pub use interpreter::run;

/// tokio has none.
fn keep_rescue(_builder: &mut api::runtime::Builder) {}
