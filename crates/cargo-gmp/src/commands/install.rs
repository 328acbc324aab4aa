//! `cargo gmp install`.
//!
//! Cargo passes over a patch that does not fit, and installs a program on tokio. So the program goes
//! to a folder of ours first, and to the user's only once gmp is known to be in it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Subcommand;
use crate::arguments::Arguments;
use crate::cargo;
use crate::program::Built;
use crate::project::Project;
use crate::shim::{self, Source};
use crate::side::Sides;

pub(super) const SUBCOMMAND: Subcommand = Subcommand {
    name: "install",
    summary: "Installs a program, built on gmp",
    help: "\
Usage: cargo gmp install [--gmp PATH|GIT-URL] [OPTIONS OF cargo install] CRATE
       cargo gmp install [--gmp PATH|GIT-URL] [OPTIONS OF cargo install] --path FOLDER

With --path, dependencies keep the versions in the project's Cargo.lock.
--gmp names the gmp to use, if not the one that cargo-gmp was built from.",
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let source = Source::choose(arguments.take("--gmp")?)?;
    let root = arguments.take("--root")?;
    ensure!(
        arguments.tail.is_empty(),
        "install runs no program, so nothing goes after `--`"
    );
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let trial = scratch.path().join("trial");

    if let Some(folder) = arguments.take("--path")? {
        (arguments.head).push(format!("--manifest-path={folder}/Cargo.toml"));
        arguments.take_flag("--locked");
        let project = Project::find(&mut arguments)?;
        let sides = Sides::prepare(&project, &source)?;
        return install(&trial, root, || {
            let mut command = sides.gmp.cargo_installing();
            command.args(&arguments.head);
            command
        });
    }
    let patch = shim::write(&scratch.path().join("shim"), &source)?;
    let target =
        (arguments.take("--target-dir")?).map_or(scratch.path().join("target"), Into::into);
    install(&trial, root, || {
        let mut command = cargo::command("install");
        command.arg(&patch).arg("--target-dir").arg(&target);
        command.args(&arguments.head);
        command
    })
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
