//! How the end of a child is heard. Each test runs with pidfds, and again with them refused.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{iter, thread};

use futures::FutureExt;
use futures::future::join_all;
use gmp::io::AsyncReadExt;
use gmp::process::{Child, ChildStdin, Command};
use gmp::runtime::{Builder, Runtime};

use super::{runtime, shell};
use crate::own_process::{in_forked_child, in_own_process};

macro_rules! both_ways {
    ($($test:ident,)*) => {
        mod with_pidfds {$(
            #[test]
            fn $test() {
                super::in_own_process(|| {
                    super::$test();
                    assert_eq!(super::handles_sigchld(), !super::pidfds_work());
                });
            }
        )*}
        mod with_sigchld {$(
            #[test]
            fn $test() {
                super::in_own_process(|| {
                    super::refuse_pidfds();
                    super::$test();
                    assert!(super::handles_sigchld());
                });
            }
        )*}
    };
}

both_ways! {
    children_that_end_together_are_all_heard,
    a_dropped_child_runs_on_and_is_reaped,
    kill_on_drop_leaves_no_zombie,
    orphans_are_reaped_after_their_runtime_by_a_thread_that_ends,
    a_forked_child_reaps_its_own_children_and_orphans,
    a_wait_moves_to_another_runtime,
    a_wait_with_no_runtime_left_fails,
    the_children_of_others_are_left_alone,
}

fn pidfds_work() -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_pidfd_open, std::process::id(), 0) >= 0 }
}

/// Makes `pidfd_open` fail as on an old kernel, for this thread and those that it starts.
fn refuse_pidfds() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_pidfd_open as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: 4,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: `program` points at four steps.
    unsafe {
        assert_eq!(
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize),
            0
        );
        assert_eq!(
            libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &program
            ),
            0
        );
    }
    assert!(!pidfds_work());
}

fn handles_sigchld() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action);
        action.sa_sigaction != libc::SIG_DFL
    }
}

/// A child that ends when the pipe that comes with it is dropped.
fn held() -> (Child, ChildStdin) {
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let stdin = child.stdin.take().unwrap();
    (child, stdin)
}

/// A zombie still has its entry.
fn exists(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

fn reaper_threads() -> usize {
    let names = fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|task| fs::read(task.unwrap().path().join("comm")));
    names
        .flatten()
        .filter(|name| name == b"gmp-reaper\n")
        .count()
}

/// Looks again and again, since neither a reaping nor a thread's end makes an event.
fn until(done: impl Fn() -> bool) {
    while !done() {
        thread::sleep(Duration::from_millis(1));
    }
}

async fn reaped(pid: u32) {
    while exists(pid) {
        gmp::time::sleep(Duration::from_millis(1)).await;
    }
}

fn children_that_end_together_are_all_heard() {
    Runtime::new().unwrap().block_on(async {
        let (mut children, pipes): (Vec<_>, Vec<_>) = iter::repeat_with(held).take(40).unzip();
        for child in &mut children {
            assert!(child.wait().now_or_never().is_none());
        }
        let waits = join_all(
            children
                .into_iter()
                .map(|mut child| gmp::spawn(async move { child.wait().await })),
        );
        drop(pipes);
        assert!(
            waits
                .await
                .into_iter()
                .all(|status| status.unwrap().unwrap().success())
        );
    });
}

fn a_dropped_child_runs_on_and_is_reaped() {
    runtime().block_on(async {
        let mut child = shell("cat; echo alive")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (pid, stdin, mut stdout) = (
            child.id().unwrap(),
            child.stdin.take(),
            child.stdout.take().unwrap(),
        );
        drop(child);
        drop(stdin);
        let mut text = String::new();
        stdout.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "alive\n");
        reaped(pid).await;
        assert_eq!(reaper_threads(), 0);
    });
}

fn kill_on_drop_leaves_no_zombie() {
    runtime().block_on(async {
        let mut child = Command::new("cat")
            .stdin(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let (pid, _open) = (child.id().unwrap(), child.stdin.take());
        assert!(child.wait().now_or_never().is_none());
        drop(child);
        reaped(pid).await;
    });
}

fn orphans_are_reaped_after_their_runtime_by_a_thread_that_ends() {
    // Twice, since the second round needs a new thread.
    for runtime in [runtime(), Runtime::new().unwrap()] {
        let [before, during, after] = runtime.block_on(async { [held(), held(), held()] });
        let pids = [&before, &during, &after].map(|(child, _)| child.id().unwrap());
        drop(before.0);
        let mut waited_for = during.0;
        runtime.spawn(async move { waited_for.wait().await });
        drop(runtime);
        drop(after.0);
        until(|| reaper_threads() == 1);

        drop((before.1, during.1, after.1));
        until(|| !pids.into_iter().any(exists) && reaper_threads() == 0);
    }
}

fn a_wait_moves_to_another_runtime() {
    // The first runtime stays, but nothing drives it.
    let first = runtime();
    let (mut child, pipe) = first.block_on(async { held() });
    first.block_on(async { assert!(child.wait().now_or_never().is_none()) });
    let (status, ()) =
        runtime().block_on(async { gmp::join!(biased; child.wait(), async { drop(pipe) }) });
    assert!(status.unwrap().success());
}

fn a_wait_with_no_runtime_left_fails() {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_io()
        .build()
        .unwrap();
    let (mut child, _open) = runtime.block_on(async { held() });
    let (status, ()) = futures::executor::block_on(async {
        gmp::join!(biased; child.wait(), async { drop(runtime) })
    });
    assert!(status.unwrap_err().to_string().contains("being shutdown"));
}

fn the_children_of_others_are_left_alone() {
    let mut foreign = shell("exit 7").into_std().spawn().unwrap();
    until(|| {
        fs::read_to_string(format!("/proc/{}/stat", foreign.id()))
            .unwrap()
            .contains(") Z ")
    });
    kill_on_drop_leaves_no_zombie();
    assert_eq!(foreign.wait().unwrap().code(), Some(7));
}

/// Takes every descriptor that a low limit leaves.
fn use_up_descriptors() -> Vec<File> {
    let limit = libc::rlimit {
        rlim_cur: 64,
        rlim_max: 64,
    };
    // SAFETY: the call reads one `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_wait_needs_no_free_descriptor() {
    in_own_process(|| {
        runtime().block_on(async {
            let (mut child, pipe) = held();
            let _all = use_up_descriptors();
            let (status, ()) = gmp::join!(biased; child.wait(), async { drop(pipe) });
            assert!(status.unwrap().success() && handles_sigchld());
        });
    });
}

#[test]
fn an_orphan_that_nothing_could_watch_is_reaped_by_a_later_spawn() {
    in_own_process(|| {
        let (child, pipe) = runtime().block_on(async { held() });
        let (pid, all) = (child.id().unwrap(), use_up_descriptors());
        drop(child);
        drop((all, pipe));
        assert_eq!(reaper_threads(), 0);
        runtime().block_on(async {
            while exists(pid) {
                shell("").status().await.unwrap();
            }
        });
    });
}

fn a_forked_child_reaps_its_own_children_and_orphans() {
    // This orphan keeps a reaper's thread going, which the fork does not copy.
    let (orphan, _open) = runtime().block_on(async { held() });
    drop(orphan);
    until(|| reaper_threads() == 1);
    in_forked_child(|| {
        let (orphan, pipe) = runtime().block_on(async {
            let (mut child, pipe) = held();
            assert!(child.wait().now_or_never().is_none());
            drop(pipe);
            assert!(child.wait().await.unwrap().success());
            held()
        });
        let pid = orphan.id().unwrap();
        drop(orphan);
        until(|| reaper_threads() == 1);
        drop(pipe);
        until(|| !exists(pid));
    });
}
