//! A tokio program that knows nothing of gmp, built on the shim.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::events;

const MANIFEST: &str = "
[package]
name = 'sleeper'
edition = '2021'
[dependencies]
tokio = { version = '1', features = ['macros', 'rt-multi-thread'] }
[patch.crates-io]
tokio.path = 'ROOT/crates/tokio-shim'
[target.'cfg(any())'.dev-dependencies]
gmp-guard.path = 'ROOT/crates/gmp-guard'
[profile.dev]
debug = false
[workspace]
";

const MAIN: &str = r#"
#[path = "\"odd\"\n<b>.rs"] mod odd;
#[tokio::main]
async fn main() {
    let plain = tokio::spawn(async { std::thread::sleep(std::time::Duration::from_millis(500)) });
    tokio::try_join!(plain, odd::start()).unwrap();
}"#;

const ODD: &str = "pub fn start() -> tokio::task::JoinHandle<()> {
    tokio::spawn(async { std::thread::sleep(std::time::Duration::from_millis(500)) })
}";

#[test]
fn an_unmodified_tokio_program_is_told_the_line_of_the_spawn_that_blocks() {
    let root = env!("CARGO_MANIFEST_DIR");
    // The build folder is that of the other tests with packages, which need the same macros.
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let package = scratch.join("sleeper");
    fs::create_dir_all(package.join("src")).unwrap();
    fs::write(package.join("Cargo.toml"), MANIFEST.replace("ROOT", root)).unwrap();
    fs::write(package.join("src/main.rs"), MAIN).unwrap();
    fs::write(package.join("src/\"odd\"\n<b>.rs"), ODD).unwrap();
    // gmp's lock file names versions that are on this machine already.
    fs::copy(
        Path::new(root).join("Cargo.lock"),
        package.join("Cargo.lock"),
    )
    .unwrap();

    let output = Command::new(env!("CARGO"))
        .args(["run", "--offline", "--quiet"])
        .env("CARGO_TARGET_DIR", scratch.join("target"))
        .envs([("GMP_DEBUG", "stalls"), ("GMP_TRACE", "out.json")])
        .current_dir(&package)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}");
    for site in ["src/main.rs:5:17", r#"src/"odd"\n<b>.rs:2:5"#] {
        let wanted = format!(" spawned at {site} has held its thread for ");
        let is_it = |line: &str| line.starts_with("gmp: stall: task ") && line.contains(&wanted);
        assert!(report.lines().any(is_it), "{report}");
    }
    let events = events(&package.join("out.json"));
    assert!(
        events
            .iter()
            .any(|it| it["name"] == "src/\"odd\"\n<b>.rs:2:5")
    );
}
