//! The sleeps of a runtime that another event loop drives.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::NetpollSleep;
use crate::primitive::fence;
use crate::timers::NEVER;

impl NetpollSleep {
    /// From now on the host counts as asleep in the netpoller. It has yet to read the queues and
    /// the next deadline, so each timer that lowers that deadline interrupts it.
    pub(crate) fn begin_host_sleep(&self) {
        self.netpoller.begin_host_wait();
        self.alarm.0.store(NEVER, Relaxed);
        // As the fence in `Alarm::sleep`. The host's reads come after it.
        fence(SeqCst);
    }

    pub(crate) fn end_host_sleep(&self) {
        self.alarm.0.store(0, Relaxed);
        self.netpoller.end_host_wait();
    }

    /// [`Alarm::sleep`](super::Alarm::sleep), for a caller that has a timeout of its own.
    pub(crate) fn sleep_with(
        &self,
        next_deadline: impl Fn() -> u64,
        cancelled: impl FnOnce() -> bool,
        sleep: impl FnOnce(u64),
    ) {
        self.alarm.sleep(next_deadline, cancelled, sleep);
    }
}
