//! gmp under tokio's name. A patch that names this package moves a whole program to gmp, its
//! libraries included. `cargo gmp adopt` writes the patch, and `cargo gmp verify` checks it.

// With no feature on there may be nothing to re-export.
#[allow(unused_imports)]
pub use gmp::*;
