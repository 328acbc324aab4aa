//! The side of an M that sysmon needs: how to ask the OS about it, and how to flag its poll.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::score::Kind;
use crate::primitive::Mutex;
use crate::sched::g::meta::Site;
use crate::sched::tuning::Nanos;
use crate::spin_lock::NapFlag;
use crate::sys::ThreadProbe;
use crate::timers::saturating_nanos;

/// What sysmon has found of a poll that does not end.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    /// When it first saw the poll, and the thread's CPU time about then.
    pub(crate) since: Nanos,
    pub(crate) cpu: Nanos,
    /// What the poll does. Once this is set, sysmon has counted it against the G's spawn site.
    pub(crate) kind: Option<Kind>,
}

#[derive(Default)]
pub(crate) struct Vitals {
    pub(crate) probe: OnceLock<ThreadProbe>,
    pub(crate) naps: NapFlag,
    /// While it is raised, the poll's gmp operations and its end call the scheduler. It is a hint:
    /// raised too late, it costs the next poll one such call.
    pub(crate) flag: CachePadded<AtomicBool>,
    pub(crate) stall: Mutex<Option<Stall>>,
    /// The spawn site of the G that the M is polling, or polled last.
    pub(crate) site: AtomicCell<Option<Site>>,
}

impl Vitals {
    /// The thread's CPU time, if the OS tells.
    pub(crate) fn cpu_time(&self) -> Option<Nanos> {
        self.probe.get()?.cpu_time().map(saturating_nanos)
    }

    pub(crate) fn raise_flag(&self) {
        self.flag.store(true, Relaxed);
    }

    /// Lowers the flag, and takes what sysmon has left with it.
    pub(crate) fn lower_flag(&self) -> Option<Stall> {
        if !self.flag.load(Relaxed) {
            return None;
        }
        self.flag.store(false, Relaxed);
        self.stall.lock().take()
    }
}
