//! What `/proc` tells of a process while it runs.

use std::fs::File;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::job::GLANCE;

/// Runs `wait`, and counts the threads of the child `pid` every 10 ms. Without Linux's `/proc` there is no count.
pub fn peak_threads_during<T>(pid: u32, wait: impl FnOnce() -> T) -> (T, Option<u64>) {
    // An open file stays that of our child, even once its id has gone to another process.
    let Ok(stat) = File::open(format!("/proc/{pid}/stat")) else {
        return (wait(), None);
    };
    let (waiting, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let mut peak = count(&stat);
        let watcher = scope.spawn(move || {
            while done.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(count(&stat));
            }
            peak.max(count(&stat))
        });
        let outcome = wait();
        drop(waiting);
        (outcome, watcher.join().expect("counting does not panic"))
    })
}

/// The CPU time of `pid`, and of the children that it has waited for, to a clock tick.
pub fn cpu_so_far(pid: u32) -> Option<Duration> {
    let stat = File::open(format!("/proc/{pid}/stat")).ok()?;
    // SAFETY: `sysconf` touches no memory.
    let ticks_per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    // `utime`, `stime`, `cutime` and `cstime`.
    let ticks = sum_of_fields(&stat, 14..=17)?;
    Duration::from_secs(ticks).checked_div(ticks_per_second.try_into().ok()?)
}

fn count(stat: &File) -> Option<u64> {
    sum_of_fields(stat, 20..=20)
}

/// `numbers` count from 1, as in `man proc_pid_stat`.
fn sum_of_fields(stat: &File, numbers: RangeInclusive<usize>) -> Option<u64> {
    let mut bytes = [0; 1024];
    let length = stat.read_at(&mut bytes, 0).ok()?;
    let text = String::from_utf8_lossy(&bytes[..length]);
    // The second field is the program's name in brackets, which may hold anything.
    let (_, rest) = text.rsplit_once(')')?;
    let field = |number: usize| rest.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
    numbers.map(field).sum()
}
