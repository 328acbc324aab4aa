//! Builds a package under `benches/` as it is, and again with the patch that puts it on gmp.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde_json::Value;

use crate::options::Options;
use crate::sides::{self, Side};

/// The folders that hold each side's programs.
#[derive(Clone)]
pub struct Built {
    tokio: PathBuf,
    gmp: PathBuf,
    baseline: Option<PathBuf>,
}

impl Built {
    pub fn new(package: &str, targets: &[&str], options: &Options) -> Result<Built, String> {
        let build = |side: Side| {
            let folder = scratch(package).join(side.name());
            if !options.built {
                let failed =
                    |cause| format!("{package} does not build on {}: {cause}", side.name());
                build(package, targets, side, &folder).map_err(failed)?;
            }
            Ok::<_, String>(folder.join("programs"))
        };
        let (tokio, gmp) = (build(Side::Tokio)?, build(Side::Gmp)?);
        println!("gmp's programs are in {}.", gmp.display());
        Ok(Built {
            tokio,
            gmp,
            baseline: options.baseline.clone(),
        })
    }

    pub fn program(&self, side: Side, name: &str) -> PathBuf {
        match (side, &self.baseline) {
            (Side::Baseline, Some(folder)) => folder.join(name),
            (Side::Gmp, _) => self.gmp.join(name),
            _ => self.tokio.join(name),
        }
    }
}

pub fn scratch(package: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(package)
}

fn build(package: &str, targets: &[&str], side: Side, folder: &Path) -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    mirror(&root.join("benches").join(package), folder)?;
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(folder).args(arguments);
        // The sides share it, and so each crate that does not depend on tokio.
        cargo.env("CARGO_TARGET_DIR", scratch(package).join("target"));
        if side == Side::Gmp {
            // A JSON string is a TOML string too.
            let shim = Value::from(root.join("crates/tokio-shim").to_string_lossy());
            cargo.arg(format!("--config=patch.crates-io.tokio.path={shim}"));
        }
        sides::output(&mut cargo).map_err(io::Error::other)
    };
    if side == Side::Gmp {
        let shim = fs::read_to_string(root.join("crates/tokio-shim/Cargo.toml"))?;
        let version = shim.lines().find_map(|it| it.strip_prefix("version = "));
        let version = version.unwrap_or_default().trim_matches('"');
        cargo(&["update", "--quiet", "tokio", "--precise", version])?;
    }
    let format = "--message-format=json-render-diagnostics";
    let messages = cargo(&[&["build", "--release", format], targets].concat())?;
    let messages: Vec<Value> = messages.lines().flat_map(serde_json::from_str).collect();
    if messages.iter().any(|it| it["target"]["name"] == "gmp") != (side == Side::Gmp) {
        return Err(io::Error::other("it has the other runtime in it"));
    }
    fs::create_dir_all(folder.join("programs"))?;
    for built in messages.iter().filter_map(|it| it["executable"].as_str()) {
        let name = Path::new(built).file_name().unwrap_or_default();
        fs::copy(built, folder.join("programs").join(name))?;
    }
    Ok(())
}

/// Copies the files that differ, since one that is written anew would be compiled anew.
fn mirror(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() && name != "target" {
            mirror(&from, &to)?;
        } else if from.is_file() && fs::read(&to).ok() != Some(fs::read(&from)?) {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
