//! Once on gmp, a project builds on gmp or fails with the reason.

use crate::adopting::{both_files, runs_on};
use crate::sandbox::{Outcome, Sandbox};

fn add(sandbox: &Sandbox, dependency: &str) {
    let manifest = sandbox.read("app/Cargo.toml");
    let added = format!("[dependencies]\n{dependency}");
    sandbox.write(
        "app/Cargo.toml",
        &manifest.replace("[dependencies]", &added),
    );
}

fn needing_tokio(sandbox: &Sandbox, name: &str, requirement: &str) {
    let rest = format!("[dependencies]\ntokio = '{requirement}'");
    sandbox.publish(name, "1.0.0", &rest, "");
}

fn verify(sandbox: &Sandbox) -> Outcome {
    let before = both_files(sandbox);
    let outcome = sandbox.outcome(&mut sandbox.bare("app", &["verify"]));
    assert_eq!(both_files(sandbox), before);
    outcome
}

#[test]
fn newer_releases_of_tokio_change_nothing() {
    let sandbox = Sandbox::new();
    sandbox.publish_tokio("1.98.0");
    sandbox.app("tokio = '1.98.0'");
    sandbox.lock();
    verify(&sandbox).fails_with(&["real tokio 1.98.0", "has no patch"]);
    sandbox.run(&["adopt"]).succeeds_with(&[]);
    runs_on(&sandbox, "gmp");

    sandbox.publish_tokio("1.99.0");
    needing_tokio(&sandbox, "modern", "1.99");
    add(&sandbox, "modern = '1'");
    sandbox.cargo(&["update"]).succeeds_with(&[]);
    runs_on(&sandbox, "gmp");
    let verdict = verify(&sandbox).succeeds_with(&["is on gmp"]);
    assert!(!verdict.text.contains("warning"), "{}", verdict.text);
}

#[test]
fn the_two_entries_move_a_locked_project_by_hand() {
    let sandbox = Sandbox::new();
    sandbox.lock();
    let patch = "[patch.crates-io]\ntokio.path = '../gmp/crates/tokio-shim'\n";
    let guard =
        "[target.'cfg(any())'.dev-dependencies]\ngmp-guard.path = '../gmp/crates/gmp-guard'";
    let manifest = sandbox.read("app/Cargo.toml") + patch;
    sandbox.write("app/Cargo.toml", &manifest);
    verify(&sandbox).fails_with(&["in spite of its patch", "Cargo.lock is older"]);
    sandbox.write("app/Cargo.toml", &(manifest + guard));
    sandbox.cargo(&["run"]).succeeds_with(&["on gmp with"]);
}

#[test]
fn whatever_would_bring_tokio_back_fails_the_build_and_is_named() {
    let sandbox = Sandbox::new();
    sandbox.publish("shared", "1.0.0", "", "");
    sandbox.publish("shared", "1.1.0", "", "");
    let pin = "[dependencies]\nshared = '=1.1.0'";
    sandbox.write("gmp/Cargo.toml", &(sandbox.read("gmp/Cargo.toml") + pin));
    needing_tokio(&sandbox, "narrow", "~1.40");
    sandbox.run(&["adopt"]).succeeds_with(&[]);
    let adopted = sandbox.read("app/Cargo.toml");

    for (dependency, culprit) in [
        ("narrow = '1'", "`narrow v1.0.0`"),
        ("shared = '=1.0.0'", "`shared`"),
    ] {
        sandbox.write("app/Cargo.toml", &adopted);
        add(&sandbox, dependency);
        for command in ["update", "build"] {
            sandbox
                .cargo(&[command])
                .has(101, &["failed to select a version", culprit]);
        }
        verify(&sandbox).fails_with(&[culprit]);
    }
    for command in ["run", "adopt"] {
        sandbox.run(&[command]).fails_with(&["`shared`"]);
    }
}

#[test]
fn a_tilde_or_an_exact_requirement_gets_a_version_that_fits() {
    let sandbox = Sandbox::new();
    sandbox.publish_tokio("1.41.0");
    needing_tokio(&sandbox, "narrow", "=1.40.0");
    sandbox.app("tokio = '1'\nnarrow = '1'");
    sandbox.lock();
    let before = both_files(&sandbox);
    sandbox.run(&["run"]).succeeds_with(&["on gmp with"]);
    sandbox
        .run(&["adopt"])
        .succeeds_with(&["under the version 1.40.0", "narrow needs tokio =1.40.0"]);
    sandbox.cargo(&["update"]).succeeds_with(&[]);
    runs_on(&sandbox, "gmp");
    sandbox.run(&["adopt"]).succeeds_with(&["on gmp already"]);
    sandbox.run(&["adopt", "--undo"]).succeeds_with(&[]);
    assert_eq!(both_files(&sandbox), before);
    assert!(!sandbox.path("app/.cargo").exists());

    sandbox.app("tokio = '~1.40'");
    sandbox
        .run(&["adopt"])
        .succeeds_with(&["app needs tokio ~1.40"]);
    for (old, new, is_fitted) in [("'~1.40'", "'~1.41'", true), ("'~1.41'", "'1.41'", false)] {
        let manifest = sandbox.read("app/Cargo.toml").replace(old, new);
        sandbox.write("app/Cargo.toml", &manifest);
        if is_fitted {
            sandbox.cargo(&["build"]).has(101, &["`tokio`"]);
        }
        sandbox.run(&["adopt"]).succeeds_with(&[]);
        runs_on(&sandbox, "gmp");
        assert_eq!(sandbox.path("app/.cargo/gmp-tokio").exists(), is_fitted);
    }
}

#[test]
fn an_adopted_package_is_published_with_no_trace_of_gmp() {
    let sandbox = Sandbox::new();
    sandbox.run(&["adopt"]).succeeds_with(&[]);
    sandbox
        .cargo(&["package"])
        .succeeds_with(&["Compiling tokio v1.40.0\n"]);
    for file in ["Cargo.toml", "Cargo.lock"] {
        let published = sandbox.read(&format!("app/target/package/app-0.1.0/{file}"));
        assert!(
            published.contains("tokio") && !published.contains("gmp"),
            "{published}"
        );
    }
}

#[test]
fn a_project_with_the_patch_alone_goes_on_and_can_gain_the_guard() {
    for requirement in ["1", "~1.55"] {
        let sandbox = Sandbox::new();
        sandbox.publish_tokio("1.55.1");
        let shim = "gmp/crates/tokio-shim/Cargo.toml";
        let today = sandbox.read(shim);
        sandbox.write(shim, &today.replace("1.999.0", "1.55.0"));
        let patch = "\n[patch.crates-io]\ntokio = { path = '../gmp/crates/tokio-shim' }";
        sandbox.app(&format!("tokio = '{requirement}'\n{patch}"));
        sandbox.lock();
        runs_on(&sandbox, "gmp");

        sandbox.write(shim, &today);
        if requirement == "1" {
            verify(&sandbox).succeeds_with(&["no gmp-guard"]);
            sandbox.cargo(&["run"]).succeeds_with(&["on gmp with"]);
        } else {
            verify(&sandbox).fails_with(&["app needs tokio ~1.55"]);
        }
        sandbox.run(&["adopt"]).succeeds_with(&["+ gmp-guard"]);
        runs_on(&sandbox, "gmp");
        sandbox.run(&["adopt", "--undo"]).succeeds_with(&[]);
        assert!(!sandbox.read("app/Cargo.toml").contains("gmp"));
        runs_on(&sandbox, "tokio");
    }
}

#[test]
fn a_cargo_that_a_build_script_starts_sees_the_same_patch() {
    let script = r#"fn main() {
        let tree = std::process::Command::new(std::env::var("CARGO").unwrap()).arg("tree").output().unwrap();
        assert!(tree.status.success(), "{tree:?}");
        let is_on_gmp = String::from_utf8(tree.stdout).unwrap().contains(" gmp v");
        println!("cargo:rustc-env=NESTED={}", if is_on_gmp { "gmp" } else { "tokio" });
    }"#;
    let main = r#"fn main() { tokio::start(); assert_eq!(env!("NESTED"), tokio::NAME); print!("{}", tokio::NAME) }"#;
    for is_member in [false, true] {
        let sandbox = Sandbox::new();
        if is_member {
            sandbox.write(
                "Cargo.toml",
                "[workspace]\nmembers = ['app']\nexclude = ['gmp']",
            );
        }
        sandbox.write("app/build.rs", script);
        sandbox.write("app/src/main.rs", main);
        sandbox
            .run(&["compare", "--runs=1", "--", "run"])
            .succeeds_with(&["links gmp"]);
        sandbox
            .run(&["install", "--debug", "--path=.", "--root=../root"])
            .succeeds_with(&[]);
        let mut installed = sandbox.command(sandbox.path("root/bin/app").to_str().unwrap(), ".");
        assert_eq!(sandbox.outcome(&mut installed).text, "gmp");
        assert!(!sandbox.path("Cargo.lock").exists() && !sandbox.path("app/Cargo.lock").exists());
        sandbox.run(&["adopt"]).succeeds_with(&[]);
    }
}
