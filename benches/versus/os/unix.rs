//! What the OS has counted for this process.

use std::mem;
use std::time::Duration;

pub struct Usage {
    pub cpu: Duration,
    pub peak_resident_bytes: u64,
    /// How often any thread has gone to sleep.
    pub sleeps: u64,
}

pub fn usage() -> Option<Usage> {
    // SAFETY: `rusage` holds only integers, for which zero is a value.
    let mut raw: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: the call writes one `rusage` through a pointer to one.
    if unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut raw) } != 0 {
        return None;
    }
    let rss_unit: u64 = if cfg!(target_vendor = "apple") {
        1
    } else {
        1024
    };
    Some(Usage {
        cpu: read_clock(libc::CLOCK_PROCESS_CPUTIME_ID),
        peak_resident_bytes: raw.ru_maxrss as u64 * rss_unit,
        sleeps: raw.ru_nvcsw as u64,
    })
}

/// A clock that runs only while this thread has a core.
pub fn thread_clock() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    // SAFETY: `timespec` holds only integers, for which zero is a value.
    let mut time: libc::timespec = unsafe { mem::zeroed() };
    // SAFETY: the call writes one `timespec` through a pointer to one.
    let status: i32 = unsafe { libc::clock_gettime(clock, &mut time) };
    assert_eq!(status, 0, "this OS has no CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
