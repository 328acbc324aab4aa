//! Waits for standard input without taking any.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::thread::spawn_quiet;

/// Tells of each descriptor whether a read would return, be it with an error. If the OS refuses to
/// say, all count as ready: the wait then happens in the read.
fn poll<const N: usize>(fds: [RawFd; N], millis: libc::c_int) -> [bool; N] {
    let mut asked = fds.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: the array has `N` entries.
    while unsafe { libc::poll(asked.as_mut_ptr(), N as libc::nfds_t, millis) } < 0 {
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return [true; N];
        }
    }
    asked.map(|answer| answer.revents != 0)
}

/// Does the OS have input, or get some `within` this time?
pub(crate) fn is_readable(within: Duration) -> bool {
    poll([libc::STDIN_FILENO], within.as_millis() as libc::c_int)[0]
}

/// Does std's buffer hold input? `None` before Linux 5.9, or if the OS refuses a thread.
///
/// std shows its buffer only through `fill_buf`, which reads the descriptor if the buffer is empty.
/// So that is called on a thread that has no descriptors, where such a read fails at once.
pub(crate) fn is_buffered() -> Option<bool> {
    let answered = Arc::new(OnceLock::new());
    let answer = answered.clone();
    let look = move || {
        let (first, last, flags) = (0, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE);
        // SAFETY: the flag gives this thread a table of its own first, so no other thread loses a
        // descriptor. This one uses none but standard input, and runs no signal handler.
        if unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) } == 0 {
            let found = (io::stdin().lock().fill_buf()).is_ok_and(|bytes| !bytes.is_empty());
            let _ = answer.set(found);
        }
    };
    spawn_quiet("gmp-stdin-peek", look).ok()?.join().ok()?;
    answered.get().copied()
}

/// Interrupts a wait for input.
pub(crate) struct Bell(File);

impl Bell {
    pub(crate) fn new() -> Option<Bell> {
        // SAFETY: the call touches no memory.
        let fd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        // SAFETY: the descriptor is new, so nobody else owns it.
        (fd >= 0).then(|| Bell(unsafe { File::from_raw_fd(fd) }))
    }

    pub(crate) fn ring(&self) {
        // It fails only if the counter is full, and then the bell is ringing.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    /// True if the OS has input, and false if the bell has rung since the last wait.
    pub(crate) fn wait_for_input(&self) -> bool {
        let [has_input, has_rung] = poll([libc::STDIN_FILENO, self.0.as_raw_fd()], -1);
        if has_rung {
            let _ = (&self.0).read(&mut [0; 8]);
        }
        has_input
    }
}
