//! Runs cargo and reads its answers.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use crate::{Result, files};

/// The tokio whose API gmp offers.
pub const TOKIO_VERSION: &str = "1.55.1";

/// What turns on the API that tokio calls unstable.
pub const UNSTABLE: &str = "--cfg tokio_unstable";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is in the project")
}

pub fn shim() -> PathBuf {
    root().join("crates").join("tokio-shim")
}

/// A folder of `target` for one command, whose flags would otherwise spoil the usual builds.
pub fn scratch(name: &str) -> PathBuf {
    let target: PathBuf =
        env::var_os("CARGO_TARGET_DIR").map_or_else(|| "target".into(), PathBuf::from);
    root().join(target).join(name)
}

/// The caller's `RUSTFLAGS`, followed by `more`.
pub fn rustflags_with(more: &str) -> String {
    let flags: String = format!("{} {more}", env::var("RUSTFLAGS").unwrap_or_default());
    flags.trim().to_owned()
}

pub fn command(package: &Path, arguments: &[&str]) -> Command {
    let mut cargo: Command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(package).args(arguments);
    cargo
}

/// The packages that `cargo metadata` lists.
pub fn packages(package: &Path, flag: &str) -> Result<Vec<Value>> {
    let output: Output = command(package, &["metadata", "--format-version=1", flag]).output()?;
    if !output.status.success() {
        let reason: String = String::from_utf8_lossy(&output.stderr).into_owned();
        return Err(format!("cargo cannot resolve {}:\n{reason}", package.display()).into());
    }
    let mut metadata: Value = serde_json::from_slice(&output.stdout)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}

/// Has cargo fetch a package from the registry, and says where it has put it.
pub fn published(name: &str, version: &str) -> Result<PathBuf> {
    let package: PathBuf = scratch("fetch").join(name);
    let manifest: String = format!(
        "[workspace]\n[package]\nname = \"fetch\"\nedition = \"2021\"\n[dependencies]\n{name} = \"={version}\"\n"
    );
    files::write(&package.join("Cargo.toml"), manifest.as_bytes())?;
    files::write(&package.join("src/lib.rs"), b"")?;
    let packages: Vec<Value> = packages(&package, "--all-features")?;
    let found: &Value = (packages.iter().find(|package| package["name"] == name))
        .ok_or_else(|| format!("cargo lists no {name}"))?;
    Ok(Path::new(text(&found["manifest_path"])).with_file_name(""))
}

/// The lines of a manifest that put the shim in tokio's place, whatever the lock file holds.
pub fn patch() -> String {
    // A JSON string is a TOML string too.
    let [shim, guard] = [shim(), shim().with_file_name("gmp-guard")]
        .map(|path| Value::from(path.to_string_lossy()));
    format!(
        "[patch.crates-io]\ntokio.path = {shim}\n\
         [target.'cfg(any())'.dev-dependencies]\ngmp-guard.path = {guard}\n"
    )
}

/// The id of the workspace's one tokio, which must be the registry's if `real`, or else the shim.
/// Cargo passes over a patch that does not fit, and the results would then be tokio's own.
pub fn only_tokio(workspace: &Path, real: bool) -> Result<String> {
    let mut tokios: Vec<Value> = packages(workspace, "--all-features")?;
    tokios.retain(|package| package["name"] == "tokio");
    match &tokios[..] {
        [tokio] if tokio["source"].is_string() == real => Ok(text(&tokio["id"]).to_owned()),
        _ => Err(format!(
            "the wrong tokio is in use: delete {} and try again",
            workspace.join("Cargo.lock").display()
        )
        .into()),
    }
}

/// What came of a build.
#[derive(Default)]
pub struct Build {
    pub succeeded: bool,
    /// By the name of their target.
    pub executables: BTreeMap<String, PathBuf>,
    pub first_errors: BTreeMap<String, String>,
    pub warned: bool,
    /// Everything that the compiler and cargo said.
    pub report: String,
}

impl Build {
    /// Prints the outcome of a check, and tells whether it was free of errors and warnings.
    pub fn show(&self, label: &str) -> bool {
        let clean: bool = self.succeeded && !self.warned;
        match clean {
            true => println!("{label}: ok"),
            false => println!("{label}:\n{}", self.report),
        }
        clean
    }
}

/// The end of a series of checks, given the labels of those that were not clean.
pub fn verdict<S: Borrow<str>>(failures: &[S]) -> Result {
    match failures {
        [] => Ok(()),
        _ => Err(format!("errors or warnings in {}", failures.join(", ")).into()),
    }
}

pub fn build(cargo: &mut Command) -> Result<Build> {
    let output: Output = cargo.arg("--message-format=json").output()?;
    let mut build: Build = Build {
        succeeded: output.status.success(),
        ..Build::default()
    };
    let lines = output.stdout.split(|byte| *byte == b'\n');
    for event in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
        let target: String = text(&event["target"]["name"]).to_owned();
        let message: &Value = &event["message"];
        build.report += text(&message["rendered"]);
        build.warned |= message["level"] == "warning";
        if let Some(path) = event["executable"].as_str() {
            build.executables.insert(target, path.into());
        } else if message["level"] == "error" {
            let headline: &str = text(&message["message"]).lines().next().unwrap_or_default();
            build
                .first_errors
                .entry(target)
                .or_insert_with(|| headline.to_owned());
        }
    }
    build.report += &String::from_utf8_lossy(&output.stderr);
    Ok(build)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The names in what a test executable prints for `--list`.
pub fn listed_tests(listing: &str) -> impl Iterator<Item = &str> {
    listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
}
