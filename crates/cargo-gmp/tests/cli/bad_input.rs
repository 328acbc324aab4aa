//! Each mistake gets a message that names the cause and the fix.

use crate::sandbox::Sandbox;

#[test]
fn bad_arguments_are_refused_before_anything_is_built() {
    let sandbox = Sandbox::new();
    let cases: &[(&[&str], &str)] = &[
        (&["frobnicate"], "unrecognized subcommand 'frobnicate'"),
        (&["compare", "--runs", "0"], "0 is not in 1..=1000"),
        (&["compare", "--runs"], "a value is required for '--runs"),
        (&["compare", "--runs=1", "--runs=2"], "multiple times"),
        (&["compare", "--port=70000"], "not in 1..=65535"),
        (&["compare", "--load=true"], "not provided:\n  --port"),
        (&["compare", "--warm-up=1"], "  --load <COMMAND>\n"),
        (&["verify", "--release"], "does not go with"),
        (&["compare", "--wait=1"], "  --load <COMMAND>\n"),
        (&["compare", "--gmp-env=GMP_DEBUG"], "takes NAME=VALUE"),
        (&["adopt", "--locked"], "has to update Cargo.lock"),
        (&["adopt", "--undo", "--release"], "does not go with"),
        (&["adopt", "--undo"], "nothing to undo"),
        (
            &["compare", "--release"],
            "Usage: cargo gmp compare [OPTIONS] [-- <CARGO RUN>...]",
        ),
        (
            &["compare", "--", "./server"],
            "needs a `cargo run` command",
        ),
        (&["run", "--gmp", "."], "no package gmp in \".\""),
        (&["run", "-p", "app", "--gmp=.", "-q"], "no package gmp in"),
        (
            &["run", "--release", "--gmp"],
            "a value is required for '--gmp",
        ),
        (
            &["run", "--manifest-path", "no/Cargo.toml"],
            "no Cargo project",
        ),
    ];
    for (arguments, message) in cases {
        sandbox
            .outcome(&mut sandbox.bare("app", arguments))
            .fails_with(&[message]);
    }
    sandbox
        .run(&["compare", "--help"])
        .succeeds_with(&["--load <COMMAND>"]);
    assert!(!sandbox.path("app/target").exists());
}

#[test]
fn there_must_be_a_project_that_resolves_and_builds() {
    let sandbox = Sandbox::new();
    sandbox
        .outcome(&mut sandbox.cargo_gmp(".", &["run"]))
        .fails_with(&["no Cargo project"]);
    sandbox.write("app/src/main.rs", "fn main() { nonsense }");
    sandbox
        .run(&["compare"])
        .fails_with(&["does not build as it is", "nonsense"]);
    sandbox.app("unheard-of = '1'");
    sandbox
        .run(&["run"])
        .fails_with(&["do not resolve as they are", "unheard-of"]);
    sandbox.app("lost.path = '../lost'");
    sandbox
        .run(&["run"])
        .fails_with(&["do not resolve as they are", "lost"]);
    sandbox.app("= broken");
    sandbox
        .run(&["run"])
        .fails_with(&["Cargo cannot read the project"]);
}

#[test]
fn the_program_must_use_tokio_1() {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/main.rs", "fn main() {}");
    sandbox.app("");
    sandbox.run(&["test"]).fails_with(&["does not use tokio"]);
    sandbox.publish_tokio("0.2.0");
    sandbox.app("tokio = '0.2'");
    sandbox.run(&["run"]).fails_with(&["uses tokio 0.2.0"]);
    sandbox.app("[build-dependencies]\ntokio = '1'");
    sandbox
        .run(&["compare"])
        .fails_with(&["the program app does not use tokio"]);
    sandbox.app("tokio = { version = '1', optional = true }");
    sandbox
        .run(&["compare"])
        .fails_with(&["the program app does not use tokio"]);
    sandbox
        .run(&["compare", "--", "run", "--features=tokio"])
        .succeeds_with(&["links gmp"]);
}

#[test]
fn whoever_takes_tokio_from_elsewhere_is_named() {
    let sandbox = Sandbox::new();
    sandbox.app("tokio.path = '../registry/tokio-1.40.0'");
    sandbox
        .run(&["run"])
        .fails_with(&["app takes tokio from somewhere other than crates.io"]);
}

#[test]
fn a_project_that_is_on_gmp_already_is_not_compared_with_itself() {
    let sandbox = Sandbox::new();
    sandbox.package(
        "shim",
        "tokio",
        "1.55.0",
        "[dependencies]\ngmp.path = '../gmp'",
    );
    sandbox.write("shim/src/lib.rs", "pub use gmp::*;");
    sandbox.app("tokio = '1'\n[patch.crates-io]\ntokio.path = '../shim'");
    sandbox.run(&["compare"]).fails_with(&["on gmp already"]);
    sandbox.run(&["run"]).succeeds_with(&["on gmp with"]);
}

#[test]
fn one_of_several_programs_must_be_chosen() {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/bin/other.rs", "fn main() { panic!() }");
    sandbox
        .run(&["compare"])
        .fails_with(&["several programs: app, other", "--bin app"]);
    sandbox.package(
        "app",
        "app",
        "0.1.0",
        "default-run = 'app'\n[dependencies]\ntokio = '1'",
    );
    sandbox
        .run(&["compare", "--runs=1"])
        .succeeds_with(&["wall time"]);
}
