//! The package called `tokio` that is gmp inside.
//!
//! No registry would take it under that name, so this program carries its two files, and writes
//! them out over whichever gmp the user wants, with whichever version the project can use.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files;
use crate::source::{Source, quote};

// Both are links into `crates/tokio-shim`. `cargo package` makes files of them.
const MANIFEST: &str = include_str!("../shim/manifest.toml");
const LIBRARY: &str = include_str!("../shim/lib.rs");

/// The version in its manifest. It meets every requirement on tokio 1 that has no upper bound.
pub const VERSION: &str = "1.999.0";

/// The files of a shim in `folder`. `gmp` has the keys of its dependency on gmp.
pub fn files(folder: &Path, version: &str, gmp: &[String]) -> [(PathBuf, String); 2] {
    let manifest = MANIFEST
        .replace(&quote(VERSION), &quote(version))
        .replace(r#"path = "../..""#, &gmp.join(", "));
    [
        (folder.join("Cargo.toml"), manifest),
        (folder.join("src/lib.rs"), LIBRARY.to_owned()),
    ]
}

/// Writes a shim into `folder`, and returns the key of a patch that names it. Its gmp has the
/// `features`, besides those that the project asks of tokio.
pub fn write(folder: &Path, version: &str, source: &Source, features: &[&str]) -> Result<String> {
    let mut keys = source.keys(Path::to_owned);
    keys.extend((!features.is_empty()).then(|| format!("features = {features:?}")));
    files::create_folder(&folder.join("src"))?;
    for (path, text) in files(folder, version, &keys) {
        files::write(&path, &text)?;
    }
    Ok(format!("path = {}", quote(&folder.to_string_lossy())))
}

/// Cargo's option for a patch with this key. It wins over the manifest and the configuration.
pub fn option(key: &str) -> String {
    format!("--config=patch.crates-io.tokio.{key}")
}
