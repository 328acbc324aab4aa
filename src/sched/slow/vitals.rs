//! The side of an M that sysmon needs: how to ask the OS about it, and how to flag its poll.

use crate::observe::Work;
use crate::observe::thread::ThreadRecord;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::score::Kind;
use crate::netpoll::cork::Cork;
use crate::primitive::Mutex;
use crate::sched::blocking::queue::Promised;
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
    pub(crate) record: OnceLock<Arc<ThreadRecord>>,
    pub(crate) naps: NapFlag,
    /// While it is raised, the end of the poll calls the scheduler, which judges it. It is a hint:
    /// raised too late, it costs the next poll one such call.
    pub(crate) flag: CachePadded<AtomicBool>,
    pub(crate) stall: Mutex<Option<Stall>>,
    /// The cork that the M is to pull when its poll ends.
    pub(crate) cork: Promised<Arc<Cork>>,
}

impl Vitals {
    /// `None` until the thread has started.
    pub(crate) fn probe(&self) -> Option<&ThreadProbe> {
        Some(&self.record.get()?.probe)
    }

    /// The spawn site of the G that the M is polling.
    pub(crate) fn site(&self) -> Option<Site> {
        let span = self.record.get()?.slot.read()?.span;
        (span.work == Work::Poll).then_some(span.site)
    }

    /// The thread's CPU time, if the OS tells.
    pub(crate) fn cpu_time(&self) -> Option<Nanos> {
        self.probe()?.cpu_time().map(saturating_nanos)
    }

    #[inline]
    pub(crate) fn is_flagged(&self) -> bool {
        self.flag.load(Relaxed)
    }

    pub(crate) fn raise_flag(&self) {
        self.flag.store(true, Relaxed);
    }

    /// Lowers the flag, and takes what sysmon has left with it.
    pub(crate) fn lower_flag(&self) -> Option<Stall> {
        if !self.is_flagged() {
            return None;
        }
        self.flag.store(false, Relaxed);
        self.stall.lock().take()
    }
}
