//! `cargo xtask loom`: runs the models, which are the unit tests in modules named `models`.

use std::path::Path;
use std::process::{Command, Output};

use crate::Result;
use crate::cargo::{self, Build};

/// The `RUSTFLAGS` that put loom's atomics in place of std's.
pub fn flags() -> String {
    cargo::rustflags_with("--cfg loom")
}

pub fn run(words: &[&str]) -> Result {
    println!("building the models");
    let build: Build = cargo::build(
        cargo::command(
            cargo::root(),
            &["test", "--lib", "--all-features", "--no-run"],
        )
        .env("RUSTFLAGS", flags())
        .env("CARGO_TARGET_DIR", cargo::scratch("loom")),
    )?;
    let Some(executable) = build.executables.get("gmp").map(Path::new) else {
        return Err(format!("the models do not build:\n{}", build.report).into());
    };

    let listing: Output = Command::new(executable).arg("--list").output()?;
    let listing: String = String::from_utf8(listing.stdout)?;
    let models: Vec<&str> = cargo::listed_tests(&listing)
        .filter(|name| name.contains("models"))
        .filter(|name| words.is_empty() || words.iter().any(|word| name.contains(word)))
        .collect();
    if models.is_empty() {
        return Err(format!("no model has any of {words:?} in its path").into());
    }
    if !Command::new(executable)
        .arg("--exact")
        .args(models)
        .status()?
        .success()
    {
        return Err("a model has failed".into());
    }
    Ok(())
}
