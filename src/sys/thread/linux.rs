//! Linux keeps priorities, children and timer slack for each thread, not for the process.

use std::{io, mem};

/// The calling thread's nice value, scheduling policy and CPUs.
#[derive(PartialEq)]
pub(crate) struct Placement {
    nice: libc::c_long,
    policy: libc::c_long,
    /// Room for 1,024 CPUs. On a larger machine the call fails, and this stays zero.
    cpus: [u64; 16],
}

impl Placement {
    pub(super) fn current() -> Self {
        let mut cpus = [0; 16];
        // SAFETY: only the first call takes a pointer, which is valid for the size that it is
        // given. They are bare, since musl refuses one and the C wrappers differ in their types.
        unsafe {
            libc::syscall(
                libc::SYS_sched_getaffinity,
                0,
                size_of_val(&cpus),
                &raw mut cpus,
            );
            Self {
                nice: libc::syscall(libc::SYS_getpriority, libc::PRIO_PROCESS, 0),
                policy: libc::syscall(libc::SYS_sched_getscheduler, 0),
                cpus,
            }
        }
    }
}

/// May the calling thread have started a process that nobody has waited for yet? That would get
/// its parent-death signal if the thread ended.
pub(crate) fn has_children() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WNOTHREAD;
    // SAFETY: a `siginfo_t` is plain integers, and the pointer is valid for the call. With
    // `WNOWAIT` no child's status is taken from its owner.
    let status = unsafe { libc::waitid(libc::P_ALL, 0, &mut mem::zeroed(), options) };
    status == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ECHILD)
}

/// How often the calling thread has given up its core of its own accord.
pub(crate) fn count_sleeps() -> Option<u64> {
    /// The kernel's value. The `libc` crate has no such constant for Android.
    const RUSAGE_THREAD: libc::c_int = 1;
    // SAFETY: an `rusage` is plain integers, and the call writes one.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        (libc::getrusage(RUSAGE_THREAD, &mut usage) == 0).then_some(usage.ru_nvcsw as u64)
    }
}

/// Runs `sleep` without the 50 µs by which Linux otherwise lets a thread's timeouts run over.
pub(crate) fn with_exact_timeouts(sleep: impl FnOnce()) {
    // SAFETY: neither option takes a pointer.
    let slack = |option, nanos: libc::c_ulong| unsafe { libc::prctl(option, nanos, 0, 0, 0) };
    let before = slack(libc::PR_GET_TIMERSLACK, 0);
    slack(libc::PR_SET_TIMERSLACK, 1);
    sleep();
    // Threads and processes that are started from this one would inherit the change.
    slack(libc::PR_SET_TIMERSLACK, before.max(0) as libc::c_ulong);
}
