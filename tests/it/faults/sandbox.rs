//! A sandbox that was made for tokio refuses the system calls that only gmp makes.

use std::io::Write;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{io, mem};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::runtime::{Builder, Runtime};
use gmp::task::{block_in_place, spawn_blocking, yield_now};

use super::{builder, still_serves};
use crate::own_process::{in_forked_child, in_own_process};

macro_rules! calls {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

/// Those of `docs/reliability.md`, and the two that `thread::sleep` would make.
const CALLS: &[(&str, libc::c_long)] = calls! {
    SYS_timerfd_create SYS_timerfd_settime SYS_ppoll SYS_poll
    SYS_gettid SYS_getpid SYS_clock_gettime SYS_getrusage SYS_sched_yield SYS_prctl
    SYS_getpriority SYS_sched_getscheduler SYS_waitid
    SYS_prlimit64 SYS_getuid SYS_getdents64
    SYS_close_range SYS_preadv2 SYS_uname
    SYS_pipe2 SYS_memfd_create SYS_geteuid
    SYS_flock SYS_fchmod SYS_ftruncate SYS_readlink SYS_timer_create SYS_timer_settime SYS_timer_delete
    SYS_nanosleep SYS_clock_nanosleep
};

/// Has every thread of the process get `EPERM` from `calls`.
fn refuse(calls: &[libc::c_long]) {
    let step = |code: u32, k, jt, jf| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_ABS, offset as u32, 0, 0);
    let refusal = step(
        libc::BPF_RET,
        libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        0,
        0,
    );
    let mut steps = Vec::new();
    for &call in calls {
        steps.push(load(mem::offset_of!(libc::seccomp_data, nr)));
        if call == libc::SYS_clock_gettime {
            // Only the clocks of threads, whose ids are negative. On some machines the others take
            // this call too, and then tokio makes it.
            steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, 3));
            steps.push(load(mem::offset_of!(libc::seccomp_data, args)));
            steps.push(step(libc::BPF_JMP | libc::BPF_JSET, 1 << 31, 0, 1));
        } else {
            steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, 1));
        }
        steps.push(refusal);
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0));
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let (mode, all_threads) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_TSYNC,
    );
    // SAFETY: the program is valid for the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::syscall(libc::SYS_seccomp, mode, all_threads, &program),
            0
        );
    }
}

/// What any runtime can do.
async fn plain_work() -> io::Result<()> {
    still_serves().await;
    for _ in 0..20 {
        assert_eq!(spawn_blocking(|| 7).await?, 7);
    }
    gmp::spawn(async { futures::executor::block_on(yield_now()) }).await?;
    gmp::spawn(async { FuturesUnordered::from_iter([yield_now()]).next().await }).await?;

    let path = tempfile::NamedTempFile::new()?.into_temp_path();
    gmp::fs::File::create(&path)
        .await?
        .write_all(b"kept")
        .await?;
    let mut text = String::new();
    gmp::fs::File::open(&path)
        .await?
        .read_to_string(&mut text)
        .await?;
    assert_eq!(text, "kept");

    assert!(gmp::process::Command::new("true").status().await?.success());
    let (mut input, more) = (gmp::io::stdin(), Duration::from_millis(15));
    assert_eq!(input.read_u8().await?, b'x');
    gmp::time::timeout(more, input.read_u8()).await.unwrap_err();
    Ok(())
}

/// Polls block on every worker until the rescue has let more begin, and all of it is observed.
fn rescued_work(runtime: &Runtime) {
    let folder = tempfile::tempdir().unwrap().keep();
    let trace = folder.join("trace.json");
    if let Err(error) = runtime.handle().start_trace(&trace) {
        assert_eq!(error.kind(), io::ErrorKind::PermissionDenied, "{error}");
    }
    let barrier = Arc::new(Barrier::new(3));
    let blocked = [(); 3].map(|()| {
        let barrier = barrier.clone();
        runtime.spawn(async move {
            block_in_place(|| ());
            barrier.wait()
        })
    });
    runtime.block_on(async {
        runtime.handle().dump().await;
        futures::future::try_join_all(blocked).await.unwrap();
    });
    runtime.handle().stop_trace().unwrap();
    // Listing a folder may be refused.
    drop(std::fs::remove_file(trace));
    std::fs::remove_dir(folder).unwrap();
}

fn survives(name: &str, calls: &[libc::c_long], is_refused_first: bool) {
    eprintln!("{name}, refused before the build: {is_refused_first}");
    in_forked_child(|| {
        let (mut keyboard, input) = std::os::unix::net::UnixStream::pair().unwrap();
        // SAFETY: the descriptor is open, and this process has no other user of standard input.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&input), 0) };
        if is_refused_first {
            refuse(calls);
        }
        let runtimes = [
            builder(2).on_stall(|_| ()).build().unwrap(),
            Builder::new_current_thread().enable_all().build().unwrap(),
        ];
        if !is_refused_first {
            runtimes.iter().for_each(|it| it.block_on(still_serves()));
            refuse(calls);
        }
        for runtime in &runtimes {
            keyboard.write_all(b"x").unwrap();
            runtime.block_on(plain_work()).unwrap();
        }
        rescued_work(&runtimes[0]);
    });
}

#[test]
fn each_call_can_be_refused_from_the_start() {
    in_own_process(|| (CALLS.iter()).for_each(|&(name, call)| survives(name, &[call], true)));
}

#[test]
fn each_call_can_be_refused_once_the_runtime_is_in_use() {
    in_own_process(|| (CALLS.iter()).for_each(|&(name, call)| survives(name, &[call], false)));
}

#[test]
fn all_calls_can_be_refused_at_once() {
    in_own_process(|| {
        let all = Vec::from_iter(CALLS.iter().map(|it| it.1));
        survives("all", &all, true);
        survives("all", &all, false);
    });
}

/// A program with a listener or a child makes these on tokio too.
#[test]
fn a_program_with_no_sockets_needs_no_calls_for_them() {
    in_own_process(|| {
        for call in [
            libc::SYS_socket,
            libc::SYS_bind,
            libc::SYS_listen,
            libc::SYS_pread64,
        ] {
            in_forked_child(|| {
                refuse(&[call]);
                rescued_work(&builder(2).on_stall(|_| ()).build().unwrap());
            });
        }
    });
}
