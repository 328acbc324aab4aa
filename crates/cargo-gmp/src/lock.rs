//! What a `Cargo.lock` says.

use std::collections::BTreeSet;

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
    source: Option<String>,
    /// By name.
    dependencies: Vec<String>,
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

    /// Whether every tokio is the shim.
    pub fn is_on_gmp(&self) -> bool {
        self.tokios()
            .all(|tokio| tokio.dependencies.iter().any(|name| name == "gmp"))
    }

    /// The names of everything that `name` depends on, directly or not.
    pub fn below(&self, name: &str) -> BTreeSet<&str> {
        let mut found: BTreeSet<&str> = BTreeSet::new();
        let mut waiting: Vec<&Package> = self.named(name).collect();
        while let Some(package) = waiting.pop() {
            for dependency in &package.dependencies {
                if found.insert(dependency) {
                    waiting.extend(self.named(dependency));
                }
            }
        }
        found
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
        let dependencies = (list(entry.get("dependencies")).iter())
            .filter_map(|dependency| dependency.as_str()?.split(' ').next());
        Package {
            name: field("name").unwrap_or_default(),
            version: field("version").unwrap_or_default(),
            source: field("source"),
            dependencies: dependencies.map(String::from).collect(),
        }
    }

    /// What to call it on Cargo's command line, unless it is in a local folder.
    pub fn specification(&self) -> Option<String> {
        let source: &str = self.source.as_ref()?.split('#').next()?;
        Some(format!("{source}#{}@{}", self.name, self.version))
    }
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
