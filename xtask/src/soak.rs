//! `cargo xtask soak`: builds the program in `crates/soak` and runs it.

use std::process::Command;

use crate::{Result, cargo};

/// The flags that make the scheduler shrink its ring, randomise its choices and pause at its races.
pub const CHAOS: &str = "--cfg gmp_chaos";

pub fn run(options: &[&str]) -> Result {
    let mut cargo: Command = cargo::command(cargo::root(), &["run", "--package", "soak"]);
    // The checks of scale are of the scheduler that users get.
    if options.contains(&"--scale") {
        cargo.arg("--release");
    } else {
        cargo
            .env("RUSTFLAGS", cargo::rustflags_with(CHAOS))
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
            .env("CARGO_TARGET_DIR", cargo::scratch("soak"));
    }
    match cargo.arg("--").args(options).status()?.success() {
        true => Ok(()),
        false => Err("the soak has failed".into()),
    }
}
