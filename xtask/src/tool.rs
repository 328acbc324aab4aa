//! Builds one of the programs in `crates/` that hold gmp against tokio, for any checkout of gmp.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::{Result, cargo, files};

/// Where the part of a tool's manifest starts that does not lean on the workspace.
const DEPENDENCIES: &str = "[target.";

/// Where the profiles start, at the end of the workspace's manifest.
const PROFILES: &str = "[profile.";

pub struct Tool {
    package: &'static str,
    profile: &'static str,
    features: &'static str,
}

/// Takes `--gmp FOLDER` out of `options`.
pub fn take_checkout<'a>(options: &mut Vec<&'a str>) -> Result<Option<&'a Path>> {
    let Some(at) = options.iter().position(|option| *option == "--gmp") else {
        return Ok(None);
    };
    let folder = *options.get(at + 1).ok_or("--gmp needs a folder")?;
    options.drain(at..at + 2);
    Ok(Some(Path::new(folder)))
}

impl Tool {
    pub fn unoptimised(package: &'static str) -> Self {
        Self {
            package,
            profile: "dev",
            features: "",
        }
    }

    pub fn optimised(package: &'static str) -> Self {
        Self {
            package,
            profile: "measure",
            features: "",
        }
    }

    pub fn with(self, features: &'static str) -> Self {
        Self { features, ..self }
    }

    /// Returns the program, built against the gmp in `checkout` or else against this one.
    pub fn build(&self, checkout: Option<&Path>) -> Result<PathBuf> {
        let Self {
            package,
            profile,
            features,
        } = *self;
        let (workspace, name) = match checkout {
            Some(checkout) => self.aim_at(checkout)?,
            None => (cargo::root().into(), package.into()),
        };
        let arguments = ["build", "--package", &name, "--profile", profile];
        let mut command = cargo::command(&workspace, &arguments);
        command.args(["--features", features]);
        // One folder for all checkouts, so that tokio is built once.
        command.env("CARGO_TARGET_DIR", cargo::scratch(""));
        let mut build = cargo::build(command.stderr(Stdio::inherit()))?;
        let program = build.executables.remove(&name);
        program.ok_or_else(|| format!("cannot build {package}:\n{}", build.report).into())
    }

    /// Makes a copy of the tool that depends on `checkout`. Returns its folder and its name.
    fn aim_at(&self, checkout: &Path) -> Result<(PathBuf, String)> {
        if !checkout.join("Cargo.toml").is_file() {
            let folder = checkout.display();
            return Err(format!("{folder} has no Cargo.toml: give --gmp a checkout's root").into());
        }
        let checkout = checkout.canonicalize()?;
        let label = checkout.file_name().unwrap_or_default().to_string_lossy();
        let label = label.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let name = format!("{}-on-{label}", self.package);
        let original = cargo::root().join("crates").join(self.package);
        let copy = cargo::scratch("tools").join(&name);
        // A JSON string is a TOML string too.
        let path: Value = checkout.to_string_lossy().into();
        let manifest = format!(
            "[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n\
             [lib]\nname = \"{}\"\n{}{}",
            self.package.replace('-', "_"),
            manifest_from(DEPENDENCIES, &original)?.replace("\"../..\"", &path.to_string()),
            manifest_from(PROFILES, cargo::root())?,
        );
        files::write(&copy.join("Cargo.toml"), manifest.as_bytes())?;
        files::copy_tree(&original.join("src"), &copy.join("src"))?;
        files::copy_tree(&cargo::root().join("Cargo.lock"), &copy.join("Cargo.lock"))?;
        Ok((copy, name))
    }
}

/// The manifest in `folder`, from the first `heading` to its end.
fn manifest_from(heading: &str, folder: &Path) -> Result<String> {
    let mut manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
    let start = manifest.find(heading);
    let start = start.ok_or_else(|| format!("no {heading} in {}", folder.display()))?;
    Ok(manifest.split_off(start))
}
