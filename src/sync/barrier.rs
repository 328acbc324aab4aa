//! A meeting point for a fixed number of tasks.

use std::fmt;

use super::queue::{Locked, WaitQueue};
use crate::observe::instrument::{Change, Kind, Resource};
use crate::observe::waits::{self, WaitKind};

/// Holds tasks back until enough of them have come. It can be used again and again.
///
/// ```
/// # futures::executor::block_on(async {
/// let start = gmp::sync::Barrier::new(2);
/// let (a, b) = futures::join!(start.wait(), start.wait());
/// assert_ne!(a.is_leader(), b.is_leader());
/// # });
/// ```
pub struct Barrier {
    /// The word counts the rounds, and the state counts who has come in this one.
    queue: WaitQueue<usize>,
    parties: usize,
    resource: Resource,
}

impl Barrier {
    /// Makes a barrier for `n` tasks. With 0 or 1, nobody waits.
    #[track_caller]
    pub fn new(n: usize) -> Barrier {
        Barrier {
            queue: WaitQueue::new(0, 0),
            parties: n,
            resource: Resource::new(Kind::Barrier { parties: n }),
        }
    }

    /// Waits until all the tasks are here.
    ///
    /// It is not cancel safe: once polled, it counts as having come even if it is dropped.
    pub async fn wait(&self) -> BarrierWaitResult {
        let (round, waiting) = self.arrive();
        self.resource.note(Change::Arrived(waiting));
        if waiting == 0 {
            return BarrierWaitResult(true);
        }
        self.resource
            .wait("Barrier::wait")
            .on(waits::as_kind(
                WaitKind::Notification,
                self.queue.wait(round),
            ))
            .await;
        BarrierWaitResult(false)
    }

    /// Returns the round, and how many wait it out. That is none for the one that completes it.
    fn arrive(&self) -> (usize, usize) {
        let mut arrived: Locked<'_, usize> = self.queue.lock();
        let round: usize = arrived.word();
        *arrived += 1;
        if *arrived < self.parties {
            return (round, *arrived);
        }
        *arrived = 0;
        arrived.advance();
        (round, 0)
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier")
            .field("parties", &self.parties)
            .finish_non_exhaustive()
    }
}

/// What [`Barrier::wait`] returns.
#[derive(Debug, Clone)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for exactly one task in each round.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}
