//! The tests with the real runtimes. They keep their builds, so that they are slow only once.

use std::path::{Path, PathBuf};

use crate::sandbox::Sandbox;

fn with_the_real_registry() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("real-runtimes");
    sandbox.write(
        ".cargo/config.toml",
        "profile.dev = { debug = 'line-tables-only', incremental = false }",
    );
    (sandbox, target)
}

#[test]
fn a_fresh_project_on_the_newest_tokio_is_compared_and_adopted() {
    let (sandbox, target) = with_the_real_registry();
    // The tests share a target folder, so their programs need different names.
    sandbox.package("app", "fresh", "0.1.0", "");
    sandbox
        .cargo(&["add", "tokio", "--features=sync"])
        .succeeds_with(&[]);
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() {
            let name = std::any::type_name::<tokio::sync::Notify>();
            std::fs::write(name.split("::").next().unwrap(), "").unwrap();
        }"#,
    );
    let mut compare = sandbox.bare("app", &["compare", "--runs=1", "--", "run", "--target-dir"]);
    sandbox
        .outcome(compare.arg(&target))
        .succeeds_with(&["links tokio v1.", "links gmp v"]);
    assert!(sandbox.path("app/tokio").exists() && sandbox.path("app/gmp").exists());

    let mut adopt = sandbox.bare("app", &["adopt", "--target-dir"]);
    sandbox
        .outcome(adopt.arg(&target))
        .succeeds_with(&["-> 1.999.0 (gmp)"]);
    sandbox
        .cargo(&["tree", "--locked"])
        .succeeds_with(&["gmp v"]);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_service_that_lists_its_features_is_installed_and_shows_its_own_paths() {
    let (sandbox, target) = with_the_real_registry();
    sandbox.app("tokio = { version = '1', features = ['net', 'rt-multi-thread'] }");
    sandbox.write(
        "app/src/main.rs",
        r#"async fn wait_for_guests() {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            listener.accept().await.unwrap();
        }
        fn main() {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            runtime.block_on(runtime.spawn(wait_for_guests())).unwrap();
        }"#,
    );
    let arguments = [
        "install",
        "--debug",
        "--path=.",
        "--root=../root",
        "--target-dir",
    ];
    sandbox
        .outcome(sandbox.bare("app", &arguments).arg(target))
        .succeeds_with(&[]);

    let program = sandbox.path("root/bin/app");
    let mut service = sandbox
        .command(program.to_str().unwrap(), ".")
        .spawn()
        .unwrap();
    let id = service.id().to_string();
    let report = crate::sandbox::eventually(|| {
        let report = sandbox
            .outcome(&mut sandbox.bare("app", &["tasks", &id]))
            .text;
        report.contains("wait_for_guests").then_some(report)
    });
    service.kill().unwrap();
    service.wait().unwrap();
    let report = report.unwrap_or_else(|| sandbox.read("output"));
    let frame = format!(
        "app::wait_for_guests at {}:3",
        sandbox.path("app/src/main.rs").display()
    );
    assert!(report.contains(&frame), "{report}");
}
