//! `cargo xtask cross --test`: runs the tests of another target, from Linux on x86-64.

use std::path::PathBuf;
use std::process::Command;

use crate::{Result, cargo, files};

struct Platform {
    target: &'static str,
    /// What has to be installed, by Debian's names.
    packages: &'static str,
    linker: Option<&'static str>,
    runner: &'static [&'static str],
    /// The tests to run if none are named. With none here, that is all.
    usual: &'static [&'static str],
    /// The tests that the emulator cannot run.
    skipped: &'static [&'static str],
}

/// These call Cargo, which builds for this system whatever the target.
const ON_THIS_SYSTEM_ONLY: [&str; 2] = ["macros::packages", "diagnostics::shim"];

const PLATFORMS: [Platform; 4] = [
    Platform {
        target: "x86_64-unknown-linux-musl",
        packages: "gcc",
        linker: None,
        runner: &[],
        usual: &[],
        skipped: &[],
    },
    Platform {
        target: "aarch64-unknown-linux-gnu",
        packages: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user",
        linker: Some("aarch64-linux-gnu-gcc"),
        runner: &["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
        usual: &[],
        skipped: &[
            // QEMU accepts a limit on address space, and ignores it.
            "exhaustion::a_closure_that",
            "exhaustion::a_runtime_that_cannot_be_built",
            "exhaustion::closures_wait_for_a_thread",
            "exhaustion::without_new_threads",
            // It refuses seccomp filters, by which these hide pidfds.
            "reaping::with_sigchld",
            // QEMU 7.2 crashes when the forked child of a threaded process starts a thread.
            "a_forked_child_reads",
            "a_forked_child_reaps",
            // Its `vfork` shares no memory, which is how `posix_spawn` learns of a failure.
            "a_failed_spawn_gives",
        ],
    },
    Platform {
        target: "x86_64-pc-windows-gnu",
        packages: "gcc-mingw-w64-x86-64-win32 wine wine64",
        linker: Some("x86_64-w64-mingw32-gcc"),
        runner: &["wine"],
        // The code that is Windows' own. Wine is too slow for the tests of crowds and races.
        usual: &[
            "net::",
            "time::interval",
            "time::pause",
            "time::sleep",
            "time::timeout",
            "windows::",
        ],
        skipped: &[],
    },
    Platform {
        target: "wasm32-unknown-unknown",
        packages: "nodejs",
        linker: None,
        runner: &["node", "xtask/wasm/run.mjs"],
        usual: &[],
        skipped: &[],
    },
];

pub fn run(target: &str, filters: &[&str]) -> Result {
    let platform =
        (PLATFORMS.iter().find(|platform| platform.target == target)).ok_or_else(|| {
            format!(
                "`{target}` is none of these: {}",
                PLATFORMS.map(|it| it.target).join(", ")
            )
        })?;
    let variable = |key: &str| {
        format!(
            "CARGO_TARGET_{}_{key}",
            target.to_uppercase().replace('-', "_")
        )
    };

    let is_wasm = target.starts_with("wasm");
    let flags = platform
        .linker
        .map(|linker| format!("-Clinker={linker}"))
        .unwrap_or_default();
    let mut command = super::cargo_for(target, if is_wasm { "run" } else { "test" }, &flags)?;
    if !platform.runner.is_empty() {
        let runner = platform.runner.join(" ");
        // The second is for the tests that start their own program again.
        command
            .env(variable("RUNNER"), &runner)
            .env("GMP_TEST_RUNNER", &runner);
    }
    if target.starts_with("aarch64") {
        // Emulated and unoptimised, no blocking call is ever quick, and the tests wait for one that is.
        command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1");
    }
    if target.contains("windows") {
        command
            .env("WINEPREFIX", cargo::scratch("cross").join("wine"))
            .env("WINEPATH", library_for_old_wine(platform)?)
            .env("WINEDEBUG", "-all");
    }
    if is_wasm {
        command.arg("--manifest-path=xtask/wasm/Cargo.toml");
    } else {
        command
            .args(["--features=full,test-util,futures-io", "--test=it", "--"])
            .args(
                (ON_THIS_SYSTEM_ONLY.iter().chain(platform.skipped))
                    .flat_map(|test| ["--skip", test]),
            )
            .args(if filters.is_empty() {
                platform.usual
            } else {
                filters
            });
    }
    match command.status()?.success() {
        true => Ok(()),
        false => Err(format!(
            "it fails. If a tool or a library is missing, install {}",
            platform.packages
        )
        .into()),
    }
}

/// The folder of a library that Rust's programs import, and that Wine 8 lacks. A newer Wine finds its
/// own first.
fn library_for_old_wine(platform: &Platform) -> Result<PathBuf> {
    const SOURCE: &str = "
        char SystemFunction036(void *bytes, unsigned long count);
        __declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long count) {
            return SystemFunction036(bytes, count);
        }";
    let folder = cargo::scratch("cross").join("wine-libraries");
    files::write(&folder.join("random.c"), SOURCE.as_bytes())?;
    let mut compiler = Command::new(platform.linker.unwrap_or_default());
    compiler.args([
        "-shared",
        "-o",
        "bcryptprimitives.dll",
        "random.c",
        "-ladvapi32",
    ]);
    match compiler.current_dir(&folder).status() {
        Ok(status) if status.success() => Ok(folder),
        _ => Err(format!("cannot compile for Windows: install {}", platform.packages).into()),
    }
}
