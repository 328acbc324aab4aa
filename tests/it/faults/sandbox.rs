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

/// Lists the calls, and gives each group a test that refuses its calls one at a time.
macro_rules! calls {
    ($($test:ident, $observed:expr => $($name:ident)*;)*) => {
        const CALLS: &[libc::c_long] = &[$($(libc::$name,)*)*];
        $(
            #[test]
            fn $test() {
                in_own_process(|| {
                    $(survives(stringify!($name), &[libc::$name], $observed);)*
                });
            }
        )*
    };
}

// Those of `docs/settings.md`, and the two that `thread::sleep` would make.
calls! {
    the_calls_for_timers_can_be_refused, Observed::No =>
        SYS_timerfd_create SYS_timerfd_settime SYS_ppoll SYS_sched_yield SYS_prctl;
    the_calls_for_sleeps_can_be_refused, Observed::Yes => SYS_nanosleep SYS_clock_nanosleep SYS_poll;
    the_calls_for_watching_threads_can_be_refused, Observed::Yes =>
        SYS_gettid SYS_getpid SYS_clock_gettime;
    the_calls_for_a_threads_settings_can_be_refused, Observed::No =>
        SYS_sched_getattr SYS_sched_getaffinity SYS_capget SYS_ioprio_get SYS_readlink SYS_waitid;
    the_calls_for_limits_can_be_refused, Observed::No =>
        SYS_getrusage SYS_prlimit64 SYS_getuid SYS_getdents64;
    the_calls_for_input_and_attaching_can_be_refused, Observed::No =>
        SYS_close_range SYS_preadv2 SYS_uname SYS_pipe2 SYS_memfd_create;
    the_calls_for_traces_can_be_refused, Observed::Yes =>
        SYS_flock SYS_fchmod SYS_ftruncate SYS_geteuid;
    the_calls_for_stacks_can_be_refused, Observed::Yes =>
        SYS_timer_create SYS_timer_settime SYS_timer_delete SYS_readlink;
}

/// Whether the work is traced and dumped. Naming its stacks takes most of a test's time.
#[derive(Clone, Copy, PartialEq)]
enum Observed {
    Yes,
    No,
}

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
    // From a task, and often enough that the closure could earn a place on a worker's thread.
    gmp::spawn(async {
        for _ in 0..100 {
            assert_eq!(spawn_blocking(|| 7).await.unwrap(), 7);
        }
    })
    .await?;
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

/// Polls block on every worker until the rescue has let more begin.
fn rescued_work(runtime: &Runtime, observed: Observed) {
    let trace = tempfile::NamedTempFile::new().unwrap();
    if observed == Observed::Yes {
        let refusal = runtime.handle().start_trace(&trace).err();
        assert!(refusal.is_none_or(|it| it.kind() == io::ErrorKind::PermissionDenied));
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
        if observed == Observed::Yes {
            runtime.handle().dump().await;
        }
        futures::future::try_join_all(blocked).await.unwrap();
    });
    runtime.handle().stop_trace().unwrap();
}

/// Refuses `calls` from the start in one process, and once the runtimes are in use in another.
fn survives(name: &str, calls: &[libc::c_long], observed: Observed) {
    for is_refused_first in [true, false] {
        eprintln!("{name}, refused before the build: {is_refused_first}");
        work_without(calls, is_refused_first, observed);
    }
}

fn work_without(calls: &[libc::c_long], is_refused_first: bool, observed: Observed) {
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
        rescued_work(&runtimes[0], observed);
    });
}

#[test]
fn all_calls_can_be_refused_at_once() {
    in_own_process(|| survives("all", CALLS, Observed::Yes));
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
                rescued_work(&builder(2).on_stall(|_| ()).build().unwrap(), Observed::Yes);
            });
        }
    });
}
