//! Gives a test a process to itself, for what cannot be undone or shared: handlers and limits.

use std::process::Command;
use std::{env, thread};

use crate::support::watchdog;

const MARK: &str = "GMP_TEST_HAS_OWN_PROCESS";

/// Runs `body` in a copy of this program that runs the calling test and no other.
pub fn in_own_process(body: impl FnOnce() + Send + 'static) {
    if env::var_os(MARK).is_some() {
        return watchdog(body);
    }
    let test = thread::current()
        .name()
        .expect("the harness names its threads")
        .to_owned();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &test])
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .concat();
    assert!(
        output.status.success() && report.contains(" 1 passed"),
        "{}\n{report}",
        output.status
    );
}
