//! The interpreter, compiled against gmp.

use gmp as api;

#[path = "interpreter/mod.rs"]
mod interpreter;

pub use interpreter::run;

/// One worker would turn the retakes off, and they are what the real clock's programs test.
fn keep_rescue(builder: &mut api::runtime::Builder) {
    builder.retake_from(api::runtime::Retake::All);
}
