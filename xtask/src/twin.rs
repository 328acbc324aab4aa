//! `cargo xtask twin`: builds the program in `crates/twin` and runs it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Result, cargo, files};

/// Where the part of the twin's manifest starts that does not lean on the workspace.
const DEPENDENCIES: &str = "[target.'cfg(unix)'.dependencies]";

pub fn run(options: &[&str]) -> Result {
    let mut options = options.to_vec();
    let workspace = match options.iter().position(|option| *option == "--gmp") {
        Some(at) => {
            let folder = *options.get(at + 1).ok_or("--gmp needs a folder")?;
            options.drain(at..at + 2);
            aim_at(Path::new(folder))?
        }
        None => cargo::root().into(),
    };
    let mut cargo = cargo::command(&workspace, &["run", "--package", "twin", "--"]);
    match cargo.args(options).status()?.success() {
        true => Ok(()),
        false => Err("the twin check has failed".into()),
    }
}

/// Makes a copy of the twin that depends on another checkout of gmp.
fn aim_at(checkout: &Path) -> Result<PathBuf> {
    if !checkout.join("Cargo.toml").is_file() {
        let folder = checkout.display();
        return Err(format!("{folder} has no Cargo.toml: give --gmp a checkout's root").into());
    }
    let (twin, copy) = (cargo::root().join("crates/twin"), cargo::scratch("twin"));
    let original = fs::read_to_string(twin.join("Cargo.toml"))?;
    let (_, dependencies) = (original.split_once(DEPENDENCIES)).ok_or("no dependencies found")?;
    // A JSON string is a TOML string too.
    let path: Value = checkout.canonicalize()?.to_string_lossy().into();
    let manifest = format!(
        "[workspace]\n[package]\nname = \"twin\"\nedition = \"2024\"\n\
         [profile.dev]\ndebug = \"line-tables-only\"\n{DEPENDENCIES}{}",
        dependencies.replace("\"../..\"", &path.to_string())
    );
    files::write(&copy.join("Cargo.toml"), manifest.as_bytes())?;
    files::copy_tree(&twin.join("src"), &copy.join("src"))?;
    files::copy_tree(&cargo::root().join("Cargo.lock"), &copy.join("Cargo.lock"))?;
    Ok(copy)
}
