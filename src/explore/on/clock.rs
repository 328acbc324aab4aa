//! The time that an explored test sees.
//!
//! It is a function of the schedule, so that a seed repeats and the explorer's own slowness expires
//! no timeout. Each poll and each point costs a fixed step. Real time counts only while no player
//! can run, and for a thread that sleeps or computes outside the explorer. The clock never runs
//! faster than the real one, so a sleep is not short by std's `Instant` either.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// About what a poll takes in a debug build.
pub(super) const POLL: Duration = Duration::from_micros(5);

/// Enough that a loop which only reads the clock comes to an end.
pub(super) const POINT: Duration = Duration::from_nanos(100);

/// Idle time passes in tokio's steps, so that timers which fire together there race here too.
const GRID_NANOS: u64 = 1_000_000;

/// The clock's reading at one real moment.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    nanos: u64,
    real: Instant,
}

impl Anchor {
    /// What the clock would read, had it run ever since.
    fn running(self) -> u64 {
        self.nanos + self.real.elapsed().as_nanos() as u64
    }
}

pub(super) struct Clock {
    pub(super) origin: Instant,
    nanos: AtomicU64,
}

impl Clock {
    pub(super) fn new() -> Clock {
        Clock {
            origin: Instant::now(),
            nanos: AtomicU64::new(0),
        }
    }

    pub(super) fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }

    pub(super) fn now(&self) -> Instant {
        self.origin + self.elapsed()
    }

    pub(super) fn anchor(&self) -> Anchor {
        Anchor {
            nanos: self.nanos.load(Relaxed),
            real: Instant::now(),
        }
    }

    /// Moves on by `step`, once that much real time has passed since the `last` step.
    pub(super) fn tick(&self, last: &mut Anchor, step: Duration) {
        while last.real.elapsed() < step {}
        self.nanos.fetch_add(step.as_nanos() as u64, Relaxed);
        *last = self.anchor();
    }

    /// Counts all the real time `since` then.
    pub(super) fn catch_up(&self, since: Anchor) {
        self.nanos.fetch_max(since.running(), Relaxed);
    }

    /// Counts the whole milliseconds of real time `since` then, up to the one of `deadline`.
    /// Returns how much longer that one takes.
    pub(super) fn pass_idle_time(&self, since: Anchor, deadline: Option<Instant>) -> Duration {
        let ahead = deadline.map(|it| it.saturating_duration_since(self.origin).as_nanos());
        let end = (ahead.and_then(|it| u64::try_from(it).ok()))
            .and_then(|it| it.checked_next_multiple_of(GRID_NANOS))
            .unwrap_or(u64::MAX);
        let reached = since.running().min(end);
        self.nanos
            .fetch_max(reached - reached % GRID_NANOS, Relaxed);
        Duration::from_nanos(end - reached)
    }
}
