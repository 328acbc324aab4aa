//! A system that gmp cannot ask about threads. sysmon then goes by the wall clock alone.

use std::time::Duration;

use super::Wait;

pub(crate) struct ThreadProbe;

impl ThreadProbe {
    pub(crate) fn of_current_thread() -> Self {
        Self
    }

    pub(crate) fn cpu_time(&self) -> Option<Duration> {
        None
    }

    pub(crate) fn wait(&self) -> Option<Wait> {
        Some(Wait::Unknown)
    }

    pub(crate) fn is_asleep(&self) -> Option<bool> {
        None
    }
}
