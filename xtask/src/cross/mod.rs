//! `cargo xtask cross`: gmp on other systems than this one.
//!
//! A check links nothing, so all that it needs of a target is its standard library. `emulated` runs
//! the tests where an emulator can.

mod emulated;

use std::process::Command;

use crate::{Result, cargo, toolchain};

/// Each target, and what is checked for it.
const CHECKED: [(&str, &[&str]); 6] = [
    ("aarch64-apple-darwin", &["--all-features", "--workspace"]),
    ("x86_64-pc-windows-msvc", &["--all-features", "--workspace"]),
    ("x86_64-unknown-freebsd", &["--all-features"]),
    ("i686-linux-android", &["--all-features"]),
    ("wasm32-unknown-unknown", ON_WASM),
    ("wasm32-wasip1", ON_WASM),
];

/// All that tokio allows on WebAssembly.
const ON_WASM: &[&str] = &[
    "--no-default-features",
    "--features=io-util,macros,rt,sync,test-util,time",
];

pub fn run(arguments: &[&str]) -> Result {
    if let ["--test", target, filters @ ..] = arguments {
        return emulated::run(target, filters);
    }
    let known = CHECKED.map(|(target, _)| target);
    if let Some(word) = arguments.iter().find(|word| !known.contains(word)) {
        return Err(format!(
            "`{word}` is none of these: --test TARGET, {}",
            known.join(", ")
        )
        .into());
    }
    let mut failures = Vec::new();
    for (target, options) in CHECKED {
        if !arguments.is_empty() && !arguments.contains(&target) {
            continue;
        }
        for flags in ["", cargo::UNSTABLE] {
            let mut check = cargo_for(target, "check", flags)?;
            // Only gmp itself changes with the flag.
            check.args(
                options
                    .iter()
                    .filter(|it| flags.is_empty() || **it != "--workspace"),
            );
            let label = format!("{target} {flags}");
            if !cargo::build(&mut check)?.show(&label) {
                failures.push(label);
            }
        }
    }
    cargo::verdict(&failures)
}

fn cargo_for(target: &str, subcommand: &str, flags: &str) -> Result<Command> {
    let flags = String::from_iter(flags.split_whitespace().flat_map(|flag| [flag, "\x1f"]));
    let flags = format!(
        "{flags}--sysroot={}",
        toolchain::with_std(target)?.display()
    );
    let mut command = cargo::command(cargo::root(), &[subcommand, "--target", target]);
    command
        // With `--target` the flags spare macros and build scripts, which run on this system.
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_TARGET_DIR", cargo::scratch("cross"));
    Ok(command)
}
