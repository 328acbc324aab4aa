//! A sleep whose end another thread can set, move and cancel.

use std::time::Duration;

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;
mod portable;

/// One thread waits for it.
pub(crate) trait Alarm: Send + Sync {
    /// Has it ring after `delay`, or never, in place of any earlier setting.
    fn set(&self, delay: Option<Duration>);

    /// Sleeps until it rings, or for `limit`. It may also return for no reason.
    fn wait(&self, limit: Option<Duration>);
}

/// If it `may_hold_a_descriptor`, setting it does not wake the sleeper on Linux.
pub(crate) fn new_alarm(may_hold_a_descriptor: bool) -> Box<dyn Alarm> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if let Some(timer) = may_hold_a_descriptor.then(linux::TimerFd::new).flatten() {
        return Box::new(timer);
    }
    let _ = may_hold_a_descriptor;
    Box::new(portable::ParkerAlarm::default())
}
