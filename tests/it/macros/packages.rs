//! What only a real package shows: the name gmp goes by there, and the errors of the macros.
//!
//! Each test writes a workspace and has cargo check it. They share one build folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// With the attributes imported, nothing but the manifest tells gmp's name.
const PROGRAM: &str = "
    #[NAME::main] pub async fn by_path() { NAME::select! { _ = async { NAME::join!() } => {} } }
    use NAME::main;
    #[main] pub async fn imported() {}
";

struct Workspace(PathBuf);

impl Workspace {
    fn new(name: &str, tables: &str) -> Self {
        let workspace = Self(scratch().join(name));
        let _ = fs::remove_dir_all(&workspace.0);
        let manifest = format!("[workspace]\nresolver = '3'\nmembers = ['members/*']\n{tables}");
        workspace.write("Cargo.toml", &manifest);
        // gmp's lock file names versions that are on this machine already.
        let lock = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.lock");
        fs::copy(lock, workspace.0.join("Cargo.lock")).unwrap();
        workspace
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("ROOT", env!("CARGO_MANIFEST_DIR"))).unwrap();
    }

    fn member(&self, name: &str, dependencies: &str, source: &str) {
        let manifest =
            format!("[package]\nname = '{name}'\nedition = '2021'\n[dependencies]\n{dependencies}");
        self.write(&format!("members/{name}/Cargo.toml"), &manifest);
        self.write(&format!("members/{name}/src/lib.rs"), source);
    }

    /// The compiler's lines about the members, after a check that must end as `succeeds` says.
    fn check(&self, succeeds: bool) -> Vec<String> {
        let output = Command::new(env!("CARGO"))
            .args([
                "check",
                "--offline",
                "--keep-going",
                "--message-format=short",
                "--color=never",
            ])
            .env("CARGO_TARGET_DIR", scratch().join("target"))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), succeeds, "{report}");
        report
            .lines()
            .filter(|line| line.starts_with("members"))
            .map(String::from)
            .collect()
    }
}

fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages")
}

/// Checks that the errors in `source` are those, and only those, that it marks with
/// `//~ where it starts ~ what it says`.
fn assert_errors(name: &str, features: &str, source: &str) {
    let workspace = Workspace::new(name, "");
    let dependency =
        format!("gmp = {{ path = 'ROOT', default-features = false, features = [{features}] }}");
    workspace.member(name, &dependency, source);
    let mut errors = workspace.check(false);
    errors.retain(|line| line.contains(": error"));
    for (index, line) in source.lines().enumerate() {
        let Some((code, mark)) = line.split_once("//~ ") else {
            continue;
        };
        let (start, phrase) = mark.split_once(" ~ ").unwrap();
        let place = format!("lib.rs:{}:{}:", index + 1, code.find(start).unwrap() + 1);
        let found = errors
            .iter()
            .position(|error| error.contains(&place) && error.contains(phrase));
        errors.remove(found.unwrap_or_else(|| panic!("no {place} {phrase} in {errors:#?}")));
    }
    assert_eq!(errors, [""; 0]);
}

#[test]
fn gmp_is_found_under_any_name() {
    let workspace = Workspace::new(
        "names",
        "[workspace.dependencies]\nshared-name = { package = 'gmp', path = 'ROOT' }",
    );
    for (member, dependencies, name) in [
        ("plain", "gmp.path = 'ROOT'", "gmp"),
        (
            "renamed",
            "tokio = { package = 'gmp', path = 'ROOT' }",
            "tokio",
        ),
        ("inherited", "shared-name.workspace = true", "shared_name"),
        ("both", "gmp.path = 'ROOT'\ntokio = '1'", "gmp"),
    ] {
        workspace.member(member, dependencies, &PROGRAM.replace("NAME", name));
    }

    workspace.member("facade", "gmp.path = 'ROOT'", "pub use gmp;");
    workspace.member(
        "indirect",
        "facade.path = '../facade'\ntokio = '1'",
        "#[facade::gmp::main] pub async fn by_path() {}
         use facade::gmp as alias;
         #[alias::main(crate = \"alias\")] pub async fn by_argument() {}",
    );

    for (member, name, source) in [
        ("unreadable", "gmp", PROGRAM),
        (
            "unreadable-renamed",
            "other",
            "#[NAME::main] pub async fn by_path() {}",
        ),
    ] {
        let lost =
            "const _: () = assert!(env!(\"CARGO_MANIFEST_DIR\").len() == \"nowhere\".len());";
        let dependency = format!("{name} = {{ package = 'gmp', path = 'ROOT' }}");
        workspace.member(member, &dependency, &(source.replace("NAME", name) + lost));
        workspace.write(
            &format!("members/{member}/build.rs"),
            "fn main() { println!(\"cargo::rustc-env=CARGO_MANIFEST_DIR=nowhere\") }",
        );
    }
    assert_eq!(workspace.check(true), [""; 0]);
}

#[test]
fn gmp_is_found_behind_the_shim() {
    let workspace = Workspace::new(
        "shim",
        "[patch.crates-io]\ntokio.path = 'ROOT/crates/tokio-shim'",
    );
    // With gmp's default features, so that it need not be checked anew.
    let tokio = "tokio = { version = '1.999', features = ['parking_lot'] }";
    workspace.member("features", "gmp.path = 'ROOT'", "");
    workspace.member(
        "patched",
        tokio,
        &(PROGRAM.replace("NAME", "tokio") + "pub use tokio::block_on as only_gmp_has_this;"),
    );
    workspace.member(
        "optional",
        &format!("{tokio}\ngmp = {{ path = 'ROOT', optional = true }}"),
        "#[macro_use] extern crate tokio;
         #[tokio::main] pub async fn by_path() { select! { _ = async {} => {} } }",
    );
    assert_eq!(workspace.check(true), [""; 0]);
}

#[test]
fn misuse_is_one_error_at_its_place_and_the_item_stays() {
    let source = r#"
#[gmp::main] fn not_async() {} //~ fn ~ write `async fn`
#[gmp::main] struct NotAFunction {} //~ struct ~ belongs on an `async fn`
#[gmp::main] async fn main(argument: u8) {} //~ (argument ~ takes no parameters
#[gmp::main(threads = 2)] async fn a() -> u8 { 1 } //~ threads ~ use one of `flavor`, `worker_threads`
#[gmp::main(current_thread)] async fn b() {} //~ current ~ write `flavor = "current_thread"`
#[gmp::main(flavor = "single")] async fn c() {} //~ "single ~ use "multi_thread", "current_thread" or
#[gmp::main(flavor)] async fn d() {} //~ flavor ~ as in `flavor = "current_thread"`
#[gmp::main(worker_threads = 0)] async fn e() {} //~ 0 ~ may not be 0
#[gmp::main(worker_threads = "2")] async fn f() {} //~ "2 ~ as in `worker_threads = 4`
#[gmp::main(worker_threads = COUNT)] async fn g() {} //~ COUNT ~ takes a literal
#[gmp::main(name = "a", name = "b")] async fn h() {} //~ name = "b ~ set twice
#[gmp::main(start_paused = true)] async fn i() {} //~ start ~ set `flavor = "current_thread"`
#[gmp::main(flavor = "local", start_paused = true)] async fn j() {} //~ start ~ feature `test-util`
#[gmp::main(crate = "not a path")] async fn k() {} //~ "not ~ takes a path
#[gmp::main(unhandled_panic = "abort")] async fn l() {} //~ "abort ~ "ignore" or "shutdown_runtime"
#[gmp::main("name")] async fn m() {} //~ "name ~ expected an argument
#[gmp::test(worker_threads = 2)] async fn n() {} //~ worker ~ set `flavor = "multi_thread"`
#[gmp::test] #[test] async fn o() {} //~ [test] ~ remove this second attribute
#[gmp::main] async fn p() -> u8 { "text" } //~ "text ~ mismatched types
async fn q() { gmp::select! {} } //~ gmp ~ needs a branch
async fn r() { gmp::select! { else => {}, _ = q() => {} } } //~ gmp ~ must be the last
async fn s() { gmp::select! { #[inline] _ = q() => {} } } //~ gmp ~ no attribute but
async fn t() { gmp::select! { BRANCHES } } //~ gmp ~ at most 64
fn callers() -> u8 { not_async(); let _ = NotAFunction {}; a() }
"#;
    let source = source.replace("BRANCHES", &"_ = q() => {}".repeat(65));
    assert_errors("misuse", "'default'", &source);
}

#[test]
fn a_missing_feature_is_named() {
    let threaded =
        "#[gmp::main] async fn main() {} //~ # ~ the feature `rt-multi-thread`: turn it on";
    assert_errors("one-thread", "'macros', 'rt'", threaded);
    let any = "#[gmp::test] async fn test() {} //~ # ~ needs a runtime";
    assert_errors("no-runtime", "'macros'", any);
}
