//! Whether the process is near one of its limits. Only Linux is asked.

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(crate) enum Resource {
    Threads,
    AddressSpace,
    Memory,
    Descriptors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shortage {
    pub(crate) resource: Resource,
    pub(crate) limit: u64,
}

impl Shortage {
    /// Does a thread use this up even if it does nothing?
    pub(crate) fn forbids_threads(self) -> bool {
        matches!(self.resource, Resource::Threads | Resource::AddressSpace)
    }
}

/// The first resource that so many more `threads` would take too much of, those that
/// [forbid threads](Shortage::forbids_threads) first.
pub(crate) fn shortage(threads: usize, stack_size: Option<usize>) -> Option<Shortage> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return linux::shortage(threads as u64, stack_size);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    (threads, stack_size, None).2
}

/// The cores' worth of CPU time that the process's cgroups allow it, if they set a quota.
pub(crate) fn cpu_quota() -> Option<f64> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return linux::cpu_quota();
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    None
}

/// The CPU time that all the process's threads have used.
pub(crate) fn cpu_time() -> Option<Duration> {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return linux::cpu_time();
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    None
}
