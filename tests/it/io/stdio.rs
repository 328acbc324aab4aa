//! A test that uses a standard stream has its own process, in which a socket stands in for it.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::task::Context;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use gmp::io::{self, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use gmp::runtime::{Builder, Runtime};

use crate::own_process::{in_forked_child, in_own_process};
use crate::sched::tools::wait_until;
use crate::support::{WakeCount, wakers_kept};

/// Puts the stream back when it is dropped, since the test harness reports through it.
struct Redirect(RawFd, OwnedFd);

fn replace(fd: RawFd, with: &impl AsRawFd) {
    // SAFETY: `fd` stays open, and the standard streams have no owner.
    assert_eq!(unsafe { libc::dup2(with.as_raw_fd(), fd) }, fd);
}

/// Also returns the other end.
fn redirect(stream: impl AsFd) -> (Redirect, UnixStream) {
    std::io::stdout().flush().unwrap();
    let fd = stream.as_fd();
    let redirect = Redirect(fd.as_raw_fd(), fd.try_clone_to_owned().unwrap());
    let (ours, theirs) = UnixStream::pair().unwrap();
    replace(redirect.0, &theirs);
    (redirect, ours)
}

impl Drop for Redirect {
    fn drop(&mut self) {
        replace(self.0, &self.1);
    }
}

#[test]
fn a_pending_read_holds_up_no_shutdown_and_loses_no_input() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let runtime = Builder::new_multi_thread()
            .max_blocking_threads(1)
            .build()
            .unwrap();
        runtime.block_on(async {
            assert!(io::stdin().read(&mut [0; 64]).now_or_never().is_none());
            gmp::task::spawn_blocking(|| ()).await.unwrap();
        });
        drop(runtime);
        // SAFETY: the call touches no memory.
        let flags = unsafe { libc::fcntl(0, libc::F_GETFL) };
        assert_eq!(flags & libc::O_NONBLOCK, 0);

        keyboard.write_all(b"typed late").unwrap();
        drop(keyboard);
        Runtime::new().unwrap().block_on(async {
            let mut rest = String::new();
            assert_eq!(io::stdin().read_u8().await.unwrap(), b't');
            io::stdin().read_to_string(&mut rest).await.unwrap();
            assert_eq!(rest, "yped late");
        });
    });
}

#[test]
fn input_arrives_in_order_through_a_storm_of_cancelled_reads() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let typed: Vec<u8> = (0..50_000).map(|n| (n % 251) as u8).collect();
        let copy = typed.clone();
        thread::spawn(move || keyboard.write_all(&copy));
        let (mut rng, mut got) = (fastrand::Rng::with_seed(1), Vec::new());
        gmp::block_on(async {
            loop {
                let mut chunk = vec![0; rng.usize(1..999)];
                let read = match rng.bool() {
                    true => io::stdin().read(&mut chunk).now_or_never(),
                    false => Some(io::stdin().read(&mut chunk).await),
                };
                match read.transpose().unwrap() {
                    Some(0) => break,
                    Some(read) => got.extend_from_slice(&chunk[..read]),
                    None => {}
                }
            }
        });
        assert_eq!(got, typed);
    });
}

#[test]
fn reads_that_are_given_up_while_nothing_is_typed_leave_no_wakers_behind() {
    in_own_process(|| {
        let (_redirect, _keyboard) = redirect(io::stdin());
        let with_new_handles = wakers_kept(|cx| {
            assert!(Box::pin(io::stdin().read_u8()).poll_unpin(cx).is_pending());
        });
        assert_eq!(with_new_handles, 0);
        let mut stdin = io::stdin();
        let with_one_handle =
            wakers_kept(|cx| assert!(Box::pin(stdin.read_u8()).poll_unpin(cx).is_pending()));
        assert_eq!(with_one_handle, 1);
    });
}

#[test]
fn input_wakes_the_reader_of_every_handle() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let reads = (0..5).map(|_| {
            let mut read = Box::pin(async { io::stdin().read_u8().await.unwrap() });
            let (count, waker) = WakeCount::new();
            assert!(
                read.poll_unpin(&mut Context::from_waker(&waker))
                    .is_pending()
            );
            (count, read)
        });
        let mut reads = Vec::from_iter(reads);
        drop(reads.remove(0));
        keyboard.write_all(b"!").unwrap();
        wait_until(|| reads.iter().all(|(count, _)| count.get() > 0));
    });
}

/// Starts a read of `stdin` that has to wait, and gives it up. Returns the count of its wakes.
fn give_up_a_read(stdin: &mut io::Stdin) -> std::sync::Arc<WakeCount> {
    let (count, waker) = WakeCount::new();
    let polled = Box::pin(stdin.read(&mut [0; 64])).poll_unpin(&mut Context::from_waker(&waker));
    assert!(polled.is_pending());
    count
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_that_was_given_up_leaves_later_input_to_a_child() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let mut stdin = io::stdin();
        for _ in 0..3 {
            let wakes = give_up_a_read(&mut stdin);
            keyboard.write_all(b"theirs\n").unwrap();
            wait_until(|| wakes.get() > 0);
            keyboard.write_all(b"next\n").unwrap();
            let mut child = std::process::Command::new("sh");
            child.args(["-c", "read line; echo $line"]);
            let output = child.stdin(std::process::Stdio::inherit()).output();
            assert_eq!(output.unwrap().stdout, b"theirs\n");

            let mut ours = [0; 64];
            let read = gmp::block_on(stdin.read(&mut ours)).unwrap();
            assert_eq!(&ours[..read], b"next\n");
        }
    });
}

#[test]
fn reads_through_std_and_through_gmp_take_turns_at_what_std_has_buffered() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        keyboard.write_all(b"abcde").unwrap();
        let through_std = || std::io::stdin().lock().bytes().next().unwrap().unwrap();
        let through_gmp = || gmp::block_on(io::stdin().read_u8()).unwrap();
        let read = [
            through_std,
            through_gmp,
            through_gmp,
            through_std,
            through_gmp,
        ];
        assert_eq!(&read.map(|read| read()), b"abcde");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_finds_what_std_has_buffered_since_an_earlier_one_began_to_wait() {
    /// Is gmp's thread in its wait with no timeout, which is the only one on two descriptors?
    fn is_waiting() -> bool {
        std::fs::read_dir("/proc/self/task").unwrap().any(|task| {
            let path = task.unwrap().path();
            let read = |name| std::fs::read_to_string(path.join(name)).unwrap_or_default();
            read("comm") == "gmp-stdin\n" && read("syscall").split(' ').nth(2) == Some("0x2")
        })
    }
    in_own_process(|| {
        let (_redirect, _silent) = redirect(io::stdin());
        give_up_a_read(&mut io::stdin());
        wait_until(is_waiting);
        // Through another socket, so that the waiting thread cannot notice this input.
        let (_second, mut keyboard) = redirect(io::stdin());
        keyboard.write_all(b"ab").unwrap();
        std::io::stdin().read_exact(&mut [0]).unwrap();
        assert_eq!(gmp::block_on(io::stdin().read_u8()).unwrap(), b'b');
    });
}

#[test]
fn a_paused_clock_stands_still_while_a_read_waits_and_no_longer() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let (parked, has_parked) = std::sync::mpsc::channel();
        let mut builder = Builder::new_current_thread();
        builder.enable_time().start_paused(true);
        let runtime = builder.on_thread_park(move || _ = parked.send(())).build();
        thread::spawn(move || {
            has_parked.recv().unwrap();
            keyboard.write_all(b"!").unwrap();
            has_parked.iter().count()
        });
        runtime.unwrap().block_on(async {
            let (began, hour) = (gmp::time::Instant::now(), Duration::from_secs(3600));
            let read = gmp::time::timeout(hour, io::stdin().read_u8()).await;
            assert_eq!(
                (read.unwrap().unwrap(), began.elapsed()),
                (b'!', Duration::ZERO)
            );
            give_up_a_read(&mut io::stdin());
            gmp::time::sleep(hour).await;
        });
    });
}

#[test]
fn a_forked_child_reads_its_input_without_the_thread_of_its_parent() {
    in_own_process(|| {
        let (_redirect, mut keyboard) = redirect(io::stdin());
        let read = || {
            let runtime = Builder::new_current_thread().build().unwrap();
            runtime.block_on(io::stdin().read_u8()).unwrap()
        };
        keyboard.write_all(b"p").unwrap();
        assert_eq!(read(), b'p');
        keyboard.write_all(b"c").unwrap();
        in_forked_child(|| assert_eq!(read(), b'c'));
    });
}

fn a_flush_delivers_every_write_in_order(mut stream: impl AsyncWrite + AsFd + Unpin) {
    let (redirect, mut screen) = redirect(&stream);
    let expected: String = (0..99).map(|n| format!("{n} ")).collect();
    Runtime::new().unwrap().block_on(async {
        for word in expected.split_inclusive(' ') {
            stream.write_all(word.as_bytes()).await.unwrap();
        }
        stream.flush().await.unwrap();
        drop(redirect);
    });
    let mut shown = String::new();
    screen.read_to_string(&mut shown).unwrap();
    assert_eq!(shown, expected);
}

#[test]
fn stdout_shows_an_unfinished_line_once_it_is_flushed() {
    in_own_process(|| a_flush_delivers_every_write_in_order(io::stdout()));
}

#[test]
fn stderr_shows_every_write_in_order() {
    in_own_process(|| a_flush_delivers_every_write_in_order(io::stderr()));
}

fn no_flush_succeeds_until_a_write_does(mut stream: impl AsyncWrite + AsFd + Unpin) {
    let (redirect, screen) = redirect(&stream);
    drop(screen);
    let (flushes, after_a_write) = gmp::block_on(async {
        stream.write_all(b"lost\n").await.unwrap();
        let flushes = [
            stream.flush().await,
            stream.flush().await,
            stream.shutdown().await,
        ];
        drop(redirect);
        (
            flushes,
            stream.write_all(b"\n").await.and(stream.flush().await),
        )
    });
    for flushed in flushes {
        assert_eq!(flushed.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
    after_a_write.unwrap();
}

#[test]
fn a_line_that_stdout_has_lost_fails_every_flush() {
    in_own_process(|| no_flush_succeeds_until_a_write_does(io::stdout()));
}

#[test]
fn a_line_that_stderr_has_lost_fails_every_flush() {
    in_own_process(|| no_flush_succeeds_until_a_write_does(io::stderr()));
}

#[test]
fn a_flush_that_has_failed_can_be_tried_again() {
    in_own_process(|| {
        let runtime = Runtime::new().unwrap();
        let (redirect, screen) = redirect(io::stdout());
        drop(screen);
        let mut stdout = io::stdout();
        let written = runtime.block_on(stdout.write_all(b"kept"));
        let refused = runtime.block_on(stdout.flush());
        let (ours, mut screen) = UnixStream::pair().unwrap();
        replace(redirect.0, &ours);
        let flushed = runtime.block_on(stdout.flush());
        drop((redirect, ours));
        let mut shown = String::new();
        screen.read_to_string(&mut shown).unwrap();
        assert!(written.is_ok() && refused.is_err() && flushed.is_ok());
        assert_eq!(shown, "kept");
    });
}

#[test]
fn a_write_after_shutdown_says_that_the_runtime_is_gone() {
    let handle = Runtime::new().unwrap().handle().clone();
    for written in [
        handle.block_on(io::stdout().write(b"lost")),
        handle.block_on(io::stderr().write(b"lost")),
    ] {
        assert!(gmp::runtime::is_rt_shutdown_err(&written.unwrap_err()));
    }
}
