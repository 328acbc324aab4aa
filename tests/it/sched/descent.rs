//! What an M's thread inherits, and what depends on its life. Linux keeps these for each thread.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use gmp::runtime::Runtime;

use super::tools::*;
use super::waking::meeting;
use crate::own_process::in_own_process;

fn status_field(task: &str, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("{task}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim().to_owned())
}

/// The calling thread's nice value, CPUs, blocked signals and `no_new_privs`.
fn settings() -> (i32, [Option<String>; 3]) {
    let field = |name| status_field("/proc/thread-self", name);
    // SAFETY: the call takes no pointer.
    let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    (nice, ["Cpus_allowed:", "SigBlk:", "NoNewPrivs:"].map(field))
}

fn block(signal: libc::c_int) {
    // SAFETY: all-zero is the empty set, and the pointers are valid for the calls.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}

fn change_this_thread() {
    block(libc::SIGUSR2);
    // SAFETY: all-zero is the empty set, and the pointer is valid for the call.
    unsafe {
        let mut cpus = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cpus), &cpus), 0);
        assert_eq!(libc::setpriority(libc::PRIO_PROCESS, 0, 19), 0);
    }
}

/// Has a task on every M there is, and on one more, which all have the builder's settings.
fn assert_no_task_finds_a_changed_thread(runtime: &Runtime) {
    let tasks = meeting(runtime.metrics().num_threads()).into_iter();
    let tasks =
        Vec::from_iter(tasks.map(|meet| runtime.spawn(async { (meet.await, settings()).1 })));
    for found in join_all(runtime, tasks) {
        assert_eq!(found, settings());
    }
}

#[test]
fn an_m_inherits_nothing_from_the_thread_that_needed_it() {
    on(procs(1), |runtime| {
        thread::scope(|scope| {
            scope.spawn(|| {
                change_this_thread();
                block_at_once(runtime, 3);
                runtime.handle().set_max_procs(5).unwrap();
            });
        });
        assert_no_task_finds_a_changed_thread(runtime);
    });
}

#[test]
fn a_thread_that_a_closure_has_changed_polls_no_task() {
    on(procs(1), |runtime| {
        run(runtime, async {
            for _ in 0..20 {
                gmp::task::spawn_blocking(change_this_thread).await.unwrap();
            }
        });
        assert_no_task_finds_a_changed_thread(runtime);
    });
}

/// One type of closure from one line. Returns whether `change` ran on this task's thread.
async fn call(change: fn(), only_on_this_thread: bool) -> bool {
    let spawner = thread::current().id();
    let call = move || {
        let is_here = thread::current().id() == spawner;
        if is_here || !only_on_this_thread {
            change();
        }
        is_here
    };
    gmp::task::spawn_blocking(call).await.unwrap()
}

#[test]
fn an_m_that_a_trusted_closure_has_changed_polls_no_task() {
    let changes: [fn(); 4] = [
        change_this_thread,
        || block(libc::SIGUSR1),
        // SAFETY: the call takes no pointer.
        || _ = unsafe { libc::nice(1) },
        // SAFETY: the call takes no pointer.
        || _ = unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) },
    ];
    for change in changes {
        on(procs(1), move |runtime| {
            let normal = settings();
            run(runtime, async move {
                while !call(change, true).await {}
                assert_eq!(settings(), normal);
            });
            assert_no_task_finds_a_changed_thread(runtime);
        });
    }
}

/// An M checks neither of these itself.
#[test]
fn a_closure_that_confines_its_thread_earns_no_place_on_an_m() {
    let changes: [fn(); 2] = [
        || {
            // SAFETY: the path is valid for the call, and no other call takes a pointer.
            _ = unsafe {
                (
                    libc::unshare(libc::CLONE_FS),
                    libc::chdir(c"/proc".as_ptr()),
                )
            }
        },
        // SAFETY: the call takes no pointer. It gives this thread the idle class.
        || _ = unsafe { libc::syscall(libc::SYS_ioprio_set, 1, 0, 3 << 13) },
    ];
    for change in changes {
        on(procs(1), move |runtime| {
            run(runtime, async move {
                for _ in 0..200 {
                    assert!(!call(change, false).await);
                }
            });
        });
    }
}

/// With `SIGTTIN` blocked, a background job's read of its terminal fails where it should stop.
#[test]
fn the_thread_that_reads_stdin_takes_no_signal_but_the_terminals_stop() {
    in_own_process(|| {
        gmp::block_on(gmp::io::AsyncReadExt::read(&mut gmp::io::stdin(), &mut [0])).unwrap();
        let reader = (fs::read_dir("/proc/self/task").unwrap())
            .map(|entry| entry.unwrap().path().display().to_string())
            .find(|task| status_field(task, "Name:").is_some_and(|name| name == "gmp-stdin"));
        let mask = status_field(&reader.unwrap(), "SigBlk:").unwrap();
        let blocks = |signal| u64::from_str_radix(&mask, 16).unwrap() >> (signal - 1) & 1 == 1;
        assert!(blocks(libc::SIGTERM) && !blocks(libc::SIGTTIN));
    });
}

#[test]
fn a_signal_that_the_start_hook_blocks_reaches_no_thread_of_the_runtime() {
    in_own_process(|| {
        let threads = || {
            let entries = fs::read_dir("/proc/self/task").unwrap();
            Vec::from_iter(entries.map(|entry| entry.unwrap().path().display().to_string()))
        };
        let (others, open_at_birth) = (threads(), Log::new());
        let blocks_it = |task: &str| {
            let mask = status_field(task, "SigBlk:").map(|hex| u64::from_str_radix(&hex, 16));
            mask.is_none_or(|mask| mask.unwrap() >> (libc::SIGTERM - 1) & 1 == 1)
        };
        let (mut builder, log) = (procs(1), open_at_birth.clone());
        builder.on_stall(|_| {}).on_thread_start(move || {
            log.push(!blocks_it("/proc/thread-self"));
            block(libc::SIGTERM);
        });
        let runtime = builder.build().unwrap();
        run(&runtime, async {
            futures::executor::block_on(gmp::task::yield_now())
        });
        block_at_once(&runtime, 2);
        let open = threads()
            .into_iter()
            .filter(|task| !others.contains(task) && !blocks_it(task));
        assert_eq!(Vec::from_iter(open), [""; 0]);
        // A signal that is pending by now must not find a later thread open before its hook runs.
        assert_eq!(open_at_birth.get()[..3], [true, false, false]);
    });
}

#[test]
fn an_m_stays_for_as_long_as_it_has_a_child_however_that_was_started() {
    for (mut builder, own_threads) in [(one_thread(), 0), (procs(1), 2)] {
        on(builder.thread_keep_alive(Duration::ZERO), move |runtime| {
            let start = || {
                let mut command = Command::new("cat");
                let die_with_the_thread = || {
                    // SAFETY: the call takes no pointer.
                    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
                    Ok(())
                };
                // SAFETY: the closure makes one system call, which is allowed after a fork.
                unsafe { command.pre_exec(die_with_the_thread) };
                command.stdin(Stdio::piped()).spawn().unwrap()
            };
            let mut child = join(runtime, runtime.spawn_blocking(start));
            block_at_once(runtime, 3);
            linger();
            // This closes its input, which ends it.
            assert!(child.wait().unwrap().success());
            wait_until(|| runtime.metrics().num_threads() == own_threads);
        });
    }
}

#[test]
fn an_m_whose_child_has_been_waited_for_retires() {
    on(one_thread().thread_keep_alive(Duration::ZERO), |runtime| {
        let start = || gmp::process::Command::new("true").spawn().unwrap();
        let mut child = join(runtime, runtime.spawn_blocking(start));
        assert!(runtime.block_on(child.wait()).unwrap().success());
        wait_until(|| runtime.metrics().num_threads() == 0);
    });
}
