//! What an M notes of the poll in progress, for the slow queue.

use std::cell::Cell;

use crate::sched::blocking::site_table::SiteKey;
use crate::sched::g::meta::Meta;
use crate::sched::slow::order::Share;
use crate::sched::slow::score::Standing;
use crate::sched::tuning::Nanos;

/// The readings at the start of a poll that is timed.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub(super) at: Nanos,
    pub(super) cpu: Option<Nanos>,
    pub(super) sleeps: Option<u64>,
}

/// What an M notes during one poll, for `slow::judge`. Whoever sets any of it raises the M's flag.
#[derive(Default)]
pub(crate) struct Notes {
    pub(super) start: Cell<Option<Start>>,
    /// The streak and the share of the first G that the poll wakes, if that inherits its turn.
    pub(super) heir: Cell<Option<(u8, Share)>>,
    /// The site into whose backlog the poll has spawned.
    pub(super) fed: Cell<Option<SiteKey>>,
}

impl Notes {
    /// For a poll that announces a blocking call, which does not make its G slow.
    pub(crate) fn stop_timing(&self) {
        self.start.set(None);
    }

    /// For a G that the poll in progress has woken or spawned.
    pub(crate) fn pass_turn_to(&self, meta: &Meta) {
        if let Some((streak, share)) = self.heir.take() {
            Standing {
                streak,
                share,
                ..Standing::of(meta)
            }
            .store(meta);
        }
    }
}
