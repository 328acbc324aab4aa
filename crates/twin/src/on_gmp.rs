//! The interpreter, compiled against gmp.

use gmp as api;

#[path = "interpreter/mod.rs"]
mod interpreter;

pub use interpreter::run;
