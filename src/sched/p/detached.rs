//! A poll that goes on without a P, and what entitles it to.

use std::sync::Arc;
use std::time::Duration;

use super::vitals::Vitals;
use crate::sched::blocking::tally::Room;
use crate::sched::g::G;
use crate::sched::g::meta::Site;
use crate::sched::slow::queue;
use crate::sched::tuning::Nanos;

/// A G in the slow queue, and the P that has sent it there.
pub(crate) struct SlowG {
    pub(crate) g: G,
    pub(crate) p: usize,
}

/// A detached poll, as its M and sysmon both know it.
#[derive(Clone)]
pub(crate) struct DetachedPoll {
    pub(crate) vitals: Arc<Vitals>,
    pub(crate) site: Option<Site>,
    /// The time at the poll's start, and below the thread's CPU time. For a poll that was retaken,
    /// both are from when sysmon first noticed it.
    pub(crate) began: Nanos,
    pub(crate) cpu_at_start: Option<Duration>,
    /// For one from the slow queue, how often its thread had slept before, if the OS tells.
    pub(crate) from_queue: Option<Option<u64>>,
}

impl DetachedPoll {
    /// The CPU time that the poll has used, or zero if the OS does not tell.
    pub(crate) fn cpu(&self) -> Nanos {
        let span = self.vitals.cpu_time().zip(self.cpu_at_start);
        span.map_or(0, |(now, start)| {
            now.saturating_sub(start).as_nanos() as Nanos
        })
    }
}

pub(crate) type SlowQueue = queue::SlowQueue<SlowG, DetachedPoll>;
pub(crate) type Place = queue::Place<SlowG, DetachedPoll>;

/// Counts a poll that is slow, or has no P, against the cap on its kind. The M drops it when the
/// poll ends, which makes room for the next.
pub(crate) enum Permit {
    InPlace {
        _room: Room,
    },
    Slow(Place, DetachedPoll),
    /// The poll is slow, and has a P all the same.
    LentP {
        _room: Room,
    },
}
