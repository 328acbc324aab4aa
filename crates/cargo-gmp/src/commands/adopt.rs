//! `cargo gmp adopt`.
//!
//! Everything is tried in a mirror first. The user's two files change last, and together.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::arguments::CargoLine;
use crate::lock::Lock;
use crate::program::{self, Built};
use crate::project::Project;
use crate::shim::{Source, SourceOption};
use crate::side::Sides;
use crate::user_files::{self, UserFile};
use crate::{cargo, files, patch};

/// Moves the project to gmp for good, in Cargo.toml and Cargo.lock
///
/// It writes the patch, and updates as few packages as gmp needs. First it proves that the project
/// compiles with gmp in it, by `cargo check` with the options that you give. If that fails, both
/// files stay as they are.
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

/// What `--undo` needs to give the lock file back byte for byte.
#[derive(Serialize, Deserialize)]
struct Record {
    before: Option<String>,
    after: String,
}

struct Adoption {
    project: Project,
    manifest: UserFile,
    lock: UserFile,
}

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
            manifest: UserFile::open(&project.root.join("Cargo.toml"))?,
            lock: UserFile::open(&project.root.join("Cargo.lock"))?,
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
        let entry = source.entry_from(&self.project)?;
        let manifest = self.patched_manifest(&entry)?;
        let sides = Sides::prepare_adoption(&self.project, source)?;
        prove(&sides, options)?;

        let before = Lock::parse(self.lock.text().to_owned())?;
        let after = sides.gmp.lock()?.text_like(&before);
        if manifest == self.manifest.text() && after == before.text {
            println!("The project is on gmp already, and compiles. Nothing has changed.");
            return Ok(());
        }
        let record = Record {
            before: self.lock.original.clone(),
            after,
        };
        files::write(&self.record_file(), &serde_json::to_string(&record)?)?;
        user_files::change_together([&self.manifest, &self.lock], || {
            // After a SIGKILL between these two the project still builds, on tokio. In the other
            // order its next build would move to the newest tokio.
            self.manifest.set(Some(&manifest))?;
            self.lock.set(Some(&record.after))?;
            let mut update = self.cargo("update");
            cargo::ask(update.args(["--workspace", "--locked"]))
                .context("Cargo does not accept the new lock file")
                .map(drop)
        })?;

        self.show_changes()?;
        println!(
            "\nThe project compiles with gmp in tokio's place. `cargo gmp adopt --undo` goes back."
        );
        if matches!(source, Source::Folder(_)) && source.path_within(&self.project).is_none() {
            println!(
                "The patch names a folder of this machine. To share it, adopt with --gmp GIT-URL."
            );
        }
        Ok(())
    }

    /// The same entry may be there already, from a run that was killed or from the user's hand.
    fn patched_manifest(&self, entry: &str) -> Result<String> {
        let table = patch::parse(self.manifest.text())?;
        let path = self.manifest.path.display();
        if let Some(place) = self.project.config.tokio_patch() {
            bail!(
                "{place} already patches tokio, and would win over the manifest. Remove that patch"
            );
        }
        ensure!(
            (table.get("replace").and_then(Value::as_table)).is_none_or(|it| it.is_empty()),
            "{path} has a [replace] table, and Cargo allows no [patch] beside one. \
             Turn its entries into patches"
        );
        match patch::find(&table) {
            None => patch::add(self.manifest.text(), entry),
            Some(found) if found.value == entry.parse()? => Ok(self.manifest.text().to_owned()),
            Some(found) => bail!(
                "{path} already patches tokio, with {}. If that is another gmp, run \
                 `cargo gmp adopt --undo` first. If it is a fork of tokio, remove the patch, \
                 since gmp would take the fork's place",
                found.value
            ),
        }
    }

    fn undo(&self) -> Result<()> {
        let path = self.manifest.path.display();
        let entry = patch::find(&patch::parse(self.manifest.text())?)
            .with_context(|| format!("{path} does not patch tokio, so there is nothing to undo"))?;
        let lock = Lock::parse(self.lock.text().to_owned())?;
        let record: Option<Record> =
            files::read(&self.record_file())?.and_then(|text| serde_json::from_str(&text).ok());
        // The lock file is as adopt left it, or as a killed run has.
        let record = record.filter(|it| it.after == lock.text || it.before == self.lock.original);
        let folder = entry.value.get("path").and_then(Value::as_str);
        ensure!(
            record.is_some()
                || (lock.tokios().next().is_some() && lock.is_on_gmp())
                || folder.is_some_and(|folder| Path::new(folder).ends_with("crates/tokio-shim")),
            "{path} patches tokio with {}, which is not gmp. Remove that by hand, if it is to go",
            entry.value
        );
        let manifest = patch::remove(self.manifest.text(), &entry)?;

        user_files::change_together([&self.manifest, &self.lock], || {
            if let Some(record) = &record {
                self.lock.set(record.before.as_deref())?;
            }
            self.manifest.set(Some(&manifest))?;
            if record.is_none() && self.lock.original.is_some() {
                cargo::ask(self.cargo("update").arg("--workspace"))
                    .context("the project's dependencies do not resolve without gmp")?;
            }
            Ok(())
        })?;
        files::remove(&self.record_file())?;

        self.show_changes()?;
        match record {
            Some(_) => println!("\nThe project is back on tokio, with the lock file that it had."),
            None => {
                println!("\nThe project is back on tokio. Other packages keep today's versions.")
            }
        }
        Ok(())
    }

    fn record_file(&self) -> PathBuf {
        self.project.scratch().join("adoption.json")
    }

    /// A Cargo command on the project itself.
    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo::command(subcommand);
        command.arg("--manifest-path").arg(&self.project.manifest);
        command.args(&self.project.cargo_options);
        command
    }

    fn show_changes(&self) -> Result<()> {
        let now = |file: &UserFile| files::read(&file.path).map(Option::unwrap_or_default);
        let manifest = changed_lines(self.manifest.text(), &now(&self.manifest)?);
        let lock = match (&self.lock.original, files::read(&self.lock.path)?) {
            (Some(old), Some(new)) => Lock::parse(old.clone())?.changes_to(&Lock::parse(new)?),
            (None, Some(_)) => vec!["created".into()],
            (Some(_), None) => vec!["removed, since there was none before".into()],
            (None, None) => Vec::new(),
        };
        for (file, lines) in [(&self.manifest, manifest), (&self.lock, lock)] {
            if !lines.is_empty() {
                println!("\n{}\n  {}", file.path.display(), lines.join("\n  "));
            }
        }
        Ok(())
    }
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

/// The lines from the first that differs to the last, as a diff marks them.
fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let (mut old, mut new) = (before.lines().peekable(), after.lines().peekable());
    while old.next_if(|line| new.next_if_eq(line).is_some()).is_some() {}
    let (mut old, mut new): (Vec<&str>, Vec<&str>) = (old.collect(), new.collect());
    while !old.is_empty() && old.last() == new.last() {
        old.pop();
        new.pop();
    }
    let marked = (old.iter().map(|line| ('-', line))).chain(new.iter().map(|line| ('+', line)));
    (marked.filter(|(_, line)| !line.is_empty()))
        .map(|(mark, line)| format!("{mark} {line}"))
        .collect()
}
