//! The poll that a thread is in, for another thread to read.
//!
//! It is a sequence lock with one writer, who therefore needs no read-modify-write. The turn is
//! odd during a write. A reader who sees a new field also sees the odd turn that came before it.

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Site, TaskId};
use crate::primitive::{AtomicPtr, AtomicU64};

/// A poll in progress. Two readings are equal only if the thread was in it all the while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    turn: u64,
    pub(crate) task: Option<TaskId>,
    pub(crate) site: Site,
}

#[derive(Default)]
pub(crate) struct Slot {
    turn: AtomicU64,
    task: AtomicU64,
    site: AtomicPtr<Location<'static>>,
}

impl Slot {
    /// For the slot's own thread only.
    pub(crate) fn write(&self, poll: Option<(Option<TaskId>, Site)>) {
        let (task, site): (u64, *const Location<'static>) = match poll {
            Some((task, site)) => (task.map_or(0, TaskId::get), site),
            None => (0, ptr::null()),
        };
        let turn: u64 = self.turn.load(Relaxed);
        self.turn.store(turn + 1, Relaxed);
        // These three pair with the first three loads in `read`.
        self.task.store(task, Release);
        self.site.store(site.cast_mut(), Release);
        self.turn.store(turn + 2, Release);
    }

    /// A number that changes whenever a poll begins or ends.
    pub(crate) fn turn(&self) -> u64 {
        self.turn.load(Relaxed)
    }

    /// `None` between polls, and during a write.
    pub(crate) fn read(&self) -> Option<Reading> {
        let turn: u64 = self.turn.load(Acquire);
        let task: Option<TaskId> = TaskId::new(self.task.load(Acquire));
        // SAFETY: the pointer is null or was a `Site`, which lives for ever and never changes.
        let site: Site = unsafe { self.site.load(Acquire).as_ref() }?;
        (turn % 2 == 0 && self.turn() == turn).then_some(Reading { turn, task, site })
    }
}

#[cfg(all(test, loom))]
mod models;
