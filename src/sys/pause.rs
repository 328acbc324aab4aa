//! A thread's plain sleep.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// Sleeps for `length`. It stands in for `thread::sleep`, which panics if a sandbox refuses its
/// system call. tokio never makes that one, so a sandbox may well do so.
pub(crate) fn pause(length: Duration) {
    let (nothing, never) = (Mutex::new(()), Condvar::new());
    if let Ok(locked) = nothing.lock() {
        drop(never.wait_timeout_while(locked, length, |()| true));
    }
}
