//! `cargo xtask cross`: checks that the workspace compiles for macOS and Windows, with no warning.
//!
//! A check links nothing, so all that it needs of a target is its standard library.

use std::path::Path;

use crate::cargo::{self, Build};
use crate::{Result, toolchain};

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];

pub fn run() -> Result {
    let mut failures: Vec<String> = Vec::new();
    for target in TARGETS {
        let sysroot = toolchain::with_std(target)?;
        for (packages, flags) in [("--workspace", ""), ("--package=gmp", cargo::UNSTABLE)] {
            let label = format!("{target} {flags}");
            if !check(target, &sysroot, packages, flags)?.show(&label) {
                failures.push(label);
            }
        }
    }
    cargo::verdict(&failures)
}

fn check(target: &str, sysroot: &Path, packages: &str, flags: &str) -> Result<Build> {
    let more = String::from_iter(flags.split_whitespace().flat_map(|flag| ["\x1f", flag]));
    cargo::build(
        cargo::command(cargo::root(), &["check", packages, "--all-features"])
            .args(["--target", target])
            // With `--target` the flags spare macros and build scripts, which run on this system.
            .env(
                "CARGO_ENCODED_RUSTFLAGS",
                format!("--sysroot={}{more}", sysroot.display()),
            )
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_TARGET_DIR", cargo::scratch("cross")),
    )
}
