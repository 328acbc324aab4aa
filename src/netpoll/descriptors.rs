//! The OS's readiness queue, and the cells of the descriptors that are in it.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crossbeam_utils::CachePadded;

use super::table::Table;
pub(super) use crate::sys::poller::Events;
use crate::sys::poller::{Poller, Watch};
use crate::sys::{Block, Ready};
use crate::unstable::Unstable;

/// One look takes no more events than this, whatever it is asked for. The rest wait for the next.
const MOST_EVENTS: usize = 1 << 16;

/// The default is that of a runtime without I/O, which has no queue.
#[derive(Default)]
pub(super) struct Descriptors {
    poller: Option<Poller>,
    pub(super) table: Table,
    pub(super) counts: Unstable<CachePadded<Counts>>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) registered: AtomicU64,
    pub(crate) deregistered: AtomicU64,
    /// Events of registered descriptors that have been taken from the OS.
    pub(crate) events: AtomicU64,
}

impl Descriptors {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            poller: Some(Poller::new()?),
            ..Self::default()
        })
    }

    #[inline]
    pub(super) fn poller(&self) -> &Poller {
        self.poller
            .as_ref()
            .expect("a runtime without I/O refuses sources")
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub(super) fn discount_one(&self) {
        self.table.discount_one();
    }

    pub(super) fn has_events(&self) -> bool {
        self.poller().has_events()
    }

    /// Ends a [`fetch`](Self::fetch) that blocks. False if there is no queue.
    pub(super) fn notify(&self) -> bool {
        self.poller.as_ref().map(Poller::notify).is_some()
    }

    /// Asks the OS for events. False if there is no queue.
    #[inline(always)]
    pub(super) fn fetch(&self, events: &mut Events, max_events: usize, block: Block) -> bool {
        let Some(poller) = &self.poller else {
            return false;
        };
        match poller.wait(events, max_events.clamp(1, MOST_EVENTS), block) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                panic!("gmp cannot wait for I/O; was one of its descriptors closed? {error}")
            }
            _ => true,
        }
    }

    /// Records each event in its cell, and collects the wakers that it satisfies.
    pub(super) fn dispatch(&self, events: &Events, wakers: &mut Vec<Waker>) {
        for (key, ready) in events.iter() {
            // Only the token's holder writes this count.
            (self.counts).with(|it| it.events.store(it.events.load(Relaxed) + 1, Relaxed));
            let rearm = |watch: &Watch, known| self.rearm(watch, known);
            (self.table).visit(key, |cell| cell.report(ready, wakers, rearm));
        }
    }

    /// Tells whether a oneshot descriptor is armed again. Called under its cell's lock.
    #[inline]
    pub(super) fn rearm(&self, watch: &Watch, known: Ready) -> bool {
        // SAFETY: a cell is reached through its registration or under the table's lock, and the
        // registration takes it out of the table before it deletes the watch.
        unsafe { self.poller().rearm(watch, known).is_ok() }
    }

    pub(super) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        self.table.shut_down(wakers);
    }
}

#[cfg(tokio_unstable)]
impl Descriptors {
    #[cfg(unix)]
    pub(super) fn queue(&self) -> Option<std::os::fd::RawFd> {
        self.poller.as_ref()?.descriptor()
    }

    /// Has a `fetch` taken as many events as it may?
    pub(super) fn has_filled(events: &Events, max_events: usize) -> bool {
        events.len() >= max_events.clamp(1, MOST_EVENTS)
    }
}
