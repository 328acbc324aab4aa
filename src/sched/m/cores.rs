//! How many cores the process may use. A container's quota can change that while it runs.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::sched::tuning::MAX_PROCS;

/// Zero until it is first counted.
static CORES: AtomicUsize = AtomicUsize::new(0);

/// Asks the OS. On Linux this heeds the calling thread's affinity and the cgroup's quota.
pub(crate) fn count_cores() -> usize {
    let last = CORES.load(Relaxed).max(1);
    let cores = (thread::available_parallelism().map_or(last, NonZero::get)).min(MAX_PROCS);
    CORES.store(cores, Relaxed);
    cores
}

/// The last count.
#[inline]
pub(crate) fn cores() -> usize {
    NonZero::new(CORES.load(Relaxed)).map_or_else(count_cores, NonZero::get)
}
