//! Finds or installs optional parts of the toolchain, of exactly the compiler's version.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::{Result, cargo};

/// They all take the same arguments.
const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// The target that the compiler runs on.
pub fn host() -> Result<String> {
    output("rustc", &["--print", "host-tuple"])
}

/// A sysroot that has the standard library for `target`.
pub fn with_std(target: &str) -> Result<PathBuf> {
    let libraries: String = format!("lib/rustlib/{target}/lib");
    sysroot_with(
        &libraries,
        ["target", "add", target],
        &format!("rust-std-{target}"),
    )
}

/// The folder with the source of the standard library.
pub fn std_source() -> Result<PathBuf> {
    let library: &str = "lib/rustlib/src/rust/library";
    Ok(sysroot_with(library, ["component", "add", "rust-src"], "rust-src")?.join(library))
}

/// A sysroot in which `folder` is filled: by `rustup` with these arguments, or else by `package`.
fn sysroot_with(folder: &str, rustup: [&str; 3], package: &str) -> Result<PathBuf> {
    let own: PathBuf = output("rustc", &["--print", "sysroot"])?.into();
    let banner: String = output("rustc", &["--version"])?;
    let version: &str = banner.split(' ').nth(1).ok_or("rustc tells no version")?;
    let exact: String = format!("{package}={version}");
    let from_conda: PathBuf = cargo::scratch("toolchain").join(format!("{package}-{version}"));
    let has_it = |sysroot: &Path| {
        fs::read_dir(sysroot.join(folder)).is_ok_and(|mut files| files.next().is_some())
    };
    if let Some(found) = [&own, &from_conda]
        .into_iter()
        .find(|sysroot| has_it(sysroot))
    {
        return Ok(found.clone());
    }

    println!("installing {package}");
    let prefix: &str = &from_conda.to_string_lossy();
    let conda: &[&str] = &[
        "create",
        "-y",
        "-p",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        &exact,
    ];
    let installers = [("rustup", &rustup[..], &own)]
        .into_iter()
        .chain(CONDA_CLIENTS.map(|client| (client, conda, &from_conda)));
    let mut reasons: String = String::new();
    for (program, arguments, sysroot) in installers {
        match output(program, arguments) {
            Ok(_) if has_it(sysroot) => return Ok(sysroot.clone()),
            Ok(_) => reasons += &format!("\n  {program}: put nothing in {}", sysroot.display()),
            Err(reason) => reasons += &format!("\n  {reason}"),
        }
    }
    Err(format!(
        "{package} is missing. Run `rustup {}`, or install micromamba, which gets `{exact}` from \
         conda-forge.{reasons}",
        rustup.join(" ")
    )
    .into())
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
