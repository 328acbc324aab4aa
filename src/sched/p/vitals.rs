//! The side of an M that sysmon needs.

use std::sync::OnceLock;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::slice::Slice;
use crate::sched::g::meta::Site;
use crate::spin_lock::NapFlag;
use crate::sys::ThreadProbe;

#[derive(Default)]
pub(crate) struct Vitals {
    pub(crate) probe: OnceLock<ThreadProbe>,
    pub(crate) naps: NapFlag,
    pub(crate) slice: CachePadded<Slice>,
    /// The spawn site of the G that the M is polling, or polled last.
    pub(crate) site: AtomicCell<Option<Site>>,
}

impl Vitals {
    /// The thread's CPU time, if the OS tells.
    pub(crate) fn cpu_time(&self) -> Option<Duration> {
        self.probe.get()?.cpu_time()
    }
}
