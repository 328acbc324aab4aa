//! A wait that another event loop, the host, makes in the netpoller's place.
//!
//! The host watches the poller's descriptor, or has a callback. The first interrupt of its wait
//! notifies the OS as for any wait, which makes the descriptor readable, and calls the callback.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use super::descriptors::Descriptors;
use super::{Batch, Netpoller};
use crate::first_panic::contain;

#[derive(Default)]
pub(super) struct Host {
    callback: OnceLock<Option<Arc<dyn Fn() + Send + Sync>>>,
    /// Raised before the wait begins, so whoever interrupts it sees this, or that it has ended.
    waits: AtomicBool,
}

impl Host {
    /// For the first interrupt of any wait. That may be inside a wake, where a panic would abort.
    pub(super) fn tell(&self) {
        if let Some(Some(callback)) = self.callback.get().filter(|_| self.waits.load(SeqCst)) {
            contain(|| callback());
        }
    }
}

impl Netpoller {
    pub(crate) fn set_host(&self, callback: Option<Arc<dyn Fn() + Send + Sync>>) {
        _ = self.host.callback.set(callback);
    }

    pub(crate) fn calls_host(&self) -> bool {
        matches!(self.host.callback.get(), Some(Some(_)))
    }

    /// Earlier interrupts are used up. The caller looks for their reasons afterwards.
    pub(crate) fn begin_host_wait(&self) {
        self.host.waits.store(true, SeqCst);
        while !self.interrupt.begin_wait() {
            self.interrupt.end_wait();
        }
    }

    pub(crate) fn end_host_wait(&self) {
        self.host.waits.store(false, SeqCst);
        self.interrupt.end_wait();
    }

    /// What is readable while a `poll` would find something, on an OS that has such a descriptor.
    #[cfg(unix)]
    pub(crate) fn descriptor(&self) -> Option<std::os::fd::RawFd> {
        self.descriptors.queue()
    }
}

impl Batch {
    /// Has the last look, which asked for `max_events`, perhaps left events with the OS?
    pub(crate) fn has_filled(&self, max_events: usize) -> bool {
        Descriptors::has_filled(&self.events, max_events)
    }
}
