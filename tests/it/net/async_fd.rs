use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::task::Context;

use gmp::io::unix::AsyncFd;
use gmp::io::{Interest, Ready};

use super::{is_pending, run};
use crate::support::WakeCount;

fn pair() -> io::Result<(AsyncFd<UnixStream>, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    // SAFETY: the stream owns its descriptor.
    Ok((unsafe { AsyncFd::register(ours)? }, theirs))
}

#[test]
fn readiness_holds_until_an_operation_would_block() {
    run(async || {
        let (mut ours, mut theirs) = pair()?;
        theirs.write_all(b"ab")?;
        for _ in 0..2 {
            let mut guard = ours.readable_mut().await?;
            assert_eq!(guard.try_io(|fd| fd.get_mut().read(&mut [0])).unwrap()?, 1);
        }
        let mut guard = ours.readable().await?;
        assert!(guard.try_io(|fd| fd.get_ref().read(&mut [0])).is_err());
        assert_eq!(guard.ready(), Ready::EMPTY);
        assert!(is_pending(ours.readable()));
        assert!(!is_pending(ours.writable()));
        Ok(())
    });
}

#[test]
fn an_old_guard_does_not_clear_a_newer_event() {
    run(async || {
        let (ours, mut theirs) = pair()?;
        theirs.write_all(b"a")?;
        let mut old = ours.readable().await?;
        ours.get_ref().read_exact(&mut [0])?;
        ours.readable().await?.clear_ready();
        theirs.write_all(b"b")?;
        ours.readable().await?.retain_ready();
        old.clear_ready();
        assert!(!is_pending(ours.readable()));
        Ok(())
    });
}

#[test]
fn a_dropped_wait_lets_go_of_its_waker() {
    run(async || {
        let (ours, _theirs) = pair()?;
        let (count, waker) = WakeCount::new();
        {
            let wait = pin!(ours.ready(Interest::READABLE));
            assert!(wait.poll(&mut Context::from_waker(&waker)).is_pending());
            assert_eq!(std::sync::Arc::strong_count(&count), 3);
        }
        assert_eq!(std::sync::Arc::strong_count(&count), 2);
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_regular_file_is_refused_and_given_back() {
    run(async || {
        // SAFETY: the file owns its descriptor.
        let refusal = unsafe { AsyncFd::register(tempfile::tempfile()?) }.unwrap_err();
        let (mut file, cause) = refusal.into_parts();
        assert_eq!(cause.kind(), io::ErrorKind::PermissionDenied);
        file.write_all(b"still open")
    });
}
