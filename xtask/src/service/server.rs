//! Builds the service on each runtime, and runs it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::Result;
use crate::cargo::{self, Build};

pub const SIDES: [&str; 2] = ["tokio", "gmp"];

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// The service's program for each of [`SIDES`].
pub fn build() -> Result<[PathBuf; 2]> {
    Ok([build_side(SIDES[0], false)?, build_side(SIDES[1], true)?])
}

fn build_side(side: &str, patched: bool) -> Result<PathBuf> {
    eprintln!("building the service on {side}");
    let source: PathBuf = cargo::root().join("benches").join("service");
    let package: PathBuf = cargo::scratch("service").join(side);
    let mut manifest: String = fs::read_to_string(source.join("Cargo.toml"))?;
    if patched {
        let shim: Value = cargo::shim().to_string_lossy().into();
        manifest += &format!("\n[patch.crates-io]\ntokio = {{ path = {shim} }}\n");
    }
    // The two programs share a target folder, and so need a name each.
    manifest = manifest.replace("name = \"service\"", &format!("name = \"on-{side}\""));
    fs::create_dir_all(package.join("src"))?;
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::copy(source.join("Cargo.lock"), package.join("Cargo.lock"))?;
    let main: String = fs::read_to_string(source.join("src/main.rs"))?;
    if fs::read_to_string(package.join("src/main.rs"))
        .ok()
        .as_ref()
        != Some(&main)
    {
        fs::write(package.join("src/main.rs"), main)?;
    }

    let packages: Vec<Value> = cargo::packages(&package, "--all-features")?;
    if packages.iter().any(|package| package["name"] == "gmp") != patched {
        return Err(format!("the build for {side} has the other runtime in it").into());
    }
    let mut build: Build = cargo::build(
        cargo::command(&package, &["build", "--release"])
            .env("CARGO_TARGET_DIR", cargo::scratch("service").join("target")),
    )?;
    (build.executables.remove(&format!("on-{side}")))
        .ok_or_else(|| format!("the service does not build:\n{}", build.report).into())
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

    /// User and system time, of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat: String = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))
            .map_err(|error| format!("CPU time is read from Linux's /proc: {error}"))?;
        let after_name: &str = stat.rsplit(") ").next().unwrap_or_default();
        let mut ticks: u32 = 0;
        for field in after_name.split(' ').skip(11).take(2) {
            ticks += field.parse::<u32>()?;
        }
        Ok(TICK * ticks)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
