//! A source that the poller cannot watch, and that tells its cell of events itself.

use std::io;
use std::sync::Arc;

use super::{Kind, Readiness, Registration, Source, count};
use crate::first_panic::contain;
use crate::netpoll::Netpoller;
use crate::sys::poller::{RawDescriptor, Watch};
use crate::sys::{Interest, Ready};

/// The way to a source's cell, from any thread. Once the source is gone it does nothing.
pub(crate) struct Reporter {
    netpoller: Arc<Netpoller>,
    key: usize,
}

impl Reporter {
    /// Calls wakers, so the caller holds no lock.
    pub(crate) fn report(&self, ready: Ready) {
        let mut wakers = Vec::new();
        let table = &self.netpoller.descriptors.table;
        table.visit(self.key, |cell| {
            cell.report(ready, &mut wakers, |_, _| true)
        });
        for waker in wakers {
            contain(|| waker.wake());
        }
    }
}

impl<T> Source<T> {
    /// Registers what `make` returns. That has to report every state that it gains.
    pub(crate) fn self_reporting(
        netpoller: Arc<Netpoller>,
        make: impl FnOnce(Reporter) -> io::Result<T>,
    ) -> io::Result<Self> {
        let watch = |key| Watch {
            // This is no socket, so the poller neither arms nor deletes it.
            descriptor: RawDescriptor::MAX,
            key,
            interest: Interest::READABLE | Interest::WRITABLE,
            may_half_close: false,
            hears_urgent_data: false,
        };
        let table = &netpoller.descriptors.table;
        let cell = table.insert(|key| Readiness::new(watch(key), Ready::EMPTY))?;
        let key = cell.watch.key;
        count(&netpoller, Kind::Discrete, |it| &it.registered);
        let registration = Registration {
            netpoller: netpoller.clone(),
            cell,
            kind: Kind::Discrete,
            calls: crate::torn::Stream::new(),
            cork: Default::default(),
        };
        let io = make(Reporter { netpoller, key })?;
        Ok(Source { registration, io })
    }
}
