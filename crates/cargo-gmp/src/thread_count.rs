//! The most threads that a process has at once, as far as a look every 10 ms shows.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use crate::job::GLANCE;

/// Runs `wait`, and watches the child `pid` meanwhile. Without Linux's `/proc` there is no count.
pub fn peak_during<T>(pid: u32, wait: impl FnOnce() -> T) -> (T, Option<u64>) {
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

fn count(stat: &File) -> Option<u64> {
    let mut bytes = [0; 1024];
    let length = stat.read_at(&mut bytes, 0).ok()?;
    let text = String::from_utf8_lossy(&bytes[..length]);
    // The second field is the program's name in brackets, which may hold anything. The count is
    // the twentieth.
    let (_, rest) = text.rsplit_once(')')?;
    rest.split_whitespace().nth(17)?.parse().ok()
}
