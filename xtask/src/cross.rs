//! `cargo xtask cross`: checks that the workspace compiles for macOS and Windows, with no warning.
//!
//! A check links nothing, so all that it needs of a target is its standard library.

use std::path::Path;

use crate::cargo::{self, Build};
use crate::{Result, toolchain};

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];

pub fn run() -> Result {
    let mut failures: Vec<&str> = Vec::new();
    for target in TARGETS {
        let build: Build = check(target, &toolchain::with_std(target)?)?;
        if !build.show(target) {
            failures.push(target);
        }
    }
    cargo::verdict(&failures)
}

fn check(target: &str, sysroot: &Path) -> Result<Build> {
    cargo::build(
        cargo::command(cargo::root(), &["check", "--workspace", "--all-features"])
            .args(["--target", target])
            // With `--target` the flags spare macros and build scripts, which run on this system.
            .env(
                "CARGO_ENCODED_RUSTFLAGS",
                format!("--sysroot={}", sysroot.display()),
            )
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_TARGET_DIR", cargo::scratch("cross")),
    )
}
