//! The project, resolved and ready to build on one runtime.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use semver::VersionReq;
use serde_json::Value;

use crate::edits::Edits;
use crate::entry::{self, GUARD, PATCH};
use crate::lock::{Lock, Package};
use crate::mirror::Mirror;
use crate::project::Project;
use crate::source::Source;
use crate::{cargo, files, shim};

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
    /// [`Patch::option`].
    patch: Option<String>,
}

/// The project as it is, and on gmp with every other dependency at the same version if possible.
pub struct Sides<'a> {
    pub tokio: Side<'a>,
    pub gmp: Side<'a>,
    /// Keeps another `cargo gmp` from changing the sides until we exit or become Cargo.
    _exclusive: File,
}

/// The project as plain Cargo would resolve it.
pub struct Baseline<'a> {
    side: Side<'a>,
    pub lock: Lock,
    /// The highest folder that had to be mirrored.
    top: &'a Path,
    exclusive: File,
}

/// What puts gmp in.
pub struct Patch {
    /// The patch is in the manifest, so that a Cargo which a build script starts has it too.
    pub edits: Edits,
    /// For a patch that has to win over one in the user's configuration.
    pub option: Option<String>,
    /// The shim's.
    pub version: String,
}

impl<'a> Sides<'a> {
    pub fn prepare(project: &'a Project, source: &Source) -> Result<Sides<'a>> {
        Sides::with_features(project, source, &[])
    }

    /// The same, with features of gmp's that tokio has not.
    pub fn with_features(
        project: &'a Project,
        source: &Source,
        features: &[&str],
    ) -> Result<Sides<'a>> {
        let baseline = Baseline::unguarded(project, source)?;
        // The version that the project has now meets all its requirements, `~` and `=` too.
        let version = baseline.tokio_version().to_owned();
        let key = shim::write(&project.scratch().join("shim"), &version, source, features)?;
        let mut edits = baseline.edits();
        edits.change(&project.root_manifest(), |text| {
            PATCH.set(text, &format!("{{ {key} }}"))
        })?;
        let option = Some(shim::option(&key));
        baseline.beside(
            Patch {
                edits,
                option,
                version,
            },
            source,
        )
    }
}

impl<'a> Baseline<'a> {
    /// Without any guard, which would fail where a shim of another version can serve.
    pub fn unguarded(project: &'a Project, source: &Source) -> Result<Baseline<'a>> {
        eprintln!("cargo gmp: resolving dependencies, with gmp from {source}");
        let root = entry::read(&project.root_manifest())?;
        ensure!(
            (root.get("replace").and_then(|it| it.as_table())).is_none_or(|it| it.is_empty()),
            "{} has a [replace] table, and Cargo allows no [patch] beside one. \
             Turn its entries into patches",
            project.root_manifest().display()
        );
        let mut edits = Edits::default();
        for member in &project.members {
            edits.change(member, |text| GUARD.remove(text))?;
        }
        Baseline::resolve(project, edits)
    }

    /// Fails unless the project resolves with `edits`, and has a tokio 1.
    pub fn resolve(project: &'a Project, edits: Edits) -> Result<Baseline<'a>> {
        let exclusive = files::lock(&project.scratch())?;
        let side = Side::new(project, Runtime::Tokio, edits, None);
        let (top, lock) = side.resolve_as_it_is()?;
        if lock.tokios().next().is_none() {
            match lock.named("tokio").next() {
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
        Ok(Baseline {
            side,
            lock,
            top,
            exclusive,
        })
    }

    pub fn edits(&self) -> Edits {
        self.side.mirror.edits.clone()
    }

    pub fn tokio_version(&self) -> &str {
        let tokio = self.lock.tokios().next();
        &tokio.expect("`resolve` has seen one").version
    }

    /// The dependencies on tokio that the shim in gmp's repository cannot meet, in words.
    pub fn obstacles(&self) -> Result<Vec<String>> {
        self.side.obstacles(shim::VERSION)
    }

    /// Has the gmp side forget which packages an earlier gmp had to update.
    pub fn start_afresh(&self) -> Result<()> {
        let mirror = Mirror::new(self.side.project, Runtime::Gmp.name(), Edits::default());
        files::remove(&mirror.lock_file())
    }

    pub fn beside(self, patch: Patch, source: &Source) -> Result<Sides<'a>> {
        let gmp = Side::new(self.side.project, Runtime::Gmp, patch.edits, patch.option);
        gmp.mirror.link_up_to(self.top)?;
        let patched = gmp.resolve_patched(&self, &patch.version, source)?;
        let moved = self.lock.moved_in(&patched).join(", ");
        if !moved.is_empty() {
            eprintln!("warning: on gmp, these dependencies have other versions: {moved}");
        }
        Ok(Sides {
            tokio: self.side,
            gmp,
            _exclusive: self.exclusive,
        })
    }
}

impl<'a> Side<'a> {
    fn new(
        project: &'a Project,
        runtime: Runtime,
        edits: Edits,
        patch: Option<String>,
    ) -> Side<'a> {
        Side {
            runtime,
            project,
            mirror: Mirror::new(project, runtime.name(), edits),
            patch,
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
        let users: Option<String> = files::read(&self.project.lock_file())?;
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
                    "the project's dependencies do not resolve as they are. \
                     Fix it so that `cargo build` works: {error}"
                ),
            }
            self.mirror.link_up_to(top)?;
        }
    }

    fn resolve_patched(
        &self,
        baseline: &Baseline<'_>,
        version: &str,
        source: &Source,
    ) -> Result<Lock> {
        let original = &baseline.lock;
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
        if let Some(lock) = self.unlock(original, &[], version)? {
            return Ok(lock);
        }
        let newest: Lock = self.update(&[""; 0]).with_context(|| {
            format!("the project's dependencies do not resolve with gmp from {source}")
        })?;
        if !newest.is_on_gmp() {
            let error: anyhow::Error = self.why_tokio_stays(&newest, version);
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
            if let Some(lock) = self.unlock_fewest(original, suspects, version)? {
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
    fn unlock_fewest(
        &self,
        original: &Lock,
        mut packages: Vec<&Package>,
        version: &str,
    ) -> Result<Option<Lock>> {
        let Some(mut best) = self.unlock(original, &packages, version)? else {
            return Ok(None);
        };
        let mut step = packages.len();
        while step > 1 {
            step = step.div_ceil(2);
            let mut start = 0;
            while start < packages.len() {
                let end = packages.len().min(start + step);
                let fewer = [&packages[..start], &packages[end..]].concat();
                match self.unlock(original, &fewer, version)? {
                    Some(lock) => (best, packages) = (lock, fewer),
                    None => start = end,
                }
            }
        }
        Ok(Some(best))
    }

    /// The lock file with only tokio and `packages` updated, if that lets the patch in.
    fn unlock(
        &self,
        original: &Lock,
        packages: &[&Package],
        version: &str,
    ) -> Result<Option<Lock>> {
        files::write(&self.mirror.lock_file(), &original.text)?;
        let names: Vec<String> = packages
            .iter()
            .filter_map(|it| it.specification())
            .collect();
        let tokios = original.tokios().filter_map(Package::specification);
        let with_tokio = Vec::from_iter(tokios.chain(names.iter().cloned()));
        // With no name, Cargo would update everything. A guard allows no step that keeps tokio.
        if !names.is_empty() && self.update(&names).is_err() && self.update(&with_tokio).is_err() {
            return Ok(None);
        }
        let lock = self.lock()?;
        let real = lock.tokios().filter(|tokio| !tokio.is_shim());
        let lock = match real.filter_map(Package::specification).next() {
            // Without `--precise`, Cargo would sooner keep a real tokio than move what gmp needs.
            Some(tokio) => self.update(&[tokio, format!("--precise={version}")]).ok(),
            None => self.update(&["--workspace"]).ok(),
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

    /// Why Cargo has passed over the patch, and made `lock`.
    fn why_tokio_stays(&self, lock: &Lock, version: &str) -> anyhow::Error {
        match self.obstacles(version) {
            Ok(reasons) if !reasons.is_empty() => anyhow!(
                "gmp stands in for the tokio of crates.io, but\n  {}\n\
                 Change that dependency, or use another release of the package",
                reasons.join("\n  ")
            ),
            // Told which version to take, Cargo names the conflict.
            _ => {
                let tokio = lock.tokios().filter_map(Package::specification);
                let precise = Vec::from_iter(tokio.chain([format!("--precise={version}")]));
                let why = self.update(&precise).err();
                why.unwrap_or_else(|| anyhow!("cargo gives no reason"))
                    .context("the project does not resolve with gmp in tokio's place")
            }
        }
    }

    /// The dependencies on tokio 1 that a shim of `version` cannot meet, in words.
    fn obstacles(&self, version: &str) -> Result<Vec<String>> {
        let version = version.parse()?;
        let metadata = cargo::ask_json(
            self.cargo("metadata")
                .args(["--format-version=1", "--all-features"]),
        )?;
        let packages = cargo::list(&metadata["packages"]);
        let is_tokio = |id: &Value| {
            let is_it =
                |it: &Value| it["name"] == "tokio" && cargo::text(&it["version"]).starts_with("1.");
            packages.iter().any(|it| it["id"] == *id && is_it(it))
        };
        // A package also lists the optional dependencies that nothing turns on.
        let users: Vec<&Value> = (cargo::list(&metadata["resolve"]["nodes"]).iter())
            .filter(|node| cargo::list(&node["dependencies"]).iter().any(is_tokio))
            .map(|node| &node["id"])
            .collect();
        let mut reasons = Vec::new();
        for package in packages.iter().filter(|it| users.contains(&&it["id"])) {
            let name = cargo::text(&package["name"]);
            let is_member = cargo::list(&metadata["workspace_members"]).contains(&package["id"]);
            let counts = |dependency: &&Value| {
                dependency["name"] == "tokio" && (is_member || dependency["kind"] != "dev")
            };
            for dependency in cargo::list(&package["dependencies"]).iter().filter(counts) {
                let wanted: VersionReq = cargo::text(&dependency["req"]).parse()?;
                let is_for_tokio_0 = wanted.comparators.iter().all(|it| it.major == 0);
                if !cargo::text(&dependency["source"]).ends_with("crates.io-index") {
                    reasons.push(format!(
                        "{name} takes tokio from somewhere other than crates.io"
                    ));
                } else if !wanted.matches(&version) && !is_for_tokio_0 {
                    reasons.push(format!("{name} needs tokio {wanted}"));
                }
            }
        }
        reasons.dedup();
        Ok(reasons)
    }
}
