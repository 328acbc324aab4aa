//! Getting a project onto gmp without touching it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::sandbox::Sandbox;

#[test]
fn the_patch_wins_over_a_lock_file_and_the_users_files_are_never_written() {
    for version in ["1.40.0", "1.55.0", "1.99.0"] {
        let sandbox = Sandbox::new();
        sandbox.publish_tokio(version);
        sandbox.lock();
        assert!(sandbox.read("app/Cargo.lock").contains(version));
        // The time of the last change of any kind also gives away an edit that was undone.
        let state = || {
            ["app/Cargo.toml", "app/Cargo.lock"].map(|file| {
                let stat = fs::metadata(sandbox.path(file)).unwrap();
                (
                    sandbox.read(file),
                    stat.ino(),
                    stat.ctime(),
                    stat.ctime_nsec(),
                )
            })
        };
        let before = state();
        sandbox
            .run(&["run", "--locked", "--", "a b", "--gmp"])
            .succeeds_with(&[r#"on gmp with ["a b", "--gmp"]"#]);
        assert_eq!(state(), before);
    }
}

#[test]
fn a_second_run_builds_nothing_and_a_third_sees_new_files() {
    let sandbox = Sandbox::new();
    sandbox.write("app/build.rs", "fn main() {}");
    sandbox.run(&["run"]).succeeds_with(&["Compiling"]);
    let again = sandbox.run(&["run"]).succeeds_with(&["on gmp"]);
    assert!(!again.text.contains("Compiling"), "{}", again.text);

    fs::remove_file(sandbox.path("app/build.rs")).unwrap();
    sandbox.write("app/examples/new.rs", "fn main() { std::process::exit(7) }");
    sandbox.run(&["run", "--example", "new"]).has(7, &[]);
    assert!(!sandbox.path("app/Cargo.lock").exists());
}

#[test]
fn tests_run_on_gmp_and_their_failure_is_ours() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/tests/runtime.rs",
        r#"#[test] fn is_gmp() { assert_eq!(tokio::NAME, "gmp") }
           #[test] fn is_tokio() { assert_eq!(tokio::NAME, "tokio") }"#,
    );
    sandbox
        .run(&["test", "--test=runtime", "is_gmp"])
        .succeeds_with(&["1 passed"]);
    sandbox
        .run(&["test", "--test=runtime"])
        .has(101, &["1 passed; 1 failed"]);
}

#[test]
fn build_check_and_bench_are_on_gmp_too() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/benches/it.rs",
        "#[test] fn it() {}\nconst _: () = assert!(tokio::NAME.len() == 3);",
    );
    sandbox.cargo(&["check", "--benches"]).has(101, &[]);
    sandbox.run(&["check", "--benches"]).succeeds_with(&[]);
    sandbox
        .run(&["bench", "--bench=it", "--", "--list"])
        .succeeds_with(&["it: test"]);
    let built = sandbox
        .run(&["build"])
        .succeeds_with(&["the target folder is "]);
    let folder = built
        .text
        .lines()
        .find_map(|line| line.split_once("folder is "));
    let program = format!("{}/debug/app", folder.unwrap().1);
    sandbox
        .outcome(&mut sandbox.command(&program, "."))
        .succeeds_with(&["on gmp"]);
}

#[test]
fn a_program_is_installed_on_gmp_or_not_at_all() {
    let sandbox = Sandbox::new();
    let install = |arguments: &[&str]| {
        let mut command = sandbox.cargo_gmp("app", &[&["install", "--debug"], arguments].concat());
        // Apart from `--path`, an install reads no configuration but that in Cargo's home.
        command.env("CARGO_HOME", sandbox.path(".cargo"));
        sandbox.outcome(command.arg("--root=../root"))
    };
    let says = |name: &str, runtime: &str| {
        let program = sandbox.path("root/bin").join(name);
        sandbox
            .outcome(&mut sandbox.command(program.to_str().unwrap(), "."))
            .succeeds_with(&[runtime]);
    };
    sandbox.lock();
    let lock = sandbox.read("app/Cargo.lock");
    install(&["--path", ".", "--locked"]).succeeds_with(&[]);
    says("app", "on gmp");
    assert_eq!(sandbox.read("app/Cargo.lock"), lock);

    for (name, tokio) in [("tool", "1"), ("pinned", "=1.40.0")] {
        sandbox.publish(
            name,
            "1.0.0",
            &format!("[dependencies]\ntokio = '{tokio}'"),
            "",
        );
        sandbox.write(
            &format!("registry/{name}-1.0.0/src/main.rs"),
            &sandbox.read("app/src/main.rs"),
        );
    }
    install(&["tool"]).succeeds_with(&[]);
    says("tool", "on gmp");
    install(&["tool"]).fails_with(&["installed already", "--force"]);
    install(&["pinned"]).succeeds_with(&["needs tokio 1.40.0"]);
    says("pinned", "on gmp");

    // gmp is compiled, but for the build script alone.
    sandbox.app("[build-dependencies]\ntokio = '1'");
    sandbox.write("app/build.rs", "fn main() { tokio::start() }");
    sandbox.write("app/src/main.rs", "fn main() {}");
    install(&["--path=.", "--force"]).fails_with(&["no runtime of gmp's"]);
    says("app", "on gmp");

    sandbox.publish("shared", "1.0.0", "", "");
    sandbox.publish("shared", "1.1.0", "", "");
    sandbox.write(
        "gmp/Cargo.toml",
        &(sandbox.read("gmp/Cargo.toml") + "[dependencies]\nshared = '=1.1.0'"),
    );
    sandbox.publish(
        "clash",
        "1.0.0",
        "[dependencies]\ntokio = '1'\nshared = '=1.0.0'",
        "",
    );
    sandbox.write("registry/clash-1.0.0/src/main.rs", "fn main() {}");
    install(&["clash"]).has(1, &[]);
    assert!(!sandbox.path("root/bin/clash").exists());
}

#[test]
fn a_workspace_member_builds_with_libraries_from_inside_outside_and_the_registry() {
    let sandbox = Sandbox::new();
    let forward = "pub use tokio::NAME;";
    sandbox.publish("web", "1.0.0", "[dependencies]\ntokio = '1'", forward);
    sandbox.package("outside", "outside", "0.1.0", "[dependencies]\ntokio = '1'");
    sandbox.write("outside/src/lib.rs", forward);
    sandbox.write(
        "deep/space/Cargo.toml",
        "[workspace]\nmembers = ['crates/*']\nresolver = '2'\n[workspace.dependencies]\nweb = '1'",
    );
    sandbox.package(
        "deep/space/crates/inside",
        "inside",
        "0.1.0",
        "[dependencies]\nweb.workspace = true",
    );
    sandbox.write("deep/space/crates/inside/src/lib.rs", "pub use web::NAME;");
    sandbox.package(
        "deep/space/crates/server",
        "server",
        "0.1.0",
        "[dependencies]\ninside.path = '../inside'\noutside.path = '../../../../outside'",
    );
    sandbox.write(
        "deep/space/crates/server/src/main.rs",
        r#"fn main() { println!("{}+{}", inside::NAME, outside::NAME) }"#,
    );
    let manifest = "deep/space/crates/server/Cargo.toml";
    for (folder, arguments) in [
        ("deep/space/crates/server/src", &["run"][..]),
        ("deep/space", &["run", "-p", "server"]),
        (".", &["run", "--manifest-path", manifest, "--frozen"]),
    ] {
        sandbox
            .outcome(&mut sandbox.cargo_gmp(folder, arguments))
            .succeeds_with(&["gmp+gmp"]);
    }
    assert!(!sandbox.path("deep/space/Cargo.lock").exists());
}

#[test]
fn the_target_folder_may_lie_in_another_workspace() {
    let sandbox = Sandbox::new();
    sandbox.write("other/Cargo.toml", "[workspace]");
    sandbox
        .run(&["run", "--target-dir", "../other/out"])
        .succeeds_with(&["on gmp"]);
    assert!(!sandbox.path("app/target").exists());
}

#[test]
fn other_dependencies_keep_their_versions_unless_gmp_needs_newer_ones() {
    let sandbox = Sandbox::new();
    sandbox.publish("kept", "1.0.0", "", "pub const MINOR: u8 = 0;");
    sandbox.publish("shared", "1.0.0", "", "");
    sandbox.app("tokio = '1'\nkept = '1'\nshared = '1'");
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() { println!("{} kept 1.{}", tokio::NAME, kept::MINOR) }"#,
    );
    sandbox.lock();
    sandbox.publish("kept", "1.1.0", "", "pub const MINOR: u8 = 1;");
    sandbox.publish("shared", "1.1.0", "", "");
    let same = sandbox.run(&["run"]).succeeds_with(&["gmp kept 1.0"]);
    assert!(!same.text.contains("other versions"), "{}", same.text);

    sandbox.write(
        "gmp/Cargo.toml",
        &(sandbox.read("gmp/Cargo.toml") + "[dependencies]\nshared = '1.1'"),
    );
    sandbox
        .run(&["run"])
        .succeeds_with(&["gmp kept 1.0", "other versions: shared\n"]);
}

#[test]
fn gmp_may_come_from_git_and_follows_the_branch() {
    let sandbox = Sandbox::new();
    let git = |arguments: &[&str]| sandbox.git(arguments);
    let run = |suffix: &str| {
        let url = format!("file://{}{suffix}", sandbox.path("gmp").display());
        let mut command = sandbox.bare("app", &["run", "--gmp", &url]);
        command
            .env("CARGO_HOME", sandbox.path("home"))
            .env("CARGO_NET_OFFLINE", "false");
        sandbox.outcome(&mut command)
    };
    git(&["init"]);
    git(&["add", "."]);
    git(&["commit", "-m", "First"]);
    git(&["tag", "first"]);
    run("").succeeds_with(&["on gmp with"]);
    sandbox.write(
        "gmp/src/lib.rs",
        &sandbox
            .read("gmp/src/lib.rs")
            .replace("\"gmp\"", "\"newer\""),
    );
    git(&["commit", "-am", "Second"]);
    run("").succeeds_with(&["on newer with"]);
    run("#first").succeeds_with(&["on gmp with"]);
}
