//! The integration tests: one binary, with a module for each area.

mod macros;
mod support;
mod sync;
