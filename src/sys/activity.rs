//! What a thread that does not return is doing, from what a probe tells of it.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Sleeping,
    Computing,
    /// It wants a CPU and has had little. That is no fault of its own.
    Starved,
    /// The OS does not tell.
    Unknown,
}

/// What a thread that sleeps is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(crate) enum Wait {
    /// The lock, condition or channel at this address.
    Lock(usize),
    Other,
    /// The OS does not tell.
    Unknown,
}

impl Activity {
    /// A thread that is awake counts as computing once it has used `enough` CPU time.
    pub(crate) fn of(asleep: Option<bool>, cpu: Option<Duration>, enough: Duration) -> Activity {
        match asleep {
            Some(true) => Activity::Sleeping,
            _ if cpu.is_some_and(|cpu| cpu >= enough) => Activity::Computing,
            Some(false) => Activity::Starved,
            None => Activity::Unknown,
        }
    }
}
