//! `cargo gmp install`.
//!
//! Cargo passes over a patch that does not fit, and installs a program on tokio. So the program goes
//! to a folder of ours first, and to the user's only once gmp is known to be in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::arguments::CargoLine;
use crate::program::Built;
use crate::project::Project;
use crate::side::Sides;
use crate::source::SourceOption;
use crate::{cargo, shim};

/// Each runtime of gmp's reads this variable, so the name is in the program, stripped or not.
const MARK: &[u8] = b"GMP_DEBUG";

/// Installs a program, built on gmp, with the options of `cargo install`
///
/// Nothing is installed if the build has used the real tokio. A later plain `cargo install` of the
/// same package puts it back on tokio.
#[derive(Args)]
#[command(
    override_usage = "cargo gmp install [OPTIONS] CRATE\n       cargo gmp install [OPTIONS] --path FOLDER"
)]
pub struct Install {
    /// The package to install. Its dependencies keep the versions in its Cargo.lock
    #[arg(long, value_name = "FOLDER", conflicts_with = "manifest_path")]
    path: Option<PathBuf>,
    /// The folder to install into
    #[arg(long, value_name = "FOLDER")]
    root: Option<String>,
    #[command(flatten)]
    gmp: SourceOption,
    #[command(flatten)]
    cargo: CargoLine,
}

impl Install {
    pub fn run(mut self) -> Result<()> {
        let source = self.gmp.source()?;
        let mut options = self.cargo.options()?;
        ensure!(
            self.cargo.program_arguments().is_empty(),
            "install runs no program, so nothing goes after `--`"
        );
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        let trial = scratch.path().join("trial");

        if let Some(folder) = self.path {
            self.cargo.manifest_path = Some(folder.join("Cargo.toml"));
            options.retain(|word| word != "--locked");
            let project = Project::find(&self.cargo)?;
            let sides = Sides::prepare(&project, &source)?;
            let command = || {
                let mut command = sides.gmp.cargo_installing();
                command.args(&options);
                command
            };
            return install(&try_in(&trial, command())?, &trial, self.root, command());
        }
        ensure!(
            self.cargo.manifest_path.is_none(),
            "install takes --path, and no --manifest-path"
        );
        options.extend(self.cargo.shared_options());
        let target = (self.cargo.target_dir).unwrap_or(scratch.path().join("target"));
        let command = |version: &str| -> Result<Command> {
            let key = shim::write(&scratch.path().join("shim"), version, &source, &[])?;
            let mut command = cargo::command("install");
            command
                .arg(shim::option(&key))
                .arg("--target-dir")
                .arg(&target)
                .args(&options);
            Ok(command)
        };
        let mut version = shim::VERSION.to_owned();
        let mut tried = try_in(&trial, command(&version)?)?;
        if let Some(needed) = tried.real_tokio() {
            // Only the build tells what `--locked`, or a requirement with `~` or `=`, asks for.
            eprintln!("cargo gmp: the program needs tokio {needed}, so gmp takes that version");
            version = needed.to_owned();
            tried = try_in(&trial, command(&version)?)?;
        }
        install(&tried, &trial, self.root, command(&version)?)
    }
}

fn try_in(trial: &Path, mut command: Command) -> Result<Built> {
    eprintln!("cargo gmp: installing to a temporary folder first, to see that gmp is linked");
    // With the folder on the `PATH`, Cargo does not advise the user to put it there.
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.extend([":".as_ref(), trial.join("bin").as_os_str()]);
    Built::without_tokio_by(command.env("PATH", path).arg("--root").arg(trial))
}

/// Runs `command` for the user's folder, if `tried` has put a program with gmp in it into `trial`.
fn install(tried: &Built, trial: &Path, root: Option<String>, mut command: Command) -> Result<()> {
    ensure_on_gmp(tried)?;
    let mut programs = fs::read_dir(trial.join("bin"))
        .into_iter()
        .flatten()
        .flatten();
    let has_mark = |bytes: Vec<u8>| bytes.windows(MARK.len()).any(|it| it == MARK);
    ensure!(
        programs.any(|program| fs::read(program.path()).is_ok_and(has_mark)),
        "nothing was installed, since the program has no runtime of gmp's in it. \
         It starts none of tokio's, or it takes tokio from somewhere other than crates.io"
    );
    let built = Built::without_tokio_by(command.args(root.map(|root| format!("--root={root}"))))?;
    ensure_on_gmp(&built)?;
    ensure!(
        built.has_gmp(),
        "this version is installed already, perhaps on tokio. Add --force to replace it"
    );
    Ok(())
}

fn ensure_on_gmp(built: &Built) -> Result<()> {
    if let Some(version) = built.real_tokio() {
        bail!(
            "nothing was installed, since Cargo took the real tokio {version}. The program's \
             dependencies conflict with gmp's: in its source folder, `cargo gmp check` names them"
        );
    }
    ensure!(
        built.succeeded,
        "the installation failed. Cargo says why above"
    );
    Ok(())
}
