//! `cargo xtask ecosystem --recipe`: runs the recipe for new code, as the README prints it.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::{Result, bounded, cargo, files};

/// What the README calls the checkout.
const PLACEHOLDER: &str = "path/to/gmp";

pub fn run() -> Result {
    let root = cargo::root();
    let readme = fs::read_to_string(root.join("README.md"))?;
    let [tables, program] = recipe(&readme).ok_or("README.md has no recipe under \"New code\"")?;
    let library = fs::read_to_string(root.join("src/lib.rs"))?;
    let front_page: String = (library.lines().filter_map(|line| line.strip_prefix("//!")))
        .flat_map(|line| [line.strip_prefix(' ').unwrap_or(line), "\n"])
        .collect();
    if recipe(&front_page) != Some([tables, program]) {
        return Err("src/lib.rs has another recipe under \"New code\" than README.md".into());
    }

    let package = cargo::scratch("ecosystem").join("recipe");
    let tables = tables.replace(PLACEHOLDER, &root.to_string_lossy().replace('\\', "/"));
    // The profile, the versions and the target folder are those of `ecosystem`, to share its builds.
    let manifest = format!(
        "[workspace]\n[package]\nname = 'recipe'\nedition = '2024'\n\
         [profile.dev]\ndebug = false\nincremental = false\n{tables}"
    );
    files::write(&package.join("Cargo.toml"), manifest.as_bytes())?;
    files::write(&package.join("src/main.rs"), program.as_bytes())?;
    files::copy_tree(
        &root.join("ecosystem/Cargo.lock"),
        &package.join("Cargo.lock"),
    )?;
    let target = cargo::scratch("ecosystem").join("programs");
    let build = cargo::build(cargo::command(&package, &["build"]).env("CARGO_TARGET_DIR", target))?;
    let executable = (build.executables.get("recipe"))
        .ok_or_else(|| format!("the recipe does not build:\n{}", build.report))?;

    let mut command = Command::new(executable);
    let ended = bounded::run(
        command.env("NO_PROXY", "127.0.0.1"),
        Duration::from_secs(120),
        &package,
    )?;
    match ended.status {
        Some(status) if status.success() && ended.stdout == "hello\n" => {
            println!("the recipe's client has its server's answer");
            Ok(())
        }
        _ => Err(format!("the recipe fails:\n{}{}", ended.stdout, ended.stderr).into()),
    }
}

/// The first two blocks of code after the heading.
fn recipe(page: &str) -> Option<[&str; 2]> {
    let mut blocks = page
        .split_once("# New code\n")?
        .1
        .split("```")
        .skip(1)
        .step_by(2);
    let mut code = || Some(blocks.next()?.split_once('\n')?.1);
    Some([code()?, code()?])
}
