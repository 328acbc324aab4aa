//! gmp under tokio's name. One patch moves a whole program to gmp, its libraries included:
//!
//! ```toml
//! [patch.crates-io]
//! tokio = { path = "path/to/gmp/crates/tokio-shim" }
//! ```
//!
//! A `git` patch that names gmp's repository works too. If `Cargo.lock` holds another version of
//! tokio, run `cargo update tokio --precise 1.55.0`; `cargo tree -i tokio` shows which is in use.

// With no feature on there may be nothing to re-export.
#[allow(unused_imports)]
pub use gmp::*;
