//! The OS's readiness queue, and the cells of the descriptors that are in it.

use std::io;
use std::task::Waker;

use super::table::Table;
pub(super) use crate::sys::poller::Events;
use crate::sys::poller::{Poller, Watch};
use crate::sys::{Block, Ready};

/// One look takes no more events than this, whatever it is asked for. The rest wait for the next.
const MOST_EVENTS: usize = 1 << 16;

/// The default is that of a runtime without I/O, which has no queue.
#[derive(Default)]
pub(super) struct Descriptors {
    poller: Option<Poller>,
    pub(super) table: Table,
}

impl Descriptors {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {
            poller: Some(Poller::new()?),
            table: Table::default(),
        })
    }

    #[inline]
    pub(super) fn poller(&self) -> &Poller {
        self.poller
            .as_ref()
            .expect("a runtime without I/O refuses sources")
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn has_events(&self) -> bool {
        self.poller().has_events()
    }

    /// Ends a [`fetch`](Self::fetch) that blocks. False if there is no queue.
    pub(super) fn notify(&self) -> bool {
        self.poller.as_ref().map(Poller::notify).is_some()
    }

    /// Asks the OS for events. False if there is no queue.
    #[inline]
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
            let rearm = |watch: &Watch, known| self.rearm(watch, known);
            self.table.cell(key).report(key, ready, wakers, rearm);
        }
    }

    /// Tells whether a oneshot descriptor is armed again. Called under its cell's lock.
    #[inline]
    pub(super) fn rearm(&self, watch: &Watch, known: Ready) -> bool {
        // SAFETY: a cell hands out its watch only while it is occupied, and a registration vacates
        // the cell, under the same lock, before it deletes the watch.
        unsafe { self.poller().rearm(watch, known).is_ok() }
    }

    pub(super) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        self.table.shut_down(wakers);
    }
}
