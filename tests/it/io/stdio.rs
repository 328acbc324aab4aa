//! A test that uses a standard stream has its own process, in which a socket stands in for it.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::task::Context;
use std::thread;

use futures::FutureExt;
use gmp::io::{self, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use gmp::runtime::{Builder, Runtime};

use crate::own_process::in_own_process;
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

#[test]
fn a_closed_stream_is_an_error_at_the_next_flush() {
    in_own_process(|| {
        let (redirect, screen) = redirect(io::stderr());
        drop(screen);
        let flushed = gmp::block_on(async {
            let mut stderr = io::stderr();
            stderr.write_all(b"lost").await.unwrap();
            stderr.flush().await
        });
        drop(redirect);
        assert_eq!(flushed.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    });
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
