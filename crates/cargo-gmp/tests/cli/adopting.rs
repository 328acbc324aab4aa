//! `cargo gmp adopt`: what it writes, what it refuses, and that nothing is ever lost.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::sandbox::{Sandbox, eventually};

pub fn both_files(sandbox: &Sandbox) -> [String; 2] {
    ["app/Cargo.toml", "app/Cargo.lock"].map(|file| sandbox.read(file))
}

#[track_caller]
fn refuses(sandbox: &Sandbox, arguments: &[&str], phrases: &[&str]) {
    let before = both_files(sandbox);
    sandbox.run(arguments).fails_with(phrases);
    assert_eq!(both_files(sandbox), before);
}

#[track_caller]
pub fn runs_on(sandbox: &Sandbox, runtime: &str) {
    sandbox
        .cargo(&["run", "--locked"])
        .succeeds_with(&[&format!("on {runtime} with")]);
}

#[test]
fn only_what_gmp_needs_is_updated_and_undo_gives_every_byte_back() {
    let sandbox = Sandbox::new();
    let names = ["a", "b", "c", "d", "e"];
    names
        .iter()
        .for_each(|name| sandbox.publish(name, "1.0.0", "", ""));
    sandbox.app("tokio = '1' # the runtime\na = '1'\nb = '1'\nc = '1'\nd = '1'\ne = '1'");
    sandbox.lock();
    names
        .iter()
        .for_each(|name| sandbox.publish(name, "1.1.0", "", ""));
    let needs = "[dependencies]\na = '1'\nb = '1.1'\nc = '1'\nd = '1'";
    sandbox.write("gmp/Cargo.toml", &(sandbox.read("gmp/Cargo.toml") + needs));
    for file in ["app/Cargo.toml", "app/Cargo.lock"] {
        sandbox.write(file, &sandbox.read(file).replace('\n', "\r\n"));
    }
    let before = both_files(&sandbox);

    sandbox.run(&["adopt"]).succeeds_with(&[
        "+ [patch.crates-io]\n  + tokio = { path = ",
        "Cargo.lock\n  b 1.0.0 -> 1.1.0\n  tokio 1.40.0 -> 1.999.0 (gmp)\n  added gmp 0.1.0, gmp-guard 0.1.0\n",
        "a folder of this machine",
    ]);
    let after = both_files(&sandbox);
    assert!(after[0].starts_with(&before[0]));
    assert!(
        after
            .iter()
            .all(|text| !text.replace("\r\n", "").contains('\n'))
    );
    runs_on(&sandbox, "gmp");
    sandbox.run(&["adopt"]).succeeds_with(&["on gmp already"]);
    assert_eq!(both_files(&sandbox), after);

    sandbox
        .run(&["adopt", "--undo"])
        .succeeds_with(&["- [patch.crates-io]", "b 1.1.0 -> 1.0.0"]);
    assert_eq!(both_files(&sandbox), before);
}

#[test]
fn undo_keeps_later_work_and_needs_neither_gmp_nor_the_target_folder() {
    let sandbox = Sandbox::new();
    sandbox.publish("later", "1.0.0", "", "");
    let with_later =
        |manifest: String| manifest.replace("[dependencies]", "[dependencies]\nlater = '1'");
    let expected = with_later(sandbox.read("app/Cargo.toml"));
    sandbox.run(&["adopt"]).succeeds_with(&["created"]);
    sandbox.write(
        "app/Cargo.toml",
        &with_later(sandbox.read("app/Cargo.toml")),
    );
    sandbox.cargo(&["update", "--workspace"]).succeeds_with(&[]);
    for folder in ["gmp", "app/target"] {
        fs::remove_dir_all(sandbox.path(folder)).unwrap();
    }
    sandbox
        .run(&["adopt", "--undo"])
        .succeeds_with(&["removed gmp"]);
    assert_eq!(sandbox.read("app/Cargo.toml"), expected);
    runs_on(&sandbox, "tokio");
}

#[test]
fn the_patch_goes_to_the_root_of_the_workspace_beside_the_others() {
    let sandbox = Sandbox::new();
    sandbox.publish("log", "1.0.0", "", "");
    sandbox.app("tokio = '1'\nlog = '1'");
    let root = "[workspace]\nmembers = ['app']\nexclude = ['gmp']\n\n[patch.crates-io]\n\
                # Our fork.\nlog.path = 'registry/log-1.0.0'\n";
    sandbox.write("real.toml", root);
    fs::set_permissions(sandbox.path("real.toml"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.toml", sandbox.path("Cargo.toml")).unwrap();
    let member = sandbox.read("app/Cargo.toml");

    sandbox.run(&["adopt"]).succeeds_with(&[]);
    let patched = root.replace(
        "# Our",
        "tokio = { path = \"gmp/crates/tokio-shim\" }\n# Our",
    );
    assert_eq!(sandbox.read("real.toml"), patched);
    let guard = "gmp-guard = { path = \"../gmp/crates/gmp-guard\" }";
    assert!(sandbox.read("app/Cargo.toml").contains(guard));
    assert!(sandbox.path("Cargo.toml").is_symlink());
    let mode = fs::metadata(sandbox.path("real.toml"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o640);
    runs_on(&sandbox, "gmp");

    sandbox.run(&["adopt", "--undo"]).succeeds_with(&[]);
    assert_eq!(sandbox.read("real.toml"), root);
    assert_eq!(sandbox.read("app/Cargo.toml"), member);
    assert!(!sandbox.path("Cargo.lock").exists());

    sandbox.write("real.toml", &root.replace("'gmp'", ""));
    refuses(&sandbox, &["adopt"], &["Add \"gmp\" to `exclude`"]);
}

#[test]
fn undo_gives_back_a_manifest_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let plain = sandbox.read("app/Cargo.toml");
    let odd = plain.replace(" = ", "\t=   ").replace("[dep", "  [ dep");
    for (manifest, needs_record) in [
        (
            format!("\u{feff}{}", odd.replace('\n', "\r\n").trim_end()),
            false,
        ),
        (odd.replacen('\n', "\r\n", 2) + "\n\n \t", false),
        (plain + "[patch.crates-io]\n", true),
    ] {
        sandbox.write("app/Cargo.toml", &manifest);
        sandbox.run(&["adopt"]).succeeds_with(&[]);
        if !needs_record {
            fs::remove_dir_all(sandbox.path("app/target")).unwrap();
        }
        sandbox.run(&["adopt", "--undo"]).succeeds_with(&[]);
        assert_eq!(sandbox.read("app/Cargo.toml"), manifest);
    }
}

#[test]
fn the_patch_may_name_a_revision_in_git() {
    let sandbox = Sandbox::new();
    for arguments in [
        &["init"][..],
        &["add", "."],
        &["commit", "-m", "First"],
        &["tag", "v1"],
    ] {
        sandbox.git(arguments);
    }
    sandbox.lock();
    let url = format!("file://{}#v1", sandbox.path("gmp").display());
    for (mut command, phrase) in [
        (
            sandbox.bare("app", &["adopt", "--gmp", &url]),
            "rev = \"v1\" }",
        ),
        (sandbox.command(env!("CARGO"), "app"), "on gmp with"),
    ] {
        if command.get_args().len() == 0 {
            command.args(["run", "--locked"]);
        }
        command
            .env("CARGO_HOME", sandbox.path("home"))
            .env("CARGO_NET_OFFLINE", "false");
        sandbox.outcome(&mut command).succeeds_with(&[phrase]);
    }
}

#[test]
fn each_obstacle_is_named_and_both_files_stay() {
    let sandbox = Sandbox::new();
    sandbox.lock();
    for file in ["app/Cargo.toml", "app/Cargo.lock"] {
        let set_mode = |mode| fs::set_permissions(sandbox.path(file), Permissions::from_mode(mode));
        set_mode(0o444).unwrap();
        refuses(&sandbox, &["adopt"], &[&format!("{file} is read-only")]);
        set_mode(0o644).unwrap();
    }
    let patch = "--config=patch.crates-io.tokio.path='../registry/tokio-1.40.0'";
    refuses(
        &sandbox,
        &["adopt", patch],
        &["--config already patches tokio"],
    );

    sandbox.write("app/src/main.rs", "fn main() { nonsense }");
    refuses(
        &sandbox,
        &["adopt"],
        &["does not build as it is", "nonsense"],
    );
    sandbox.write(
        "app/src/main.rs",
        "const _: () = assert!(tokio::NAME.len() == 5); fn main() {}",
    );
    refuses(&sandbox, &["adopt"], &["builds on tokio but not on gmp"]);

    sandbox.write("app/src/main.rs", "fn main() {}");
    let fork = "tokio = '1'\n[patch.crates-io]\ntokio.path = '../registry/tokio-1.40.0'";
    for (dependencies, phrase) in [
        ("= broken", "Cargo cannot read the project"),
        ("[dev-dependencies]\ntokio = '1'", "--all-targets"),
        (
            "tokio = '1'\n[replace]\n'a:1.0.0'.path = 'a'",
            "has a [replace] table",
        ),
        (fork, "already patches tokio, with { path = "),
    ] {
        sandbox.app(dependencies);
        refuses(&sandbox, &["adopt"], &[phrase]);
    }
    refuses(&sandbox, &["adopt", "--undo"], &["which is not gmp"]);

    sandbox.app("tokio = '1'");
    sandbox.write("gmp/.cargo-ok", "");
    refuses(&sandbox, &["adopt"], &["in Cargo's cache", "--gmp GIT-URL"]);
}

#[test]
fn a_kill_or_an_edit_during_the_check_loses_nothing() {
    let sandbox = Sandbox::new();
    let (started, go) = (sandbox.path("started"), sandbox.path("go"));
    let script = format!(
        "fn main() {{
            std::fs::write({started:?}, \"\").unwrap();
            while !std::path::Path::new({go:?}).exists() {{
                std::thread::sleep(std::time::Duration::from_millis(10));
            }}
        }}"
    );
    sandbox.write("app/build.rs", &script);
    sandbox.lock();
    let start = || {
        let child = sandbox.start(&mut sandbox.cargo_gmp("app", &["adopt"]));
        eventually(|| fs::remove_file(&started).ok()).unwrap();
        child
    };
    let before = both_files(&sandbox);
    let mut child = start();
    child.kill().unwrap();
    sandbox.finish(child);
    assert_eq!(both_files(&sandbox), before);

    let child = start();
    sandbox.write("app/Cargo.toml", &format!("{}# An edit.\n", before[0]));
    let edited = both_files(&sandbox);
    sandbox.write("go", "");
    sandbox
        .finish(child)
        .fails_with(&["has changed in the meantime"]);
    assert_eq!(both_files(&sandbox), edited);
}

#[test]
fn a_run_that_was_killed_between_the_two_files_can_be_finished_or_undone() {
    let sandbox = Sandbox::new();
    sandbox.lock();
    let before = both_files(&sandbox);
    sandbox.run(&["adopt"]).succeeds_with(&[]);
    let after = both_files(&sandbox);
    for (arguments, expected) in [(&["adopt"][..], &after), (&["adopt", "--undo"], &before)] {
        sandbox.write("app/Cargo.lock", &before[1]);
        sandbox.run(arguments).succeeds_with(&[]);
        assert_eq!(&both_files(&sandbox), expected);
    }
}
