//! What an M notes of the poll in progress, for the slow queue and for held writes.

use std::cell::Cell;
use std::sync::Arc;

use crate::netpoll::cork::Cork;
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

/// The run of small writes in progress. See `held_writes.rs`.
#[derive(Default)]
#[cfg_attr(not(feature = "net"), allow(dead_code, reason = "there is no socket"))]
pub(crate) struct HeldWrites {
    /// The address of the socket's cork, and the P's count of polls. Zeros are no run.
    pub(super) key: Cell<(usize, u64)>,
    pub(super) writes: Cell<u32>,
    /// The cork, if the run is held, and when that began.
    pub(super) held: Cell<Option<(Arc<Cork>, Nanos)>>,
    /// The exit of the process knows of this M.
    pub(super) is_listed: Cell<bool>,
}
