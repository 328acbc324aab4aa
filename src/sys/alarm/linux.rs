//! An alarm that the kernel keeps, so that the sleeper sleeps through every change to it.
//!
//! A sandbox may refuse its calls from any moment on. So a portable alarm is kept at the same
//! setting, and takes over at the first refusal.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem, ptr};

use super::Alarm;
use super::portable::ParkerAlarm;

pub(super) struct TimerFd {
    timer: OwnedFd,
    /// An eventfd that is readable for good once `is_refused` is set.
    refusal: OwnedFd,
    is_refused: AtomicBool,
    fallback: ParkerAlarm,
}

fn timespec(length: Duration) -> libc::timespec {
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { mem::zeroed() };
    (time.tv_sec, time.tv_nsec) = (length.as_secs() as _, length.subsec_nanos() as _);
    time
}

impl TimerFd {
    pub(super) fn new() -> Option<Self> {
        let flags = libc::TFD_CLOEXEC | libc::TFD_NONBLOCK;
        // SAFETY: neither call takes a pointer, and each returns a new descriptor or -1.
        unsafe {
            let own = |fd| (fd >= 0).then(|| OwnedFd::from_raw_fd(fd));
            Some(Self {
                timer: own(libc::timerfd_create(libc::CLOCK_MONOTONIC, flags))?,
                refusal: own(libc::eventfd(0, libc::EFD_CLOEXEC))?,
                is_refused: AtomicBool::new(false),
                fallback: ParkerAlarm::default(),
            })
        }
    }

    #[cold]
    fn note_refusal(&self) {
        self.is_refused.store(true, Relaxed);
        // SAFETY: the pointer is valid for the 8 bytes of a count.
        unsafe { libc::write(self.refusal.as_raw_fd(), ptr::from_ref(&1_u64).cast(), 8) };
    }
}

impl Alarm for TimerFd {
    fn set(&self, delay: Option<Duration>) {
        self.fallback.set(delay);
        if self.is_refused.load(Relaxed) {
            return;
        }
        // To the kernel, zero means never.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(delay),
        };
        let timer = self.timer.as_raw_fd();
        // SAFETY: `setting` is valid for the call, and the old setting is not asked for.
        if unsafe { libc::timerfd_settime(timer, 0, &setting, ptr::null_mut()) } != 0 {
            self.note_refusal();
        }
    }

    fn wait(&self, limit: Option<Duration>) {
        if self.is_refused.load(Relaxed) {
            return self.fallback.wait(limit);
        }
        let mut queries = [&self.timer, &self.refusal].map(|fd| libc::pollfd {
            fd: fd.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        });
        let (limit, mut rings) = (limit.map(timespec), 0_u64);
        let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: each pointer is null or valid for the call.
        let ready = unsafe { libc::ppoll(queries.as_mut_ptr(), 2, limit, ptr::null()) };
        if ready > 0 {
            // SAFETY: `rings` is valid for its size. The read makes the timer quiet again.
            unsafe { libc::read(queries[0].fd, (&raw mut rings).cast(), size_of_val(&rings)) };
        } else if ready < 0 && io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            self.note_refusal();
        }
    }
}
