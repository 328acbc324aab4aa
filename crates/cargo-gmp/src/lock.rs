//! What a `Cargo.lock` says.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};
use semver::Version;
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
        self.tokios().all(Package::is_shim)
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

    /// The packages that `other` lacks in our version.
    pub fn missing_from<'a>(&'a self, other: &Lock) -> impl Iterator<Item = &'a Package> {
        let is_missing = |ours: &&Package| {
            (other.named(&ours.name))
                .all(|it| it.version != ours.version || it.source != ours.source)
        };
        self.packages.iter().filter(is_missing)
    }

    /// What differs in `other`, in words: a line for each update, then what came and what went.
    pub fn changes_to(&self, other: &Lock) -> Vec<String> {
        let mut added: Vec<&Package> = other.missing_from(self).collect();
        let (mut lines, mut removed) = (Vec::new(), Vec::new());
        for old in self.missing_from(other) {
            match added.iter().position(|new| new.succeeds(old)) {
                Some(index) => lines.push(format!("{old} -> {}", added.remove(index).release())),
                None => removed.push(old),
            }
        }
        for (verb, packages) in [("added", added), ("removed", removed)] {
            let names: Vec<String> = packages.iter().map(ToString::to_string).collect();
            if !names.is_empty() {
                lines.push(format!("{verb} {}", names.join(", ")));
            }
        }
        lines
    }

    /// The text, with the line ends of `model`.
    pub fn text_like(&self, model: &Lock) -> String {
        let newline = if model.text.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        self.text.lines().flat_map(|line| [line, newline]).collect()
    }

    /// The names of the packages, tokio aside, that `other` has in another version instead.
    pub fn moved_in(&self, other: &Lock) -> Vec<&str> {
        let has_moved = |ours: &&Package| {
            ours.name != "tokio" && other.named(&ours.name).any(|new| new.succeeds(ours))
        };
        let moved = self.missing_from(other).filter(has_moved);
        moved.map(|package| package.name.as_str()).collect()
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

    pub fn is_shim(&self) -> bool {
        self.name == "tokio" && self.dependencies.iter().any(|name| name == "gmp")
    }

    /// Whether Cargo would put this package in the place of `old`, and not beside it.
    fn succeeds(&self, old: &Package) -> bool {
        let series = |package: &Package| {
            let Version { major, minor, .. } = package.version.parse().ok()?;
            Some((major, if major == 0 { minor } else { 0 }))
        };
        self.name == old.name && series(self) == series(old)
    }

    fn release(&self) -> String {
        format!(
            "{}{}",
            self.version,
            if self.is_shim() { " (gmp)" } else { "" }
        )
    }

    /// What to call it on Cargo's command line, unless it is in a local folder.
    pub fn specification(&self) -> Option<String> {
        let source: &str = self.source.as_ref()?.split('#').next()?;
        Some(format!("{source}#{}@{}", self.name, self.version))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name, self.release())
    }
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
