//! `cargo xtask cross`: checks that the workspace compiles for macOS and Windows, with no warning.
//!
//! A check links nothing, so all that it needs of a target is its standard library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::Result;
use crate::cargo::{self, Build};

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];

/// They all take the same arguments.
const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub fn run() -> Result {
    let mut failures: Vec<&str> = Vec::new();
    for target in TARGETS {
        let build: Build = check(target, &sysroot_with(target)?)?;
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

/// Finds or installs the standard library for `target`, of exactly the compiler's version.
fn sysroot_with(target: &str) -> Result<PathBuf> {
    let own: PathBuf = output("rustc", &["--print", "sysroot"])?.into();
    let banner: String = output("rustc", &["--version"])?;
    let version: &str = banner.split(' ').nth(1).ok_or("rustc tells no version")?;
    let package: String = format!("rust-std-{target}={version}");
    let from_conda: PathBuf = cargo::scratch("cross").join(format!("std-{target}-{version}"));

    if let Some(found) = [&own, &from_conda]
        .into_iter()
        .find(|sysroot| has_std(sysroot, target))
    {
        return Ok(found.clone());
    }

    println!("installing the standard library for {target}");
    let prefix: &str = &from_conda.to_string_lossy();
    let rustup: &[&str] = &["target", "add", target];
    let conda: &[&str] = &[
        "create",
        "-y",
        "-p",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        &package,
    ];
    let installers = [("rustup", rustup, &own)]
        .into_iter()
        .chain(CONDA_CLIENTS.map(|client| (client, conda, &from_conda)));
    let mut reasons: String = String::new();
    for (program, arguments, sysroot) in installers {
        match output(program, arguments) {
            Ok(_) if has_std(sysroot, target) => return Ok(sysroot.clone()),
            Ok(_) => reasons += &format!("\n  {program}: put nothing in {}", sysroot.display()),
            Err(reason) => reasons += &format!("\n  {reason}"),
        }
    }
    Err(format!(
        "there is no standard library for {target}. Run `rustup target add {target}`, or install \
         micromamba, which gets `{package}` from conda-forge.{reasons}"
    )
    .into())
}

fn has_std(sysroot: &Path, target: &str) -> bool {
    let libraries: PathBuf = sysroot.join("lib/rustlib").join(target).join("lib");
    fs::read_dir(libraries).is_ok_and(|mut files| files.next().is_some())
}

/// What a program prints, or else the last line of its complaint.
fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let output: Output = Command::new(program)
        .args(arguments)
        .current_dir(cargo::root())
        .output()
        .map_err(|error| format!("{program}: {error}"))?;
    if !output.status.success() {
        let complaint: String = String::from_utf8_lossy(&output.stderr).into_owned();
        let last_line: &str = complaint.trim().lines().last().unwrap_or("it failed");
        return Err(format!("{program}: {}", last_line.trim()).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
