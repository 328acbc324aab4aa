//! The programs, compiled against gmp.

use gmp as api;

#[path = "programs/mod.rs"]
mod programs;

pub use programs::run;
