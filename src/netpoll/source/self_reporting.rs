//! A source that the poller cannot watch, and that tells its cell of events itself.

use std::io;
use std::sync::Arc;

use super::{Kind, Registration, Source, count};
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
        let cell = self.netpoller.descriptors.table.cell(self.key);
        cell.report(self.key, ready, &mut wakers, |_, _| true);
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
        let key = netpoller.descriptors.table.take_key()?;
        let watch = Watch {
            // This is no socket, so the poller neither arms nor deletes it.
            descriptor: RawDescriptor::MAX,
            key,
            interest: Interest::READABLE | Interest::WRITABLE,
            may_half_close: false,
            hears_urgent_data: false,
        };
        netpoller
            .descriptors
            .table
            .cell(key)
            .occupy(watch, Ready::EMPTY);
        count(&netpoller, Kind::Discrete, |it| &it.registered);
        let registration = Registration {
            netpoller: netpoller.clone(),
            watch,
            kind: Kind::Discrete,
            calls: crate::torn::Stream::new(),
            cork: Default::default(),
        };
        let io = make(Reporter { netpoller, key })?;
        Ok(Source { registration, io })
    }
}
