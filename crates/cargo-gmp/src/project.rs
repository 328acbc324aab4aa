//! The user's project. Nothing here writes to it, nor runs a Cargo command that would.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::arguments::CargoLine;
use crate::cargo;
use crate::config::Config;

pub struct Project {
    /// The `Cargo.toml` that Cargo would start from.
    pub manifest: PathBuf,
    /// The root of the workspace, where `Cargo.lock` belongs.
    pub root: PathBuf,
    /// The manifest of each package in the workspace. Those that name tokio come first.
    pub members: Vec<PathBuf>,
    pub target: PathBuf,
    /// The user's options that bear on every call of Cargo, and not only on the build.
    pub cargo_options: Vec<String>,
    pub config: Config,
    /// The programs that a package names as its `default-run`.
    pub default_runs: Vec<String>,
}

impl Project {
    pub fn find(line: &CargoLine) -> Result<Project> {
        let cargo_options = line.shared_options();
        let mut locate: Command = cargo::command("locate-project");
        if let Some(path) = &line.manifest_path {
            locate.arg("--manifest-path").arg(path);
        }
        let located: Value = cargo::ask_json(&mut locate).context(
            "there is no Cargo project here. Change to the folder of your program, \
             or pass --manifest-path to its cargo command",
        )?;
        let manifest: PathBuf = cargo::text(&located["root"]).into();

        // With `--no-deps` Cargo resolves nothing, and so leaves `Cargo.lock` alone.
        let metadata: Value = cargo::ask_json(
            cargo::command("metadata")
                .args(["--no-deps", "--format-version=1", "--manifest-path"])
                .arg(&manifest)
                .args(&cargo_options),
        )
        .context("Cargo cannot read the project. Fix it so that `cargo build` works")?;
        let target: PathBuf = match &line.target_dir {
            Some(folder) => path::absolute(folder)?,
            None => cargo::text(&metadata["target_directory"]).into(),
        };
        let default_runs = (cargo::list(&metadata["packages"]).iter())
            .filter_map(|package| package["default_run"].as_str().map(String::from));
        let mut members = Vec::from_iter(cargo::list(&metadata["packages"]));
        members.sort_by_key(|package| {
            let mut dependencies = cargo::list(&package["dependencies"]).iter();
            !dependencies.any(|dependency| dependency["name"] == "tokio")
        });
        let members = members
            .iter()
            .map(|it| cargo::text(&it["manifest_path"]).into());
        Ok(Project {
            members: members.collect(),
            manifest,
            root: cargo::text(&metadata["workspace_root"]).into(),
            target,
            cargo_options,
            config: Config::read(&line.config),
            default_runs: default_runs.collect(),
        })
    }

    pub fn root_manifest(&self) -> PathBuf {
        self.root.join("Cargo.toml")
    }

    pub fn lock_file(&self) -> PathBuf {
        self.root.join("Cargo.lock")
    }

    /// Where we keep what belongs to this project alone, since projects may share a target folder.
    pub fn scratch(&self) -> PathBuf {
        let mut hasher: DefaultHasher = DefaultHasher::new();
        self.root.hash(&mut hasher);
        self.target
            .join(format!("gmp/project-{:08x}", hasher.finish() as u32))
    }

    /// The smallest folder that holds the workspace and its git repository.
    pub fn extent(&self) -> &Path {
        let holders = || {
            self.root
                .ancestors()
                .filter(|it| self.manifest.starts_with(it))
        };
        (holders().find(|folder| folder.join(".git").exists()))
            .or_else(|| holders().next())
            .unwrap_or(&self.root)
    }
}
