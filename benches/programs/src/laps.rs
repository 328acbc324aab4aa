//! The stopwatch: an iterator that warms up, and then counts the laps that fit in a sample.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The clock is read about this often, so that it adds nothing to a short lap.
const BETWEEN_READINGS: Duration = Duration::from_micros(200);

const WARM_UP_DIVISOR: u32 = 3;

/// Nanoseconds of wall time and of CPU time for each item.
pub static TIMES: OnceLock<(f64, f64)> = OnceLock::new();

/// Nanoseconds, for a row that is judged by its delays.
pub static P99: OnceLock<f64> = OnceLock::new();

/// `for lap in laps { … }` times its body. What comes before and after the loop does not count.
pub struct Laps {
    length: Duration,
    items: u64,
    done: u64,
    stride: u64,
    next_reading: u64,
    last_reading: Instant,
    began: Instant,
    /// The laps and the CPU time at the end of the warm-up.
    warm: Option<(u64, Duration)>,
}

impl Laps {
    pub fn new(length: Duration) -> Laps {
        let now = Instant::now();
        Laps {
            length,
            items: 1,
            done: 0,
            stride: 1,
            next_reading: 0,
            last_reading: now,
            began: now,
            warm: None,
        }
    }

    /// For laps that each handle so many items.
    pub fn of(self, items: u64) -> Laps {
        Laps { items, ..self }
    }

    /// Returns whether the sample goes on.
    #[cold]
    fn read_clock(&mut self) -> bool {
        let now = Instant::now();
        if self.done == 0 {
            self.began = now;
        } else if now - self.last_reading < BETWEEN_READINGS {
            self.stride *= 2;
        }
        (self.last_reading, self.next_reading) = (now, self.done + self.stride);
        let elapsed = now - self.began;
        match self.warm {
            None if elapsed >= self.length / WARM_UP_DIVISOR => {
                self.warm = Some((self.done, cpu_time()));
                self.began = Instant::now();
                true
            }
            Some((laps, cpu)) if elapsed >= self.length => {
                let items = (self.done - laps) * self.items;
                let each = |time: Duration| time.as_nanos() as f64 / items as f64;
                let times = (each(elapsed), each(cpu_time() - cpu));
                TIMES.set(times).expect("a process takes one sample");
                false
            }
            _ => true,
        }
    }
}

impl Iterator for Laps {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.done == self.next_reading && !self.read_clock() {
            return None;
        }
        self.done += 1;
        Some(self.done - 1)
    }
}

/// That of the whole process.
fn cpu_time() -> Duration {
    // Linux adds a running thread's time to the process's only at a tick, or when that thread's
    // own clock is read. The id of that clock is what `pthread_getcpuclockid` makes.
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let ids = threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for id in ids.collect::<Vec<libc::clockid_t>>() {
        read(!id << 3 | 6);
    }
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Zero for the clock of a thread that has ended.
fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes one `timespec` through a pointer to one.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
