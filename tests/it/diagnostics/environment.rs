//! `GMP_DEBUG` and `GMP_TRACE`, each test with a process of its own as the program.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use gmp::runtime::Builder;
use gmp::task;

use super::{AWKWARD, events, events_so_far};
use crate::sched::tools::wait_until;
use crate::support::{PATIENCE, watchdog};

const MARK: &str = "GMP_TEST_IS_THE_PROGRAM";

/// A copy of the calling test that runs `program`, and exits without dropping anything.
pub fn program(program: impl FnOnce()) -> Command {
    if env::var_os(MARK).is_some() {
        program();
        process::exit(0);
    }
    let mut command = crate::support::this_program();
    command.args(["--nocapture", "--exact", thread::current().name().unwrap()]);
    command
        .env(MARK, "1")
        .env_remove("GMP_DEBUG")
        .env_remove("GMP_TRACE");
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// The lines on stderr of a program that succeeds.
fn stderr(command: &mut Command) -> Vec<String> {
    let child = command.spawn().unwrap();
    let output = watchdog(|| child.wait_with_output().unwrap());
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    text.lines().map(String::from).collect()
}

/// A program that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    lines: mpsc::Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut read = BufReader::new(child.stderr.take().unwrap()).lines();
        let (forward, lines) = mpsc::channel();
        thread::spawn(move || read.try_for_each(|line| forward.send(line.unwrap())));
        Running { child, lines }
    }

    /// The next line on its stderr that has `wanted`.
    pub fn line_with(&mut self, wanted: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let line = self.lines.recv_timeout(left).expect(wanted);
            println!("{line}");
            if line.contains(wanted) {
                return line;
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn three_runtimes() {
    for name in ["first", "second", "third"] {
        let runtime = Builder::new_multi_thread().build().unwrap();
        let task = task::Builder::new()
            .name(name)
            .spawn_on(async {}, runtime.handle());
        runtime.block_on(task.unwrap()).unwrap();
    }
}

fn stuck_for_good() {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .build()
        .unwrap();
    let stuck = async {
        // One stays in `run_next`.
        (0..4).for_each(|_| drop(gmp::spawn(async {})));
        thread::sleep(PATIENCE);
    };
    let task = task::Builder::new()
        .name(AWKWARD)
        .spawn_on(stuck, runtime.handle());
    runtime.block_on(task.unwrap()).unwrap();
}

fn has_poll(path: &Path, name: &str) -> bool {
    events(path).iter().any(|event| event["name"] == name)
}

#[test]
fn a_bad_key_or_value_gets_one_warning_that_lists_the_valid_keys() {
    let mut program = program(three_runtimes);
    assert_eq!(stderr(&mut program), [""; 0]);
    for bad in ["stals", "schedtrace", "schedtrace=soon,stalls=0", "a\nb"] {
        let [warning] = &stderr(program.env("GMP_DEBUG", bad))[..] else {
            panic!("not one line for {bad:?}");
        };
        assert!(
            bad.split(',')
                .all(|item| warning.contains(&format!("{item:?}")))
        );
        assert!(warning.contains("valid keys are stalls, stalls=MS, schedtrace=MS and torn"));
    }
}

#[test]
fn a_stall_is_printed_on_one_line_while_the_task_is_stuck() {
    let mut running = Running::start(program(stuck_for_good).env("GMP_DEBUG", "stalls"));
    let line = running.line_with("gmp: stall: task ");
    assert!(
        line.contains(&format!("{AWKWARD:?} spawned at {}:", file!())),
        "{line}"
    );
}

#[test]
fn stalls_from_one_site_are_summed_up_even_if_the_runtime_is_never_dropped() {
    let mut program = program(|| {
        for _ in 0..30 {
            let nap = async { thread::sleep(Duration::from_millis(20)) };
            gmp::block_on(async { gmp::spawn(nap).await }).unwrap();
        }
    });
    let lines = stderr(program.env("GMP_DEBUG", "stalls=1"));
    let count = |line: &String| {
        let (_, tail) = line
            .strip_suffix(" stalls from there so far)")?
            .rsplit_once('(')?;
        tail.parse::<usize>().ok()
    };
    let reports = lines.iter().filter(|it| it.starts_with("gmp: stall: "));
    assert!(
        lines.iter().filter_map(count).max() > Some(reports.count()),
        "{lines:#?}"
    );
}

#[test]
fn the_schedulers_line_has_gos_fields() {
    let mut program = program(stuck_for_good);
    let line = Running::start(program.env("GMP_DEBUG", "schedtrace=5")).line_with("[3]");
    let (time, fields) = line
        .strip_prefix("SCHED ")
        .unwrap()
        .split_once("ms: ")
        .unwrap();
    time.parse::<u64>().unwrap();
    assert_eq!(
        fields,
        "gomaxprocs=1 idleprocs=0 threads=2 spinningthreads=0 idlethreads=0 runqueue=0 [3] runtime=1"
    );
}

#[test]
fn each_runtime_gets_a_file_of_its_own_and_leaves_another_processs_alone() {
    let mut program = program(three_runtimes);
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    let parent = Builder::new_current_thread().build().unwrap();
    parent.handle().start_trace(file("out.2.json")).unwrap();
    fs::write(file("out.json"), "old ".repeat(100_000)).unwrap();
    assert_eq!(stderr(program.env("GMP_TRACE", file("out.json"))), [""; 0]);
    drop(parent);
    assert!(has_poll(&file("out.json"), "first"));
    assert_eq!(
        events(&file("out.2.json"))[0]["args"]["process"],
        process::id()
    );
    assert!(has_poll(&file("out.3.json"), "second"));
    assert!(has_poll(&file("out.4.json"), "third"));
    // The first was there already, for all to read.
    for name in ["out.json", "out.2.json", "out.3.json"] {
        let mode = fs::metadata(file(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
}

#[test]
fn a_trace_is_complete_if_the_process_exits_from_inside_a_task() {
    let mut program = program(|| {
        let exit = async { process::exit(0) };
        gmp::block_on(async { task::Builder::new().name("last").spawn(exit).unwrap().await })
            .unwrap()
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    assert_eq!(stderr(program.env("GMP_TRACE", &path)), [""; 0]);
    assert!(has_poll(&path, "last"));
}

#[test]
fn a_trace_of_a_killed_process_shows_the_task_that_was_stuck() {
    let mut program = program(stuck_for_good);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    let running = Running::start(program.env("GMP_TRACE", &path));
    let shows = || (events_so_far(&path).iter()).any(|it| it["name"] == AWKWARD && it["ph"] == "B");
    wait_until(shows);
    drop(running);
    assert!(shows() && !fs::read_to_string(&path).unwrap().ends_with("]\n"));
}

#[test]
fn a_file_that_cannot_be_written_gets_one_warning() {
    let mut program = program(three_runtimes);
    let folder = tempfile::tempdir().unwrap();
    for path in [
        folder.path().join("no\nsuch/out.json"),
        folder.path().into(),
    ] {
        let [warning] = &stderr(program.env("GMP_TRACE", &path))[..] else {
            panic!("not one line for {path:?}");
        };
        assert!(warning.contains(&format!("cannot write the trace to {path:?}: ")));
    }
}

/// The limit on a file's size stands in for a full disk: both make a write fail part of the way.
#[test]
fn a_disk_that_fills_up_gets_one_warning_and_keeps_what_fitted() {
    let program = program(|| {
        for _ in 0..2 {
            let runtime = Builder::new_current_thread().build().unwrap();
            (0..1000).for_each(|_| runtime.block_on(runtime.spawn(async {})).unwrap());
            let error = runtime.handle().stop_trace().unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge);
            runtime.block_on(runtime.spawn(async {})).unwrap();
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 40; exec \"$@\"", "sh"]);
    limited.arg(program.get_program()).args(program.get_args());
    limited
        .env(MARK, "1")
        .env_remove("GMP_DEBUG")
        .env("GMP_TRACE", &path);
    let [warning] = &stderr(limited.stdout(Stdio::null()).stderr(Stdio::piped()))[..] else {
        panic!("not one line");
    };
    assert!(warning.contains("cannot write the trace") && warning.contains("program goes on"));
    assert!(events_so_far(&path).iter().any(|it| it["cat"] == "poll"));
}

#[cfg(target_os = "linux")]
#[test]
fn no_thread_is_started_unasked_or_outlives_its_runtime() {
    let mut program = program(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let runtime = Builder::new_current_thread().build().unwrap();
        eprintln!("threads: {}", threads() - before);
        runtime.shutdown_background();
        wait_until(|| threads() == before);
    });
    assert_eq!(stderr(&mut program), ["threads: 0"]);
    let folder = tempfile::tempdir().unwrap();
    program.env("GMP_DEBUG", "stalls,schedtrace=1000");
    let lines = stderr(program.env("GMP_TRACE", folder.path().join("out.json")));
    // A trace has two more for its stacks, where those are taken.
    let threads = if cfg!(target_arch = "x86_64") { 6 } else { 4 };
    assert!(lines.contains(&format!("threads: {threads}")), "{lines:?}");
}

/// That function is what keeps a privileged program from obeying its caller.
#[test]
fn every_variable_is_read_through_one_function() {
    let mut paths = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    let mut readers = Vec::new();
    while let Some(path) = paths.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            paths.extend(entries.map(|it| it.unwrap().path()));
        } else if fs::read_to_string(&path).unwrap().contains("env::var") {
            readers.push(path);
        }
    }
    assert!(
        matches!(&readers[..], [one] if one.ends_with("sys/environment.rs")),
        "use `sys::variable` in {readers:?}"
    );
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn dumps_that_are_given_up_stop_even_while_another_goes_on() {
    use futures::FutureExt;

    crate::own_process::in_own_process(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let runtime = Builder::new_current_thread().build().unwrap();
        // A dump of a runtime that nothing runs waits for a second, so these would take 200.
        runtime.spawn(std::future::pending::<()>());
        runtime.block_on(task::yield_now());
        let before = threads();
        let dumps = [(); 200].map(|()| {
            let mut dump = runtime.handle().dump().into_future();
            assert!((&mut dump).now_or_never().is_none());
            dump
        });
        let [kept, ..] = { dumps };
        wait_until(|| threads() <= before + 1);
        assert!(!runtime.block_on(kept).groups().is_empty());
        wait_until(|| threads() == before);
    });
}
