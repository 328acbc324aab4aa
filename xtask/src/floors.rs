//! `cargo xtask floors`: builds gmp against the oldest version of each dependency that it asks for.
//!
//! A floor that is too high makes users update their lock files. One that is too low lets Cargo keep
//! a version with which gmp does not compile.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::{Result, cargo, files};

/// Without sockets, no other crate asks for a newer `libc` than gmp does.
const WITHOUT_SOCKETS: [&str; 5] = ["fs", "process", "rt-multi-thread", "signal", "test-util"];

pub fn run() -> Result {
    let workspace = cargo::packages(cargo::root(), "--no-deps")?;
    let package = |name: &str| {
        (workspace.iter().find(|package| package["name"] == name))
            .ok_or(format!("cargo lists no package `{name}`"))
    };
    let mut untried: BTreeSet<String> = floors(package("gmp")?)
        .chain(floors(package("gmp-macros")?))
        .collect();
    let features = package("gmp")?["features"]
        .as_object()
        .into_iter()
        .flatten();
    let all: Vec<&str> = features.map(|(name, _)| name.as_str()).collect();

    for (name, features, flags) in [
        ("all-features", &all[..], cargo::UNSTABLE),
        (
            "without-sockets",
            &WITHOUT_SOCKETS,
            "--cfg gmp_portable_poller",
        ),
    ] {
        let folder = cargo::scratch("floors").join(name);
        lock_oldest(&folder, features)?;
        for package in cargo::packages(&folder, "--locked")? {
            let [name, version] = ["name", "version"].map(|key| cargo::text(&package[key]));
            untried.remove(&format!("{name} {version}"));
        }
        let build = cargo::build(
            cargo::command(&folder, &["check", "--locked"])
                .env("RUSTFLAGS", cargo::rustflags_with(flags))
                .env("CARGO_INCREMENTAL", "0")
                .env("CARGO_TARGET_DIR", folder.join("target")),
        )?;
        if !build.show(name) {
            return Err(format!(
                "gmp needs newer versions than {}/Cargo.lock has",
                folder.display()
            )
            .into());
        }
    }
    match Vec::from_iter(untried).join(", ") {
        none if none.is_empty() => Ok(()),
        untried => Err(format!(
            "no build could use {untried}: raise each to a version that can be had"
        )
        .into()),
    }
}

/// Each dependency from the registry, as its name and the oldest version that it allows.
fn floors(package: &Value) -> impl Iterator<Item = String> {
    let dependencies = package["dependencies"].as_array().into_iter().flatten();
    dependencies
        .filter(|dependency| dependency["kind"] != "dev" && dependency["source"].is_string())
        .map(|dependency| {
            let bound = cargo::text(&dependency["req"])
                .split(',')
                .next()
                .unwrap_or_default();
            let version = bound.trim_start_matches(['^', '~', '>', '=']);
            let padding = ".0".repeat(2 - version.matches('.').count().min(2));
            format!("{} {version}{padding}", cargo::text(&dependency["name"]))
        })
}

/// Makes a package that depends on gmp, with the oldest lock file that Cargo can find for it.
fn lock_oldest(folder: &Path, features: &[&str]) -> Result {
    // A JSON string or array is a TOML one too.
    let (path, features) = (
        Value::from(cargo::root().to_string_lossy()),
        Value::from(features),
    );
    let manifest = format!(
        "[workspace]\n[package]\nname = \"floors\"\nedition = \"2021\"\n[dependencies]\n\
         gmp = {{ path = {path}, default-features = false, features = {features} }}\n"
    );
    files::write(&folder.join("Cargo.toml"), manifest.as_bytes())?;
    files::write(&folder.join("src/lib.rs"), b"")?;
    // Only this step is unstable. The compiler never sees the variable.
    let output = cargo::command(folder, &["generate-lockfile", "-Zminimal-versions"])
        .env("RUSTC_BOOTSTRAP", "1")
        .output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}
