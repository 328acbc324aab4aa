//! Builds the servers on each runtime, and runs them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::os;
use crate::Result;
use crate::cargo;

pub const SIDES: [&str; 2] = ["tokio", "gmp"];

/// Each program's name, and its source in `benches/service`.
const PROGRAMS: [(&str, &str); 3] = [
    ("service", "src/main.rs"),
    ("echo", "examples/echo.rs"),
    ("floor", "examples/floor.rs"),
];

/// For each of [`SIDES`], a folder that holds the [`PROGRAMS`].
pub fn build() -> Result<[PathBuf; 2]> {
    Ok([build_side(SIDES[0], false)?, build_side(SIDES[1], true)?])
}

fn build_side(side: &str, patched: bool) -> Result<PathBuf> {
    eprintln!("building the service on {side}");
    let source: PathBuf = cargo::root().join("benches").join("service");
    let package: PathBuf = cargo::scratch("service").join(side);
    let mut manifest: String = fs::read_to_string(source.join("Cargo.toml"))?;
    if patched {
        manifest += &cargo::patch();
    }
    fs::create_dir_all(package.join("src"))?;
    fs::create_dir_all(package.join("examples"))?;
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::copy(source.join("Cargo.lock"), package.join("Cargo.lock"))?;
    for (_, file) in PROGRAMS {
        // A file that is written anew would be compiled anew.
        if fs::read(package.join(file)).ok() != Some(fs::read(source.join(file))?) {
            fs::copy(source.join(file), package.join(file))?;
        }
    }

    let packages: Vec<Value> = cargo::packages(&package, "--all-features")?;
    if packages.iter().any(|package| package["name"] == "gmp") != patched {
        return Err(format!("the build for {side} has the other runtime in it").into());
    }
    let mut build = cargo::build(
        cargo::command(&package, &["build", "--release", "--bins", "--examples"])
            .env("CARGO_TARGET_DIR", cargo::scratch("service").join("target")),
    )?;
    // The sides share a target folder, where the next build would replace these.
    let programs = package.join("programs");
    fs::create_dir_all(&programs)?;
    for (name, _) in PROGRAMS {
        let built = (build.executables.remove(name))
            .ok_or_else(|| format!("`{name}` does not build:\n{}", build.report))?;
        fs::copy(built, programs.join(name))?;
    }
    Ok(programs)
}

/// A running service, which ends when this is dropped.
pub struct Server {
    child: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(program: &Path) -> Result<Server> {
        let mut child: Child = Command::new(program)
            .arg("0")
            // It is killed, and so leaves its temporary folder behind.
            .env("TMPDIR", cargo::scratch("service"))
            .stdout(Stdio::piped())
            .spawn()?;
        let mut line: String = String::new();
        BufReader::new(child.stdout.take().expect("piped")).read_line(&mut line)?;
        let mut server: Server = Server {
            child,
            address: ([127, 0, 0, 1], 0).into(),
        };
        server.address = (line.trim().strip_prefix("listening on "))
            .and_then(|address| address.parse().ok())
            .ok_or_else(|| format!("the service did not start: it said {line:?}"))?;
        Ok(server)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// User and system time, of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(os::cpu_time(self.id())?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
