//! The counts behind `RuntimeMetrics`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Event;
use crate::primitive::AtomicU64;
use crate::unstable::Unstable;

/// A count with one writer at a time, which therefore needs no read-modify-write.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, count: u64) {
        // Pairs with `get`. `GList::alive` must not see a G's end without its spawn.
        self.0.store(self.0.load(Relaxed) + count, Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

/// What a P's holders have done.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) spawned: Counter,
    pub(crate) ended: Counter,
    /// Closures that have run on the P, and Gs that it has sent to the slow queue. Each also counts
    /// as a poll, which shows sysmon that the P makes progress.
    pub(crate) not_polls: Counter,
    pub(crate) steals: Counter,
    pub(crate) overflows: Counter,
    pub(crate) handoffs: Counter,
    pub(crate) forced_yields: Counter,
    pub(crate) busy_nanos: Counter,
    /// Gs that were woken on the holder's thread.
    pub(crate) woken: Unstable<Counter>,
    /// Gs that the holder has taken from other Ps.
    pub(crate) stolen: Unstable<Counter>,
}

impl Counters {
    #[inline(always)]
    pub(super) fn count(&self, event: Event) {
        match event {
            Event::Steal { tasks, .. } => {
                self.steals.add(1);
                self.stolen.with(|it| it.add(tasks as u64));
            }
            Event::Overflow { .. } => self.overflows.add(1),
            Event::Handoff { .. } => self.handoffs.add(1),
            Event::Closure => self.not_polls.add(1),
            Event::ForcedYield => self.forced_yields.add(1),
            _ => {}
        }
    }
}
