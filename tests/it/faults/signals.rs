//! Signals that cut system calls short, and a process that is stopped. Each test has its own.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, mem, process, ptr, thread};

use gmp::io::AsyncReadExt;

use super::{Gate, each_builder, echo_client, serve_once, until};
use crate::own_process::in_own_process;

static HANDLED: AtomicUsize = AtomicUsize::new(0);
static CALM: AtomicBool = AtomicBool::new(false);

/// Keeps interrupting each thread of this process, with a handler that restarts no call.
fn storm() {
    extern "C" fn count(_: libc::c_int) {
        HANDLED.fetch_add(1, SeqCst);
    }
    // SAFETY: zeroes are an action with no flags, and the handler only touches an atomic.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = count as extern "C" fn(libc::c_int) as usize;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut()), 0);
    }
    while !CALM.load(SeqCst) {
        for entry in fs::read_dir("/proc/self/task").unwrap().flatten() {
            let thread: libc::pid_t = entry.file_name().to_str().unwrap().parse().unwrap();
            // SAFETY: the call touches no memory, and reaches no other process.
            unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread, libc::SIGUSR1) };
        }
        thread::sleep(Duration::from_micros(200));
    }
}

#[test]
fn interrupted_system_calls_fail_nothing_and_end_no_sleep_early() {
    in_own_process(|| {
        let storm = thread::spawn(storm);
        until(|| HANDLED.load(SeqCst) > 0);
        for mut builder in each_builder() {
            builder.build().unwrap().block_on(async {
                let (device, mut peer) = UnixStream::pair().unwrap();
                let mut device = gmp::fs::File::from(OwnedFd::from(device));
                let reading = gmp::spawn(async move { device.read(&mut [0; 2]).await });

                let mut client = echo_client().await.unwrap();
                let enough = HANDLED.load(SeqCst) + 500;
                while HANDLED.load(SeqCst) < enough {
                    serve_once(&mut client).await;
                }
                let child = gmp::process::Command::new("echo").arg("hi").output();
                assert_eq!(child.await.unwrap().stdout, b"hi\n");
                peer.write_all(b"!").unwrap();
                assert_eq!(reading.await.unwrap().unwrap(), 1);
            });
        }
        CALM.store(true, SeqCst);
        storm.join().unwrap();
    });
}

#[test]
fn a_process_that_is_stopped_and_continued_picks_up_its_timers_sockets_and_closures() {
    in_own_process(|| {
        for mut builder in each_builder() {
            builder.build().unwrap().block_on(async {
                let gate = Gate::default();
                let closure = gmp::task::spawn_blocking(gate.closure());
                let mut client = echo_client().await.unwrap();
                // Some fall due while the process is stopped.
                let sleepers = Vec::from_iter((0..20).map(|step| {
                    let due = Instant::now() + step * Duration::from_millis(10);
                    gmp::spawn(async move {
                        gmp::time::sleep_until(due.into()).await;
                        assert!(Instant::now() >= due);
                    })
                }));
                let script =
                    "for _ in 1 2 3; do kill -STOP $PPID; sleep 0.04; kill -CONT $PPID; done";
                let mut shell = gmp::process::Command::new("sh");
                let stopping = gmp::spawn(shell.args(["-ec", script]).status());
                while !stopping.is_finished() {
                    serve_once(&mut client).await;
                }
                assert!(stopping.await.unwrap().unwrap().success());
                serve_once(&mut client).await;
                gate.open();
                closure.await.unwrap();
                futures::future::try_join_all(sleepers).await.unwrap();
            });
        }
    });
}
