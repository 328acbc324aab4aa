//! `cargo gmp install`.
//!
//! Cargo passes over a patch that does not fit, and installs a program on tokio. So the program goes
//! to a folder of ours first, and to the user's only once gmp is known to be in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::arguments::CargoLine;
use crate::cargo;
use crate::program::Built;
use crate::project::Project;
use crate::shim::{self, SourceOption};
use crate::side::Sides;

/// Installs a program, built on gmp, with the options of `cargo install`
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
            return install(&trial, self.root, || {
                let mut command = sides.gmp.cargo_installing();
                command.args(&options);
                command
            });
        }
        ensure!(
            self.cargo.manifest_path.is_none(),
            "install takes --path, and no --manifest-path"
        );
        options.extend(self.cargo.shared_options());
        let patch = shim::write(&scratch.path().join("shim"), &source)?;
        let target = self
            .cargo
            .target_dir
            .unwrap_or(scratch.path().join("target"));
        install(&trial, self.root, || {
            let mut command = cargo::command("install");
            command.arg(&patch).arg("--target-dir").arg(&target);
            command.args(&options);
            command
        })
    }
}

fn install(trial: &Path, root: Option<String>, command: impl Fn() -> Command) -> Result<()> {
    eprintln!("cargo gmp: installing to a temporary folder first, to see that gmp is linked");
    // With the folder on the `PATH`, Cargo does not advise the user to put it there.
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.extend([":".as_ref(), trial.join("bin").as_os_str()]);
    let built = Built::by(command().env("PATH", path).arg("--root").arg(trial))?;
    ensure!(
        built.succeeded,
        "nothing was installed. Cargo says why above"
    );
    ensure!(
        built.has_gmp() && !built.has_real_tokio(),
        "nothing was installed, since the program would not be on gmp. Either it does not use \
         tokio, or it needs another than {}. If --locked pins it to one, leave that out",
        shim::version()
    );
    let built = Built::by(command().args(root.map(|root| format!("--root={root}"))))?;
    ensure!(
        built.succeeded,
        "the installation failed. Cargo says why above"
    );
    ensure!(
        built.has_gmp(),
        "this version is installed already, perhaps on tokio. Add --force to replace it"
    );
    Ok(())
}
