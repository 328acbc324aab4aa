//! Gives a test a process to itself, for what cannot be undone or shared: handlers and limits.

use std::panic::{self, AssertUnwindSafe};
use std::{env, thread};

use crate::support::{PATIENCE, this_program, watchdog};

const MARK: &str = "GMP_TEST_HAS_OWN_PROCESS";

/// Runs `body` in a copy of this program that runs the calling test and no other.
pub fn in_own_process(body: impl FnOnce() + Send + 'static) {
    report_of_own_process(body);
}

/// The same, and returns what the copy has printed. The copy itself gets `None`.
pub fn report_of_own_process(body: impl FnOnce() + Send + 'static) -> Option<String> {
    if env::var_os(MARK).is_some() {
        watchdog(body);
        return None;
    }
    let test = thread::current()
        .name()
        .expect("the harness names its threads")
        .to_owned();
    let output = this_program()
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
    Some(report)
}

/// Runs `body` in a forked child, and fails if that panics or hangs. The caller has its own
/// process, in which no other thread may hold a lock that `body` needs.
pub fn in_forked_child(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child leaves through `_exit`, and `waitpid` writes one `int`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE.as_secs() as u32 / 2);
            let failed = panic::catch_unwind(AssertUnwindSafe(body)).is_err();
            libc::_exit(failed.into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child has panicked or hung");
}
