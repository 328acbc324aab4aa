//! Linux keeps priorities, children and timer slack for each thread, not for the process.

use std::{fs, io, mem};

/// What a closure can change about its thread, and Linux reports in one quick call each.
#[derive(PartialEq)]
pub(crate) struct Settings {
    /// A `sched_attr`: the policy, the nice value and the priority.
    scheduling: [u64; 7],
    /// Room for 1,024 CPUs. On a larger machine the call fails, and this stays zero.
    cpus: [u64; 16],
    /// Room for MIPS's 128 signals.
    blocked_signals: [u64; 2],
    /// A seccomp filter and Landlock both need this, unless the thread is privileged.
    no_new_privileges: libc::c_int,
    /// `None` if a first filter would show above.
    seccomp_mode: Option<libc::c_int>,
    /// They change with the thread's user too. `None` if the thread has none to lose.
    capabilities: Option<Capabilities>,
}

/// The effective, permitted and inheritable sets: their lower halves, and then their upper ones.
type Capabilities = [u32; 6];

fn capabilities() -> Capabilities {
    // `_LINUX_CAPABILITY_VERSION_3`, and the calling thread.
    let (mut header, mut sets) = ([0x2008_0522_u32, 0], [0; 6]);
    // SAFETY: both pointers are valid for what that version reads and writes.
    unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) };
    sets
}

impl Settings {
    /// The calling thread's settings.
    pub(crate) fn current() -> Self {
        let is_privileged = capabilities() != [0; 6];
        let may_filter = is_privileged || prctl_get(libc::PR_GET_NO_NEW_PRIVS) == 1;
        Self::read(may_filter, is_privileged)
    }

    /// Are the calling thread's settings still these?
    pub(crate) fn still_hold(&self) -> bool {
        *self == Self::read(self.seccomp_mode.is_some(), self.capabilities.is_some())
    }

    /// A call that a sandbox refuses leaves its field at zero or -1, which is a change too.
    fn read(may_filter: bool, is_privileged: bool) -> Self {
        let (mut scheduling, mut cpus, mut blocked_signals) = ([0; 7], [0; 16], [0; 2]);
        let signal_bytes = (libc::SIGRTMAX() as usize + 1) / 8;
        // SAFETY: each pointer is valid for the size that is given with it. The calls are bare,
        // since the C libraries lack or refuse some of them.
        unsafe {
            let size = size_of_val(&scheduling);
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut scheduling, size, 0);
            libc::syscall(
                libc::SYS_sched_getaffinity,
                0,
                size_of_val(&cpus),
                &raw mut cpus,
            );
            let (unchanged, old) = (0_usize, &raw mut blocked_signals);
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_BLOCK,
                unchanged,
                old,
                signal_bytes,
            );
        }
        Self {
            scheduling,
            cpus,
            blocked_signals,
            no_new_privileges: prctl_get(libc::PR_GET_NO_NEW_PRIVS),
            seccomp_mode: may_filter.then(|| prctl_get(libc::PR_GET_SECCOMP)),
            capabilities: is_privileged.then(capabilities),
        }
    }
}

fn prctl_get(option: libc::c_int) -> libc::c_int {
    const UNUSED: libc::c_ulong = 0;
    // SAFETY: the options that are passed here take no pointer.
    unsafe { libc::prctl(option, UNUSED, UNUSED, UNUSED, UNUSED) }
}

/// One of the process's threads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OsThread(libc::c_long);

impl OsThread {
    pub(crate) fn current() -> Self {
        // SAFETY: the call takes no arguments and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) })
    }

    /// Do the two threads have the same credentials, sandbox, namespaces, directories and I/O
    /// priority? It takes about 100 µs. False if `/proc` does not tell.
    pub(crate) fn is_confined_like(self, other: OsThread) -> bool {
        self.confinement()
            .is_some_and(|own| Some(own) == other.confinement())
    }

    fn confinement(self) -> Option<Vec<String>> {
        const FIELDS: [&str; 8] = [
            "Uid",
            "Gid",
            "Groups",
            "Umask",
            "Cap",
            "NoNewPrivs",
            "Seccomp",
            "Speculation",
        ];
        const LINKS: [&str; 9] = [
            "cwd",
            "root",
            "ns/cgroup",
            "ns/ipc",
            "ns/mnt",
            "ns/net",
            "ns/pid_for_children",
            "ns/time_for_children",
            "ns/uts",
        ];
        /// The kernel's `IOPRIO_WHO_PROCESS`, which names a thread.
        const ONE_THREAD: libc::c_int = 1;
        let folder = format!("/proc/self/task/{}", self.0);
        let status = fs::read(format!("{folder}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let fields = status
            .lines()
            .filter(|line| FIELDS.iter().any(|field| line.starts_with(field)))
            .map(str::to_owned);
        let links =
            LINKS.map(|link| format!("{:?}", fs::read_link(format!("{folder}/{link}")).ok()));
        // SAFETY: the call takes no pointer.
        let io_priority = unsafe { libc::syscall(libc::SYS_ioprio_get, ONE_THREAD, self.0) };
        Some(
            fields
                .chain(links)
                .chain([io_priority.to_string()])
                .collect(),
        )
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
