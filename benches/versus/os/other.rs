//! Without `getrusage`, the rows that need it stay empty.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub struct Usage {
    pub cpu: Duration,
    pub peak_resident_bytes: u64,
    pub sleeps: u64,
}

pub fn usage() -> Option<Usage> {
    None
}

/// Wall time, for want of a fine CPU clock: a thread that loses its core does less work.
pub fn thread_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
