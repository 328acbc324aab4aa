//! `cargo gmp adopt`.
//!
//! Everything is tried in a mirror first. The user's files change last, and together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::arguments::CargoLine;
use crate::edits::Edits;
use crate::entry::{self, GUARD, PATCH};
use crate::lock::Lock;
use crate::program::{self, Built};
use crate::project::Project;
use crate::side::{Baseline, Patch, Sides};
use crate::source::{self, Source, SourceOption};
use crate::user_files::{self, UserFile};
use crate::{cargo, files, shim};

/// Where a project keeps a shim with a version of its own, below the root of the workspace.
const FITTED: &str = ".cargo/gmp-tokio";

/// Moves the project to gmp for good, in Cargo.toml and Cargo.lock
///
/// It writes the patch and a guard against going back to tokio, and updates as few packages as gmp
/// needs. First it proves that the project compiles with gmp in it, by `cargo check` with the
/// options that you give. If that fails, no file changes.
///
/// --undo brings the old Cargo.lock back exactly, if the new one has not changed since and
/// target/gmp is still there. Otherwise Cargo picks a tokio, and other packages keep their versions.
///
/// If it is interrupted, it has changed all files or none. After a SIGKILL, run it again.
#[derive(Args)]
pub struct Adopt {
    /// Go back to tokio
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    gmp: SourceOption,
    #[command(flatten)]
    cargo: CargoLine,
}

/// What `--undo` needs to give each file back byte for byte.
#[derive(Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    lock: Change,
    #[serde(default)]
    others: BTreeMap<PathBuf, Change>,
}

#[derive(Serialize, Deserialize)]
struct Change {
    before: Option<String>,
    after: String,
}

struct Adoption {
    project: Project,
    lock: UserFile,
}

/// Files with their new texts, in the order of writing. `None` removes a file.
type Plan = Vec<(UserFile, Option<String>)>;

impl Adopt {
    pub fn run(self) -> Result<()> {
        let options = self.cargo.options()?;
        ensure!(
            !self.cargo.has(&["--locked", "--frozen"]),
            "adopt has to update Cargo.lock. Leave out --locked and --frozen"
        );
        ensure!(
            self.cargo.program_arguments().is_empty(),
            "adopt runs no program, so nothing goes after `--`"
        );
        let project = Project::find(&self.cargo)?;
        let adoption = Adoption {
            lock: UserFile::open(&project.lock_file())?,
            project,
        };
        match options.first() {
            Some(word) if self.undo => bail!("--undo does not go with {word:?}"),
            None if self.undo => adoption.undo(),
            _ => adoption.adopt(&self.gmp.source()?, options),
        }
    }
}

impl Adoption {
    fn adopt(&self, source: &Source, options: Vec<String>) -> Result<()> {
        source.ensure_fit_for(&self.project)?;
        let was_patched = self.is_patched_with(source)?;
        let baseline = Baseline::unguarded(&self.project, source)?;
        let was_guarded = !baseline.edits().is_empty();
        // Offline, Cargo may lack the packages of other systems. The guard names an obstacle too.
        let obstacles = baseline.obstacles().unwrap_or_default();
        let version = match obstacles[..] {
            [] => shim::VERSION,
            _ => baseline.tokio_version(),
        };
        let version = version.to_owned();
        let edits = self.edits(baseline.edits(), source, &version)?;
        let mut plan = self.plan(&edits)?;
        baseline.start_afresh()?;
        let patch = Patch {
            edits,
            option: None,
            version: version.clone(),
        };
        let sides = baseline.beside(patch, source)?;
        prove(&sides, options)?;

        let lock = sides
            .gmp
            .lock()?
            .text_like(&Lock::parse(self.lock.text().to_owned())?);
        if plan.is_empty() && lock == self.lock.text() {
            println!("The project is on gmp already, and compiles. Nothing has changed.");
            return Ok(());
        }
        // The lock file goes last. Before the patch, it would send the next build to the newest tokio.
        plan.push((self.lock.clone(), Some(lock)));
        if !was_patched && !was_guarded {
            self.record(&plan)?;
        }
        self.carry_out(&plan, || {
            cargo::ask(self.cargo("update").args(["--workspace", "--locked"]))
                .context("Cargo does not accept the new lock file")
                .map(drop)
        })?;

        println!(
            "\nThe project compiles with gmp in tokio's place. `cargo gmp adopt --undo` goes back."
        );
        if !obstacles.is_empty() {
            println!(
                "{FITTED} is gmp under the version {version}, since\n  {}\n\
                 Commit that folder. When such a requirement changes, run adopt again.",
                obstacles.join("\n  ")
            );
        }
        if source.is_local_to_machine(&self.project) {
            println!(
                "The patch names a folder of this machine. To share it, adopt with --gmp GIT-URL."
            );
        }
        Ok(())
    }

    /// Fails if tokio is patched with anything else. The same patch may come from an earlier run.
    fn is_patched_with(&self, source: &Source) -> Result<bool> {
        let Project { root, config, .. } = &self.project;
        if let Some(place) = config.tokio_patch() {
            bail!(
                "{place} already patches tokio, and would win over the manifest. Remove that patch"
            );
        }
        let manifest = self.project.root_manifest();
        let Some(found) = PATCH.find_in(&manifest)? else {
            return Ok(false);
        };
        // A fitted shim has the source in its own manifest.
        let (mut found, mut from, mut package) = (found.value, root.clone(), source::SHIM);
        if found.get("path").and_then(Value::as_str) == Some(FITTED) {
            (from, package) = (root.join(FITTED), "");
            let shim = entry::read(&from.join("Cargo.toml"))?;
            let gmp = shim.get("dependencies").and_then(|it| it.get("gmp"));
            found = gmp.cloned().unwrap_or(found);
            found.as_table_mut().map(|it| it.remove("default-features"));
        }
        let wanted = inline(&source.keys_from(&self.project, &from, package));
        ensure!(
            same_source(&found, &wanted.parse()?, &from),
            "{} already patches tokio, with {found}. If that is gmp, name it with --gmp, or run \
             `cargo gmp adopt --undo` first. If it is a fork of tokio, remove the patch, \
             since gmp would take the fork's place",
            manifest.display()
        );
        Ok(true)
    }

    /// Adds the patch and the guard to `edits`, which take out any guard that there was.
    fn edits(&self, mut edits: Edits, source: &Source, version: &str) -> Result<Edits> {
        let project = &self.project;
        let mut member = &project.members[0];
        for other in &project.members {
            if GUARD.find_in(other)?.is_some() {
                member = other;
            }
        }
        let folder = member.parent().expect("a manifest is in a folder");
        let mut guard = source.keys_from(project, folder, source::GUARD);
        let mut patch = source.keys_from(project, &project.root, source::SHIM);
        if version != shim::VERSION {
            let fitted = project.root.join(FITTED);
            let gmp = source.keys_from(project, &fitted, "");
            for (path, text) in shim::files(&fitted, version, &gmp) {
                edits.set(path, text);
            }
            patch = vec![format!("path = {}", source::quote(FITTED))];
            guard = source.keys_from(project, folder, &format!("{}/fitted", source::GUARD));
            guard.push(r#"package = "gmp-guard-fitted""#.into());
        }
        // From the file itself, so that a guard which is right stays where it is.
        edits.set(member.clone(), files::read(member)?.unwrap_or_default());
        edits.change(&project.root_manifest(), |text| {
            PATCH.set(text, &inline(&patch))
        })?;
        edits.change(member, |text| GUARD.set(text, &inline(&guard)))?;
        Ok(edits)
    }

    /// The files that `edits` change, and those of a fitted shim that they have no use for.
    fn plan(&self, edits: &Edits) -> Result<Plan> {
        let mut plan = Plan::new();
        for (path, text) in edits.iter() {
            if files::read(path)?.as_deref() != Some(text) {
                plan.push((UserFile::open(path)?, Some(text.to_owned())));
            }
        }
        for (path, _) in shim::files(&self.project.root.join(FITTED), shim::VERSION, &[]) {
            if path.exists() && !edits.has(&path) {
                plan.push((UserFile::open(&path)?, None));
            }
        }
        Ok(plan)
    }

    fn undo(&self) -> Result<()> {
        let manifest = self.project.root_manifest();
        let path = manifest.display();
        let record: Option<Record> =
            files::read(&self.record_file())?.and_then(|text| serde_json::from_str(&text).ok());
        // A file is as adopt left it, or as a killed run has.
        let earlier = |file: &UserFile| {
            let change = match file.path == self.lock.path {
                true => &record.as_ref()?.lock,
                false => record.as_ref()?.others.get(&file.path)?,
            };
            (change.after == file.text() || change.before == file.original)
                .then(|| change.before.clone())
        };

        let mut edits = Edits::default();
        for member in &self.project.members {
            edits.change(member, |text| GUARD.remove(text))?;
        }
        let has_guard = !edits.is_empty();
        match PATCH.find_in(&manifest)? {
            None => ensure!(
                has_guard,
                "{path} does not patch tokio, so there is nothing to undo"
            ),
            Some(entry) => {
                let lock = Lock::parse(self.lock.text().to_owned())?;
                let folder = entry
                    .value
                    .get("path")
                    .and_then(Value::as_str)
                    .map(Path::new);
                ensure!(
                    has_guard
                        || earlier(&UserFile::open(&manifest)?).is_some()
                        || (lock.tokios().next().is_some() && lock.is_on_gmp())
                        || folder.is_some_and(|it| it.ends_with(source::SHIM)),
                    "{path} patches tokio with {}, which is not gmp. \
                     Remove that by hand, if it is to go",
                    entry.value
                );
            }
        }
        edits.change(&manifest, |text| PATCH.remove(text))?;

        let mut plan = self.plan(&edits)?;
        for (file, text) in plan.iter_mut().filter(|(_, text)| text.is_some()) {
            *text = earlier(file).unwrap_or(text.take());
        }
        let lock = earlier(&self.lock);
        let must_resolve = lock.is_none() && self.lock.original.is_some();
        plan.insert(
            0,
            (
                self.lock.clone(),
                lock.unwrap_or(self.lock.original.clone()),
            ),
        );
        self.carry_out(&plan, || {
            if must_resolve {
                cargo::ask(self.cargo("update").arg("--workspace"))
                    .context("the project's dependencies do not resolve without gmp")?;
            }
            Ok(())
        })?;
        files::remove(&self.record_file())?;

        match must_resolve {
            false => println!("\nThe project is back on tokio, with the lock file that it had."),
            true => {
                println!("\nThe project is back on tokio. Other packages keep today's versions.")
            }
        }
        Ok(())
    }

    fn record(&self, plan: &Plan) -> Result<()> {
        let change = |(file, text): &(UserFile, Option<String>)| {
            let (before, after) = (file.original.clone(), text.clone()?);
            Some((file.path.clone(), Change { before, after }))
        };
        let mut others: BTreeMap<_, _> = plan.iter().filter_map(change).collect();
        let lock = others.remove(&self.lock.path).expect("the plan has it");
        let record = Record { lock, others };
        files::write(&self.record_file(), &serde_json::to_string(&record)?)
    }

    fn record_file(&self) -> PathBuf {
        self.project.scratch().join("adoption.json")
    }

    /// Writes the files and shows what has changed, unless `then` fails.
    fn carry_out(&self, plan: &Plan, then: impl FnOnce() -> Result<()>) -> Result<()> {
        let files: Vec<&UserFile> = plan.iter().map(|(file, _)| file).collect();
        user_files::change_together(&files, || {
            (plan.iter()).try_for_each(|(file, text)| file.set(text.as_deref()))?;
            then()
        })?;
        for file in files {
            let lines = match (&file.original, files::read(&file.path)?) {
                (Some(old), Some(new)) if file.path == self.lock.path => {
                    Lock::parse(old.clone())?.changes_to(&Lock::parse(new)?)
                }
                (Some(old), Some(new)) => changed_lines(old, &new),
                (None, Some(_)) => vec!["created".into()],
                (Some(_), None) => vec!["removed".into()],
                (None, None) => Vec::new(),
            };
            if !lines.is_empty() {
                println!("\n{}\n  {}", file.path.display(), lines.join("\n  "));
            }
        }
        Ok(())
    }

    /// A Cargo command on the project itself.
    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo::command(subcommand);
        command.arg("--manifest-path").arg(&self.project.manifest);
        command.args(&self.project.cargo_options);
        command
    }
}

fn inline(keys: &[String]) -> String {
    format!("{{ {} }}", keys.join(", "))
}

/// Whether two dependencies of a manifest in `from` name one package, however they spell a path.
fn same_source(a: &Value, b: &Value, from: &Path) -> bool {
    let folder = |it: &Value| from.join(it.get("path")?.as_str()?).canonicalize().ok();
    a == b || folder(a).is_some_and(|it| Some(it) == folder(b))
}

/// Fails unless the project compiles on gmp, and gmp is among what was compiled.
fn prove(sides: &Sides<'_>, mut options: Vec<String>) -> Result<()> {
    let picks_packages = |word: &String| {
        (["-p", "--package", "--workspace"].iter()).any(|option| word.starts_with(option))
    };
    if !options.iter().any(picks_packages) {
        options.push("--workspace".into());
    }
    eprintln!("cargo gmp: checking that the project compiles on gmp");
    let built = Built::by(sides.gmp.cargo_building("check").args(&options))?;
    if !built.succeeded {
        eprintln!("cargo gmp: it does not. Checking whether it compiles on tokio");
        let on_tokio = Built::by(sides.tokio.cargo_building("check").args(&options))?;
        let culprit = if on_tokio.succeeded {
            &sides.gmp
        } else {
            &sides.tokio
        };
        return Err(program::why_it_fails(culprit));
    }
    ensure!(
        built.has_gmp(),
        "nothing that was compiled uses tokio, so gmp has not been tried. \
         Add the option that brings tokio in, such as --features or --all-targets"
    );
    Ok(())
}

/// The lines that only one of the texts has, as a diff marks them.
fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let only_in = |mark: char, text: &str, other: &str| -> Vec<String> {
        let is_new = |line: &&str| !line.is_empty() && other.lines().all(|it| it != *line);
        (text
            .lines()
            .filter(is_new)
            .map(|line| format!("{mark} {line}")))
        .collect()
    };
    [only_in('-', before, after), only_in('+', after, before)].concat()
}
