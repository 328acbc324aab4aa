//! The project, resolved and ready to build on one runtime.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use semver::{Version, VersionReq};
use serde_json::Value;

use crate::lock::{Lock, Package};
use crate::mirror::Mirror;
use crate::project::Project;
use crate::shim::{self, Source};
use crate::{cargo, files};

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Tokio,
    Gmp,
}

impl Runtime {
    pub fn name(self) -> &'static str {
        match self {
            Runtime::Tokio => "tokio",
            Runtime::Gmp => "gmp",
        }
    }
}

pub struct Side<'a> {
    pub runtime: Runtime,
    pub project: &'a Project,
    mirror: Mirror<'a>,
    /// Cargo's options that put gmp in.
    patch: Vec<String>,
}

/// The project as it is, and on gmp with every other dependency at the same version if possible.
pub struct Sides<'a> {
    pub tokio: Side<'a>,
    pub gmp: Side<'a>,
    /// Keeps another `cargo gmp` from changing the sides until we exit or become Cargo.
    _exclusive: File,
}

impl<'a> Sides<'a> {
    pub fn prepare(project: &'a Project, source: &Source) -> Result<Sides<'a>> {
        Sides::with_patch(project, source, |_| {
            Ok(vec![shim::write(&project.scratch().join("shim"), source)?])
        })
    }

    /// The gmp side's lock file is then the one that a patch in the manifest needs.
    pub fn prepare_adoption(project: &'a Project, source: &Source) -> Result<Sides<'a>> {
        Sides::with_patch(project, source, |mirror| {
            // What an earlier gmp had to update, this one may not.
            files::remove(&mirror.lock_file())?;
            Ok(source.patch_options())
        })
    }

    fn with_patch(
        project: &'a Project,
        source: &Source,
        patch: impl FnOnce(&Mirror<'_>) -> Result<Vec<String>>,
    ) -> Result<Sides<'a>> {
        let exclusive: File = files::lock(&project.scratch())?;
        eprintln!("cargo gmp: resolving dependencies, with gmp from {source}");

        let tokio: Side<'a> = Side::new(project, Runtime::Tokio);
        let (top, original): (&Path, Lock) = tokio.resolve_as_it_is()?;
        if original.tokios().next().is_none() {
            match original.named("tokio").next() {
                Some(Package { version, .. }) => bail!(
                    "this project uses tokio {version}, and gmp stands in for tokio 1. \
                     Move it to tokio 1 first"
                ),
                None => bail!(
                    "{} does not use tokio, so gmp has nothing to replace. \
                     Run this in a project that depends on tokio, directly or through a library",
                    project.root.display()
                ),
            }
        }

        let mut gmp = Side::new(project, Runtime::Gmp);
        gmp.patch = patch(&gmp.mirror)?;
        gmp.mirror.link_up_to(top)?;
        let patched: Lock = gmp.resolve_patched(&original, source)?;
        let moved: String = original.moved_in(&patched).join(", ");
        if !moved.is_empty() {
            eprintln!("warning: on gmp, these dependencies have other versions: {moved}");
        }
        Ok(Sides {
            tokio,
            gmp,
            _exclusive: exclusive,
        })
    }
}

impl<'a> Side<'a> {
    fn new(project: &'a Project, runtime: Runtime) -> Side<'a> {
        let mirror: Mirror<'a> = Mirror::new(project, runtime.name());
        Side {
            runtime,
            project,
            mirror,
            patch: Vec::new(),
        }
    }

    /// A Cargo command that works on this side.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command: Command = cargo::command(subcommand);
        command
            .arg("--manifest-path")
            .arg(self.mirror.image(&self.project.manifest))
            .args(&self.project.cargo_options)
            .args(&self.patch);
        command
    }

    /// The same, for a subcommand that compiles.
    pub fn cargo_building(&self, subcommand: &str) -> Command {
        let mut command = self.cargo(subcommand);
        command.arg("--target-dir").arg(self.target());
        command
    }

    /// `cargo install`, which has no `--manifest-path`, and reads the lock file only if told to.
    pub fn cargo_installing(&self) -> Command {
        let mut command = cargo::command("install");
        command
            .args(["--locked", "--path"])
            .arg(self.mirror.image(&self.project.manifest).with_file_name(""))
            .args(&self.project.cargo_options)
            .args(&self.patch)
            .arg("--target-dir")
            .arg(self.target());
        command
    }

    pub fn target(&self) -> PathBuf {
        self.project.target.join("gmp").join(self.runtime.name())
    }

    pub fn lock(&self) -> Result<Lock> {
        Lock::parse(files::read(&self.mirror.lock_file())?.unwrap_or_default())
    }

    /// Also returns the highest folder that had to be mirrored.
    fn resolve_as_it_is(&self) -> Result<(&'a Path, Lock)> {
        let mut top: &Path = self.project.extent();
        self.mirror.link_up_to(top)?;
        let users: Option<String> = files::read(&self.project.root.join("Cargo.lock"))?;
        self.seed(users.as_deref())?;
        loop {
            let error: anyhow::Error = match self.update(&["--workspace"]) {
                Ok(lock) => return Ok((top, lock)),
                Err(error) => error,
            };
            // A path dependency, or the workspace that it inherits from, may lie further out.
            let text: String = error.to_string();
            let missing: bool = text.contains("failed to read") || text.contains("workspace root");
            match top.parent() {
                Some(parent) if missing => top = parent,
                _ => bail!(
                    "the project's dependencies do not resolve, even without gmp. \
                     Fix it so that `cargo build` works: {error}"
                ),
            }
            self.mirror.link_up_to(top)?;
        }
    }

    fn resolve_patched(&self, original: &Lock, source: &Source) -> Result<Lock> {
        if let Source::Git { .. } = source {
            // The branch may have moved since the last time.
            files::remove(&self.mirror.lock_file())?;
        }
        self.seed(Some(&original.text))?;

        // Cargo passes over a patch, or fails, while the lock file holds another version of tokio,
        // or one too old for gmp of something else. Let go of as little as will do.
        if let Some(lock) = self.update(&["--workspace"]).ok().filter(Lock::is_on_gmp) {
            return Ok(lock);
        }
        if let Some(lock) = self.unlock(original, &[])? {
            return Ok(lock);
        }
        let newest: Lock = self.update(&[""; 0]).with_context(|| {
            format!("the project's dependencies do not resolve with gmp from {source}")
        })?;
        if !newest.is_on_gmp() {
            let error: anyhow::Error = self.why_tokio_stays();
            files::remove(&self.mirror.lock_file())?;
            return Err(error);
        }
        let below_gmp = newest.below("gmp");
        let outdated: Vec<&Package> = (original
            .missing_from(&newest)
            .filter(|it| it.name != "tokio"))
        .collect();
        let mut shared = outdated.clone();
        shared.retain(|package| below_gmp.contains(package.name.as_str()));
        let mut best = newest.text.clone();
        for suspects in [shared, outdated] {
            if let Some(lock) = self.unlock_fewest(original, suspects)? {
                best = lock.text;
                break;
            }
        }
        files::write(&self.mirror.lock_file(), &best)?;
        self.lock()
    }

    /// The lock file with some of `packages` updated, none of which the patch can do without.
    ///
    /// It tries to keep half of them at a time, then a quarter, and at last each alone.
    fn unlock_fewest(&self, original: &Lock, mut packages: Vec<&Package>) -> Result<Option<Lock>> {
        let Some(mut best) = self.unlock(original, &packages)? else {
            return Ok(None);
        };
        let mut step = packages.len();
        while step > 1 {
            step = step.div_ceil(2);
            let mut start = 0;
            while start < packages.len() {
                let end = packages.len().min(start + step);
                let fewer = [&packages[..start], &packages[end..]].concat();
                match self.unlock(original, &fewer)? {
                    Some(lock) => (best, packages) = (lock, fewer),
                    None => start = end,
                }
            }
        }
        Ok(Some(best))
    }

    /// The lock file with only tokio and `packages` updated, if that lets the patch in.
    fn unlock(&self, original: &Lock, packages: &[&Package]) -> Result<Option<Lock>> {
        files::write(&self.mirror.lock_file(), &original.text)?;
        let names: Vec<String> = packages
            .iter()
            .filter_map(|it| it.specification())
            .collect();
        // With no name, Cargo would update everything.
        if !names.is_empty() && self.update(&names).is_err() {
            return Ok(None);
        }
        let lock = self.lock()?;
        let tokio = lock.tokios().find_map(Package::specification);
        let lock = match tokio {
            // Without `--precise`, Cargo would sooner keep a real tokio than move what gmp needs.
            Some(tokio) => self
                .update(&[tokio, format!("--precise={}", shim::version())])
                .ok(),
            None => Some(lock),
        };
        Ok(lock.filter(Lock::is_on_gmp))
    }

    /// Starts this side's lock file from `text`, unless it has grown from the same text before.
    fn seed(&self, text: Option<&str>) -> Result<()> {
        let lock_file: PathBuf = self.mirror.lock_file();
        let record: PathBuf = self
            .project
            .scratch()
            .join(format!("{}.seed", self.runtime.name()));
        if !lock_file.exists() || files::read(&record)?.as_deref() != text {
            files::remove(&record)?;
            files::remove(&lock_file)?;
            if let Some(text) = text {
                files::write(&lock_file, text)?;
                files::write(&record, text)?;
            }
        }
        Ok(())
    }

    fn update(&self, what: &[impl AsRef<OsStr>]) -> Result<Lock> {
        cargo::ask(self.cargo("update").args(what))?;
        self.lock()
    }

    /// Names the dependencies on tokio that the patch cannot meet.
    fn why_tokio_stays(&self) -> anyhow::Error {
        let offered: Version = shim::version();
        let mut command: Command = self.cargo("metadata");
        let metadata: Value =
            match cargo::ask_json(command.args(["--format-version=1", "--all-features"])) {
                Ok(metadata) => metadata,
                Err(error) => return error.context("some dependency keeps the real tokio"),
            };
        let mut reasons: Vec<String> = Vec::new();
        for package in cargo::list(&metadata["packages"]) {
            let name: &str = cargo::text(&package["name"]);
            let is_member: bool =
                cargo::list(&metadata["workspace_members"]).contains(&package["id"]);
            let counts = |dependency: &&Value| -> bool {
                dependency["name"] == "tokio" && (is_member || dependency["kind"] != "dev")
            };
            for dependency in cargo::list(&package["dependencies"]).iter().filter(counts) {
                let wanted: &str = cargo::text(&dependency["req"]);
                if !cargo::text(&dependency["source"]).ends_with("crates.io-index") {
                    reasons.push(format!(
                        "{name} takes tokio from somewhere other than crates.io"
                    ));
                } else if VersionReq::parse(wanted).is_ok_and(|wanted| !wanted.matches(&offered)) {
                    reasons.push(format!("{name} needs tokio {wanted}"));
                }
            }
        }
        reasons.dedup();
        if reasons.is_empty() {
            reasons.push("a package asks for a feature that only another tokio has".into());
        }
        anyhow!(
            "gmp stands in for tokio {offered} from crates.io, but\n  {}\n\
             Relax the requirement, use a release of that package that accepts tokio {offered}, \
             or install a newer cargo-gmp",
            reasons.join("\n  ")
        )
    }
}
