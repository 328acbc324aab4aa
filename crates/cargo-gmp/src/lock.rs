//! What a `Cargo.lock` says.

use anyhow::{Context, Result};
use toml::{Table, Value};

pub struct Lock {
    pub text: String,
    packages: Vec<Package>,
}

pub struct Package {
    pub name: String,
    pub version: String,
    /// `None` for a package in a local folder.
    pub source: Option<String>,
    /// Whether it is gmp under tokio's name.
    pub is_shim: bool,
}

impl Lock {
    pub fn parse(text: String) -> Result<Lock> {
        let table: Table = text.parse().context("Cargo.lock is not TOML")?;
        let packages: Vec<Package> = list(table.get("package"))
            .iter()
            .map(Package::new)
            .collect();
        Ok(Lock { text, packages })
    }

    /// Every tokio 1.x, and any shim. An older tokio is another crate as far as Cargo cares.
    pub fn tokios(&self) -> impl Iterator<Item = &Package> {
        (self.named("tokio")).filter(|package| package.version.starts_with("1."))
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Package> {
        self.packages
            .iter()
            .filter(move |package| package.name == name)
    }

    /// The packages, tokio aside, that `other` has too but not in our version.
    pub fn moved_in(&self, other: &Lock) -> Vec<&str> {
        let moved = |ours: &&Package| -> bool {
            ours.name != "tokio"
                && other.named(&ours.name).next().is_some()
                && other
                    .named(&ours.name)
                    .all(|theirs| theirs.version != ours.version)
        };
        self.packages
            .iter()
            .filter(moved)
            .map(|package| package.name.as_str())
            .collect()
    }
}

impl Package {
    fn new(entry: &Value) -> Package {
        let field = |key: &str| -> Option<String> { Some(entry.get(key)?.as_str()?.to_owned()) };
        let name: String = field("name").unwrap_or_default();
        let needs_gmp: bool = (list(entry.get("dependencies"))
            .iter()
            .filter_map(Value::as_str))
        .any(|dependency| dependency.split(' ').next() == Some("gmp"));
        Package {
            is_shim: name == "tokio" && needs_gmp,
            name,
            version: field("version").unwrap_or_default(),
            source: field("source"),
        }
    }
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
