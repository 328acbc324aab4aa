//! `cargo xtask features`: checks each feature alone, and that the shim has all of tokio's.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::Result;
use crate::cargo::{self, Build, TOKIO_VERSION};

/// The mixes of features in which `--cfg tokio_unstable` changes what is compiled.
const WITH_THE_FLAG: [&str; 6] = [
    "tracing,taskdump,schedule-latency",
    "sync,tracing,taskdump",
    "rt",
    "rt,tracing",
    "rt,taskdump,schedule-latency",
    "full",
];

pub fn run() -> Result {
    // The real tokio is among these, as what the benchmarks compare with.
    let workspace: Vec<Value> = cargo::packages(cargo::root(), "--all-features")?;
    let shim: BTreeSet<String> = features(&cargo::packages(&cargo::shim(), "--no-deps")?, "tokio")?;
    let missing: Vec<String> = features(&workspace, "tokio")?
        .difference(&shim)
        .cloned()
        .collect();
    if !missing.is_empty() {
        return Err(
            format!("the shim for tokio {TOKIO_VERSION} lacks the features {missing:?}").into(),
        );
    }

    let mut failures: Vec<String> = Vec::new();
    for (name, folder, features) in [
        ("gmp", cargo::root(), features(&workspace, "gmp")?),
        ("shim", &cargo::shim(), shim),
    ] {
        for feature in [String::new()].into_iter().chain(features) {
            let label: String = format!("{name} [{feature}]");
            if !check(folder, &feature, "")?.show(&label) {
                failures.push(label);
            }
        }
    }
    for features in WITH_THE_FLAG {
        let label: String = format!("gmp [{features}] {}", cargo::UNSTABLE);
        if !check(cargo::root(), features, cargo::UNSTABLE)?.show(&label) {
            failures.push(label);
        }
    }
    cargo::verdict(&failures)
}

fn features(packages: &[Value], name: &str) -> Result<BTreeSet<String>> {
    let package: Option<&Value> = packages.iter().find(|package| package["name"] == name);
    let table = package.and_then(|package| package["features"].as_object());
    Ok(table
        .ok_or(format!("cargo lists no package `{name}`"))?
        .keys()
        .cloned()
        .collect())
}

fn check(folder: &Path, feature: &str, flags: &str) -> Result<Build> {
    cargo::build(
        cargo::command(
            folder,
            &[
                "check",
                "--lib",
                "--no-default-features",
                "--features",
                feature,
            ],
        )
        // Nothing is edited between these checks, and each would leave a cache of its own.
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTFLAGS", cargo::rustflags_with(flags))
        .env("CARGO_TARGET_DIR", cargo::scratch("features")),
    )
}
