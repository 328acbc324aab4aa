//! What the load twin asks of Linux.

use std::time::{Duration, Instant};
use std::{fs, io, mem};

/// The services are made for this many cores.
const CORES: usize = 2;

/// The cores that this process and its children are kept to.
pub struct Cores(Vec<usize>);

impl Cores {
    /// Also lifts the limit on descriptors, since each message may be a connection.
    pub fn claim() -> io::Result<Self> {
        let size = size_of::<libc::cpu_set_t>();
        // SAFETY: all-zero is a valid value of each type, and each pointer is valid for its call.
        unsafe {
            let mut limit: libc::rlimit = mem::zeroed();
            check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit))?;
            limit.rlim_cur = limit.rlim_max;
            check(libc::setrlimit(libc::RLIMIT_NOFILE, &limit))?;

            let mut set: libc::cpu_set_t = mem::zeroed();
            check(libc::sched_getaffinity(0, size, &mut set))?;
            let allowed = (0..8 * size).filter(|core| libc::CPU_ISSET(*core, &set));
            let cores: Vec<_> = allowed.take(CORES).collect();
            libc::CPU_ZERO(&mut set);
            for core in &cores {
                libc::CPU_SET(*core, &mut set);
            }
            check(libc::sched_setaffinity(0, size, &set))?;
            Ok(Self(cores))
        }
    }

    /// Runs `work`, which waits for a child. Returns the share of the cores that others took.
    pub fn share_of_others<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let (start, idle, children) = (Instant::now(), self.idle_time(), children_time());
        let output = work();
        let whole = start.elapsed().as_secs_f64() * self.0.len() as f64;
        let accounted = (self.idle_time() - idle) + (children_time() - children);
        (output, (1.0 - accounted / whole).max(0.0))
    }

    /// In seconds, since the machine started. Interrupts count too, since they carry the service's
    /// own packets.
    fn idle_time(&self) -> f64 {
        let stat = fs::read_to_string("/proc/stat").expect("/proc is mounted");
        let ticks = self.0.iter().flat_map(|core| {
            let name = format!("cpu{core} ");
            let line = stat.lines().find(|line| line.starts_with(&name));
            // The columns are user, nice, system, idle, waiting for I/O, and two for interrupts.
            line.unwrap_or_default().split(' ').skip(4).take(4)
        });
        // SAFETY: the call touches no memory.
        let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64;
        ticks.flat_map(str::parse::<f64>).sum::<f64>() / per_second
    }
}

fn check(status: libc::c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: all-zero is a valid `rusage`, and the pointer is valid for the call.
    unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

/// The CPU seconds of the children that have been waited for.
fn children_time() -> f64 {
    let usage = usage(libc::RUSAGE_CHILDREN);
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

pub fn peak_memory_kib() -> u64 {
    usage(libc::RUSAGE_SELF).ru_maxrss as u64
}

/// Uses this much CPU time, however often the thread loses its core.
pub fn burn(time: Duration) {
    let used = || {
        // SAFETY: all-zero is a valid `timespec`, and the pointer is valid for the call.
        let now = unsafe {
            let mut now: libc::timespec = mem::zeroed();
            libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now);
            now
        };
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    };
    let goal = used() + time;
    // The CPU clock costs a system call, so the spinning goes by the other one.
    while let Some(left) = goal.checked_sub(used()) {
        let start = Instant::now();
        while start.elapsed() < left {}
    }
}

/// Has the kernel end this process after `time`.
pub fn die_after(time: Duration) {
    // SAFETY: the call touches no memory.
    unsafe { libc::alarm(time.as_secs() as u32) };
}

/// Ends the process without waiting for any thread or destructor.
pub fn exit() -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}
