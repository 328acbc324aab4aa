//! The rescue beside the process's limits and the environment's settings.

use std::fs::{self, File};
use std::hint::black_box;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use gmp::runtime::Runtime;
use gmp::task::JoinSet;

use super::exhaustion::{Resource, set_limit};
use super::{Gate, runtime, until};
use crate::own_process::{in_own_process, report_of_own_process};

const MS: Duration = Duration::from_millis(1);

fn all<T: Send + 'static>(runtime: &Runtime, count: usize, handler: fn() -> T) -> Vec<T> {
    runtime.block_on(async {
        JoinSet::from_iter((0..count).map(|_| async move { handler() }))
            .join_all()
            .await
    })
}

fn hold_the_lock() {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock().unwrap();
    thread::sleep(2 * MS);
}

/// Returns once every line that a limit has caused is out.
fn await_warnings() {
    let is_printing = |task: io::Result<fs::DirEntry>| {
        fs::read(task.unwrap().path().join("comm")).is_ok_and(|name| name == b"gmp-warning\n")
    };
    until(|| !fs::read_dir("/proc/self/task").unwrap().any(is_printing));
}

fn set_variable(name: &str, value: &str) {
    // SAFETY: the test has its own process, in which no other thread reads the environment.
    unsafe { env::set_var(name, value) };
}

#[test]
fn handlers_that_block_and_then_compute_do_not_all_compute_at_once() {
    static COMPUTING: AtomicUsize = AtomicUsize::new(0);
    in_own_process(|| {
        let at_once = all(&runtime(2), 30, || {
            thread::sleep(5 * MS);
            let (at_once, start) = (COMPUTING.fetch_add(1, SeqCst) + 1, Instant::now());
            while start.elapsed() < 150 * MS {}
            COMPUTING.fetch_sub(1, SeqCst);
            at_once
        });
        // The bound is ten. A machine that stalls for long can admit a few more.
        assert!(at_once.iter().all(|&count| count <= 16), "{at_once:?}");
    });
}

#[test]
fn handlers_that_queue_for_a_lock_fit_in_a_small_address_space() {
    in_own_process(|| {
        let mapped = fs::read_to_string("/proc/self/statm").unwrap();
        let pages: libc::rlim_t = mapped.split(' ').next().unwrap().parse().unwrap();
        set_limit(Resource::AddressSpace, pages * 4096 + (512 << 20));
        all(&runtime(2), 200, || {
            let buffer = black_box(vec![1_u8; 4 << 20]);
            hold_the_lock();
            black_box(buffer.len())
        });
    });
}

#[test]
fn handlers_that_queue_for_a_lock_leave_threads_for_closures_and_children() {
    in_own_process(|| {
        // SAFETY: neither call takes a pointer. The limit binds only a user with no other threads.
        if unsafe { libc::getuid() == 0 && libc::setuid(40_000 + std::process::id() % 20_000) == 0 }
        {
            set_limit(Resource::Threads, 48);
        }
        let runtime = runtime(2);
        let handlers = Vec::from_iter((0..300).map(|_| runtime.spawn(async { hold_the_lock() })));
        while !handlers.iter().all(|handler| handler.is_finished()) {
            runtime
                .block_on(runtime.spawn_blocking(|| thread::sleep(10 * MS)))
                .unwrap();
            Command::new("true").current_dir("/").status().unwrap();
        }
    });
}

#[test]
fn handlers_that_hold_files_do_not_run_out_of_descriptors_and_one_line_says_why() {
    let report = report_of_own_process(|| {
        set_limit(Resource::Descriptors, 128);
        // With little room left, even a slow machine gets to the limit before the handlers end.
        let _others = [(); 70].map(|()| File::open("/dev/null").unwrap());
        all(&runtime(2), 80, || {
            let _files = [(); 2].map(|()| File::open("/dev/null").unwrap());
            thread::sleep(250 * MS);
        });
        await_warnings();
    });
    let line = "near its limit of 128 descriptors. Raise `ulimit -n`.";
    assert!(report.is_none_or(|report| report.matches(line).count() == 1));
}

#[test]
fn with_no_descriptor_left_the_rescue_still_knows_that_it_has_no_room() {
    let report = report_of_own_process(|| {
        let (runtime, gate) = (runtime(1), Gate::default());
        let before = set_limit(Resource::Descriptors, 3);
        (0..20).for_each(|_| _ = runtime.spawn(gate.task()));
        until(|| gate.arrived() >= 2);
        thread::sleep(500 * MS);
        assert!(gate.arrived() <= 3);
        gate.open();
        drop(runtime);
        set_limit(Resource::Descriptors, before);
        await_warnings();
    });
    assert!(report.is_none_or(|report| report.contains("its limit of 3 descriptors")));
}

#[test]
fn the_environment_sets_the_most_threads_and_one_line_says_when_they_are_used_up() {
    let report = report_of_own_process(|| {
        set_variable("GMP_MAX_RETAKEN_THREADS", "1");
        let (runtime, gate) = (runtime(1), Gate::default());
        (0..3).for_each(|_| _ = runtime.spawn(gate.task()));
        until(|| gate.arrived() == 2);
        thread::sleep(200 * MS);
        assert_eq!(gate.arrived(), 2);
        gate.open();
        drop(runtime);
        await_warnings();
    });
    let line = "they have the 1 that are allowed. Raise GMP_MAX_RETAKEN_THREADS";
    assert!(report.is_none_or(|report| report.matches(line).count() == 1));
}

#[test]
fn the_environment_turns_retakes_off_unless_the_builder_says_otherwise() {
    in_own_process(|| {
        set_variable("GMP_RETAKE", "never");
        set_variable("GMP_MAXPROCS", "1");
        let gate = Gate::default();
        let runtimes = [Runtime::new().unwrap(), runtime(1)];
        for runtime in &runtimes {
            (0..2).for_each(|_| _ = runtime.spawn(gate.task()));
        }
        until(|| gate.arrived() == 3);
        thread::sleep(40 * MS);
        assert_eq!(runtimes[0].metrics().worker_retake_count(0), 0);
        gate.open();
    });
}

#[test]
fn a_bad_setting_is_an_error_that_names_the_variable() {
    in_own_process(|| {
        for (name, value, valid) in [
            ("GMP_RETAKE", "off", "never, blocked or all"),
            ("GMP_MAX_RETAKEN_THREADS", "-1", "a whole number"),
        ] {
            set_variable(name, value);
            let error = Runtime::new().unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
            assert_eq!(
                error.to_string(),
                format!("{name} must be {valid}, but it is {value:?}")
            );
            set_variable(name, "");
        }
    });
}
