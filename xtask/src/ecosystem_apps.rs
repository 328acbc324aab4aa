//! `cargo xtask ecosystem --apps`: moves published applications to gmp, and runs their own tests.
//!
//! Each is copied under `target/apps` with the lock file that it was published with, and gets
//! `cargo gmp adopt` and nothing else. If a test fails, the application is also tested on the real
//! tokio, and the failure counts against gmp only if it does not happen there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use crate::cargo::{self, TOKIO_VERSION};
use crate::ecosystem_suites::Outcome;
use crate::{Result, bounded, ecosystem_files, files};

/// Takes the program and its package's folder, and says what came of it.
type Trial = fn(&Path, &Path) -> Result<String>;

struct App {
    name: &'static str,
    version: &'static str,
    /// The tests that name an address beyond loopback. Read the tests again before raising a version.
    skipped: &'static [&'static str],
    /// For a package whose tests do not compile as published: what tries its program instead.
    instead: Option<Trial>,
}

const APPS: [App; 6] = [
    App {
        name: "bore-cli",
        version: "0.5.0",
        skipped: &["invalid_address"],
        instead: None,
    },
    App {
        name: "dufs",
        version: "0.34.2",
        skipped: &["bind_fails", "validate_printed_urls"],
        instead: None,
    },
    App {
        name: "mini-redis",
        version: "0.4.1",
        skipped: &[],
        instead: None,
    },
    App {
        name: "oha",
        version: "0.5.9",
        skipped: &[],
        instead: None,
    },
    App {
        name: "pueue",
        version: "3.4.1",
        skipped: &[],
        instead: None,
    },
    // Its build script runs `cargo tree`.
    App {
        name: "static-web-server",
        version: "2.44.1",
        skipped: &[],
        instead: Some(ecosystem_files::serves),
    },
];

/// For all the tests of one application.
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub fn run(names: &[&str]) -> Result {
    let known = APPS.map(|app| app.name);
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("`{name}` is none of these: {}", known.join(", ")).into());
    }
    let tool = cargo::build(&mut cargo::command(
        cargo::root(),
        &["build", "--package=cargo-gmp"],
    ))?;
    let tool = (tool.executables.get("cargo-gmp"))
        .ok_or_else(|| format!("cargo-gmp does not build:\n{}", tool.report))?;

    let mut worse = Vec::new();
    for app in APPS
        .iter()
        .filter(|app| names.is_empty() || names.contains(&app.name))
    {
        println!("== {} {}", app.name, app.version);
        let folder = app.unpack()?;
        succeed(Command::new(tool).arg("adopt"), &folder)?;
        if let Some(trial) = app.instead {
            succeed(
                &mut cargo::command(&folder, &["build", "--quiet", "--locked"]),
                &folder,
            )?;
            cargo::only_tokio(&folder, false)?;
            let program = folder.join("target/debug").join(app.name);
            println!("{}: {}", app.name, trial(&program, &folder)?);
            continue;
        }
        let on_gmp = app.test(&folder, false)?;
        println!(
            "{}: {} of {} tests pass",
            app.name,
            on_gmp.passed,
            on_gmp.passed + on_gmp.failures.len()
        );
        if on_gmp.failures.is_empty() {
            continue;
        }
        succeed(Command::new(tool).args(["adopt", "--undo"]), &folder)?;
        let precise = ["update", "tokio", "--precise", TOKIO_VERSION];
        succeed(&mut cargo::command(&folder, &precise), &folder)?;
        let on_tokio = app.test(&folder, true)?;
        if on_gmp.failures.is_subset(&on_tokio.failures) {
            println!(
                "  these fail on tokio {TOKIO_VERSION} too: {:?}",
                on_gmp.failures
            );
        } else {
            println!("  it does worse than on tokio:\n{}", on_gmp.output);
            worse.push(app.name);
        }
    }
    match worse[..] {
        [] => Ok(()),
        _ => Err(format!("these do worse on gmp: {}", worse.join(", ")).into()),
    }
}

impl App {
    fn unpack(&self) -> Result<PathBuf> {
        let (name, version) = (self.name, self.version);
        let folder = cargo::scratch("apps").join(name);
        fs::create_dir_all(&folder)?;
        // It is the one command that fetches a package with no library.
        let mut info = cargo::command(&folder, &["info", "--quiet", "--registry=crates-io"]);
        info.arg(format!("{name}@{version}")).output()?;
        let home = env::var_os("CARGO_HOME").ok_or("run this through cargo")?;
        let published = (fs::read_dir(Path::new(&home).join("registry/src"))?.flatten())
            .map(|registry| registry.path().join(format!("{name}-{version}")))
            .find(|published| published.is_dir())
            .ok_or_else(|| format!("`cargo info {name}@{version}` has fetched nothing"))?;
        files::copy_tree(&published, &folder)?;
        // Without this, Cargo would take the copy for a stray member of gmp's workspace.
        let manifest = fs::read_to_string(published.join("Cargo.toml"))? + "\n[workspace]\n";
        files::write(&folder.join("Cargo.toml"), manifest.as_bytes())?;
        Ok(folder)
    }

    fn test(&self, folder: &Path, real_tokio: bool) -> Result<Outcome> {
        cargo::only_tokio(folder, real_tokio)?;
        succeed(
            &mut cargo::command(folder, &["test", "--quiet", "--locked", "--no-run"]),
            folder,
        )?;
        // Some of these servers listen on every address. In a network of their own that is loopback.
        // The tests run one at a time, since bore's race for one port, on tokio too.
        let mut command = Command::new("unshare");
        command
            .args([
                "--net",
                "--map-root-user",
                "sh",
                "-c",
                "ip link set lo up && exec \"$@\"",
                "sh",
            ])
            .arg(cargo::command(folder, &[]).get_program())
            .args([
                "test",
                "--frozen",
                "--no-fail-fast",
                "--",
                "--test-threads=1",
            ])
            .args(self.skipped.iter().flat_map(|test| ["--skip", test]));
        let outcome = Outcome::of(bounded::run(
            in_folder(&mut command, folder),
            TIME_LIMIT,
            folder,
        )?);
        match outcome.passed {
            0 => Err(format!(
                "no test has run. It takes Linux, `unshare` and `ip`:\n{}",
                outcome.output
            )
            .into()),
            _ => Ok(outcome),
        }
    }
}

fn in_folder<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    // Nothing is edited or debugged here, and the tests look for their program in `target`.
    command
        .current_dir(folder)
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_TARGET_DIR", folder.join("target"))
}

/// Shows what `command` has to say, and its complaints only if it fails.
fn succeed(command: &mut Command, folder: &Path) -> Result {
    let output = in_folder(command, folder).output()?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}
