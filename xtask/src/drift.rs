//! `cargo xtask drift`: lists what the newest tokio has and gmp lacks.
//!
//! The shim's version meets every requirement, so no user's build tells us that tokio has moved on.
//! Items are compared by name, in rustdoc's JSON. New tests are listed and not run, since someone
//! has to read them for addresses beyond loopback first.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cargo::{self, TOKIO_VERSION};
use crate::{Result, files};

type Names = BTreeSet<String>;

/// Each build that is compared: its name, its flags, and its features beyond `full` and `test-util`.
const BUILDS: [(&str, &str, &[&str]); 2] = [
    ("stable", "", &[]),
    (
        "unstable",
        cargo::UNSTABLE,
        &["schedule-latency", "taskdump", "tracing"],
    ),
];

/// Traits that no program can name on stable Rust.
const HIDDEN_TRAITS: [&str; 4] = [
    "Freeze",
    "StructuralPartialEq",
    "TrivialClone",
    "UnsafeUnpin",
];

/// `since` is the release whose tests count as known, if not the one that gmp follows.
pub fn run(since: Option<&str>) -> Result {
    let newest = depending_on("newest", "tokio = '1'")?;
    let _ = fs::remove_file(newest.join("Cargo.lock"));
    let tokio = package_tokio(&newest, "--all-features")?;
    let version = cargo::text(&tokio["version"]);
    let known = since.unwrap_or(TOKIO_VERSION);
    println!("the newest tokio is {version}, and gmp is held against the tests of {known}");

    let shim = package_tokio(&cargo::shim(), "--no-deps")?;
    let [theirs, ours] = [&tokio, &shim].map(|it| {
        let features = it["features"].as_object().into_iter().flatten();
        features.map(|(name, _)| name.clone()).collect::<Names>()
    });
    let mut lacking = show("features that the shim lacks", &(&theirs - &ours));

    let mut listed = Names::new();
    for build in BUILDS {
        let theirs = api("tokio", &format!("version = '={version}'"), build)?;
        let path = Value::from(cargo::root().to_string_lossy());
        let missing = &theirs - &api("gmp", &format!("path = {path}"), build)?;
        let title = format!(
            "of {} items in the {} build that gmp lacks",
            theirs.len(),
            build.0
        );
        lacking += show(&title, &(&missing - &listed));
        listed.extend(missing);
    }

    let newest_source = Path::new(cargo::text(&tokio["manifest_path"])).with_file_name("");
    let new_tests = &tests(&newest_source)? - &tests(&cargo::published("tokio", known)?)?;
    lacking += show("tests that `cargo xtask conformance` lacks", &new_tests);
    match lacking {
        0 => Ok(()),
        _ => Err(format!(
            "gmp has drifted from tokio {version}. Read {} too, and then raise TOKIO_VERSION",
            newest_source.join("CHANGELOG.md").display()
        )
        .into()),
    }
}

fn show(title: &str, names: &Names) -> usize {
    println!("{} {title}", names.len());
    for name in names {
        println!("  {name}");
    }
    names.len()
}

fn depending_on(name: &str, dependency: &str) -> Result<PathBuf> {
    let folder = cargo::scratch("drift").join(name);
    let manifest = format!(
        "[workspace]\n[package]\nname = 'drift'\nedition = '2021'\n[dependencies]\n{dependency}\n"
    );
    files::write(&folder.join("Cargo.toml"), manifest.as_bytes())?;
    files::write(&folder.join("src/lib.rs"), b"")?;
    Ok(folder)
}

fn package_tokio(folder: &Path, flag: &str) -> Result<Value> {
    let mut packages = cargo::packages(folder, flag)?.into_iter();
    Ok((packages.find(|it| it["name"] == "tokio")).ok_or("cargo lists no tokio")?)
}

/// The public names of the package `name`, which a dependency with the key `source` brings in.
fn api(name: &str, source: &str, (build, flags, more): (&str, &str, &[&str])) -> Result<Names> {
    let features = [&["full", "test-util"], more].concat();
    let folder = depending_on(
        name,
        &format!("{name} = {{ {source}, features = {features:?} }}"),
    )?;
    let target = cargo::scratch("drift").join(build);
    let built = cargo::build(
        cargo::command(&folder, &["doc", "--no-deps", "--package", name])
            .env("CARGO_TARGET_DIR", &target)
            .env("RUSTC_BOOTSTRAP", name)
            .env("RUSTFLAGS", flags)
            .env(
                "RUSTDOCFLAGS",
                format!("{flags} -Zunstable-options --output-format=json"),
            ),
    )?;
    if !built.succeeded {
        return Err(format!("cannot document {name}:\n{}", built.report).into());
    }
    let json: Value = serde_json::from_slice(&fs::read(target.join(format!("doc/{name}.json")))?)?;
    let mut names = Names::new();
    let index = &json["index"];
    for child in children(index, &index[json["root"].to_string()]) {
        collect(index, child, "", &mut names);
    }
    // In tokio this module is empty, and only says where streams went.
    names.remove("stream");
    match names.contains("runtime::Runtime::block_on") {
        true => Ok(names),
        false => Err("rustdoc's JSON has changed its form. Update xtask/src/drift.rs".into()),
    }
}

/// Adds `item` and all that it holds, each under its path from the crate's root.
fn collect(index: &Value, item: &Value, prefix: &str, names: &mut Names) {
    let (import, implementation) = (&item["inner"]["use"], &item["inner"]["impl"]);
    let (name, item) = match import.is_object() {
        true if import["is_glob"] == true => (None, &index[import["id"].to_string()]),
        true => (import["name"].as_str(), &index[import["id"].to_string()]),
        false => (item["name"].as_str(), item),
    };
    if let Some(path) = implementation["trait"]["path"].as_str() {
        let name = path.rsplit("::").next().unwrap_or(path);
        let is_own =
            implementation["blanket_impl"].is_null() && implementation["is_negative"] == false;
        if is_own && !HIDDEN_TRAITS.contains(&name) {
            names.insert(format!("{prefix}impl {name}"));
        }
        return;
    }
    names.extend(name.map(|name| format!("{prefix}{name}")));
    let prefix = name.map_or(prefix.to_owned(), |name| format!("{prefix}{name}::"));
    for child in children(index, item) {
        collect(index, child, &prefix, names);
    }
}

/// What a module, a type, a trait or an `impl` block holds.
fn children<'a>(index: &'a Value, item: &'a Value) -> impl Iterator<Item = &'a Value> {
    let bodies = item["inner"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.values());
    let lists = bodies.flat_map(|body| {
        [
            &body["items"],
            &body["variants"],
            &body["impls"],
            &body["kind"]["plain"]["fields"],
        ]
    });
    (lists.filter_map(Value::as_array).flatten()).map(|id| &index[id.to_string()])
}

/// Each test of a published tokio, as `file::function`.
fn tests(package: &Path) -> Result<Names> {
    let mut names = Names::new();
    for entry in fs::read_dir(package.join("tests"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "rs") {
            let file = path.file_stem().unwrap_or_default().to_string_lossy();
            let source = fs::read_to_string(&path)?;
            names.extend(test_functions(&source).map(|name| format!("{file}::{name}")));
        }
    }
    Ok(names)
}

fn test_functions(source: &str) -> impl Iterator<Item = &str> {
    let mut is_marked = false;
    source.lines().map(str::trim).filter_map(move |line| {
        if let Some(attribute) = line.strip_prefix("#[") {
            is_marked |= attribute.split(['(', ']']).next()?.ends_with("test");
            return None;
        }
        let name = line.split_once("fn ")?.1.split(['(', '<']).next();
        name.filter(|_| std::mem::take(&mut is_marked))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_test_is_a_function_under_any_attribute_for_tests() {
        let source = "#[tokio::test(start_paused = true)]\n#[ignore]\nasync fn a() {\n  fn inner() {}\n}\n\
                      #[cfg(test)]\nfn helper() {}\n  #[test]\n  fn b() {}";
        assert_eq!(Vec::from_iter(test_functions(source)), ["a", "b"]);
    }

    #[test]
    fn an_item_is_listed_under_the_name_that_it_is_exported_by() {
        let implements = |name: &str, is_negative: bool| json!({ "inner": { "impl": { "trait": { "path": name }, "is_negative": is_negative } } });
        let index = json!({
            "0": { "name": "sync", "inner": { "module": { "items": [1] } } },
            "1": { "inner": { "use": { "name": "Lock", "id": 2, "is_glob": false } } },
            "2": { "name": "Private", "inner": { "struct": { "impls": [3, 5, 6] } } },
            "3": { "inner": { "impl": { "items": [4] } } },
            "4": { "name": "new", "inner": { "function": {} } },
            "5": implements("marker::Send", false),
            "6": implements("Sync", true),
        });
        let mut names = Names::new();
        collect(&index, &index["0"], "", &mut names);
        let expected = [
            "sync",
            "sync::Lock",
            "sync::Lock::impl Send",
            "sync::Lock::new",
        ];
        assert_eq!(Vec::from_iter(names), expected);
    }
}
