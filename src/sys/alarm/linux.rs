//! An alarm that the kernel keeps, so that the sleeper sleeps through every change to it.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{mem, ptr};

use super::Alarm;

pub(super) struct TimerFd(OwnedFd);

fn timespec(length: Duration) -> libc::timespec {
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { mem::zeroed() };
    (time.tv_sec, time.tv_nsec) = (length.as_secs() as _, length.subsec_nanos() as _);
    time
}

impl TimerFd {
    pub(super) fn new() -> Option<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: the call takes no pointer, and returns a new descriptor or -1.
        unsafe {
            let fd = libc::timerfd_create(libc::CLOCK_MONOTONIC, flags);
            (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd)))
        }
    }
}

impl Alarm for TimerFd {
    fn set(&self, delay: Option<Duration>) {
        // To the kernel, zero means never.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(delay),
        };
        // SAFETY: `setting` is valid for the call, and the old setting is not asked for.
        unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &setting, ptr::null_mut()) };
    }

    fn wait(&self, limit: Option<Duration>) {
        let fd = self.0.as_raw_fd();
        let mut query = libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        };
        let (limit, mut rings) = (limit.map(timespec), 0_u64);
        let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: each pointer is null or valid for its call. The read makes the timer quiet again.
        unsafe {
            if libc::ppoll(&mut query, 1, limit, ptr::null()) > 0 {
                libc::read(fd, (&raw mut rings).cast(), size_of_val(&rings));
            }
        }
    }
}
