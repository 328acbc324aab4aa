//! Ticks at a steady rate: one sleep, reset after each tick.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::{Instant, Sleep, sleep_until};
use crate::observe::instrument::{Kind, Resource};

/// A tick that is taken no later than this is not missed. The figure is one that tokio documents.
const GRACE: Duration = Duration::from_millis(5);

/// Ticks now, and then every `period`.
///
/// # Panics
///
/// If `period` is zero. Outside a runtime, or in one without timers.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(Instant::now(), period)
}

/// Ticks at `start`, and then every `period`.
///
/// # Panics
///
/// If `period` is zero. Outside a runtime, or in one without timers.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "`period` must be non-zero.");
    let resource = Resource::new(Kind::Interval);
    let inside = resource.enter();
    let next_tick = Box::pin(sleep_until(start));
    drop(inside);
    Interval {
        next_tick,
        resource,
        period,
        on_miss: MissedTickBehavior::default(),
    }
}

/// How an [`Interval`] goes on after a tick was taken more than 5 ms late.
///
/// With a period of 10 s, when the tick for 10 s is taken at 34 s:
///
/// | Behaviour | The next ticks come at |
/// |---|---|
/// | `Burst` | 34, 34, 40, 50 |
/// | `Delay` | 44, 54 |
/// | `Skip` | 40, 50 |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissedTickBehavior {
    /// Keeps the schedule, and delivers the overdue ticks without waiting.
    #[default]
    Burst,
    /// Starts a new schedule from the moment the late tick was taken.
    Delay,
    /// Keeps the schedule, and leaves the overdue ticks out.
    Skip,
}

impl MissedTickBehavior {
    /// The tick that follows `tick`, which is being taken now.
    fn tick_after(self, tick: Instant, period: Duration, now: impl FnOnce() -> Instant) -> Instant {
        let lateness: Duration = match self {
            Self::Burst => Duration::ZERO,
            Self::Delay | Self::Skip => now() - tick,
        };
        let passed_over: Duration = match self {
            _ if lateness <= GRACE => Duration::ZERO,
            Self::Skip => lateness - remainder(lateness, period),
            Self::Burst | Self::Delay => lateness,
        };
        (tick + passed_over).deadline_after(period)
    }
}

fn remainder(dividend: Duration, divisor: Duration) -> Duration {
    const SECOND: u128 = 1_000_000_000;
    let nanos: u128 = dividend.as_nanos() % divisor.as_nanos();
    Duration::new((nanos / SECOND) as u64, (nanos % SECOND) as u32)
}

/// A schedule of ticks, from [`interval`] or [`interval_at`].
///
/// Unlike a loop around [`sleep`](super::sleep()) it does not drift, since the time spent between
/// two ticks counts towards the period.
///
/// ```
/// use gmp::time::{Duration, interval};
///
/// # gmp::block_on(async {
/// let mut heartbeat = interval(Duration::from_millis(2));
/// let first = heartbeat.tick().await;
/// let second = heartbeat.tick().await;
/// assert_eq!(second - first, heartbeat.period());
/// # });
/// ```
#[derive(Debug)]
pub struct Interval {
    next_tick: Pin<Box<Sleep>>,
    period: Duration,
    on_miss: MissedTickBehavior,
    resource: Resource,
}

impl Interval {
    /// Waits for the next tick, and returns the time for which it was scheduled.
    ///
    /// Cancelling loses no tick.
    pub async fn tick(&mut self) -> Instant {
        self.resource
            .wait("Interval::tick")
            .on(poll_fn(|cx| self.poll_tick(cx)))
            .await
    }

    /// [`tick`](Self::tick) for hand-written futures. Only a `Pending` answer arranges a wake-up,
    /// and only for the latest caller.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        // The tick takes its place among the timers now, even if the budget is spent.
        self.next_tick.as_mut().queue_if_paused();
        ready!(self.next_tick.as_mut().poll(cx));
        let tick: Instant = self.deadline();
        let next: Instant = self
            .on_miss
            .tick_after(tick, self.period, || self.next_tick.now());
        self.next_tick.as_mut().set_deadline(next);
        self.next_tick.as_mut().recurs(self.period);
        Poll::Ready(tick)
    }

    /// Starts the schedule again, one period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Starts the schedule again, with a tick now.
    pub fn reset_immediately(&mut self) {
        self.reset_after(Duration::ZERO);
    }

    /// Starts the schedule again, `after` from now.
    pub fn reset_after(&mut self, after: Duration) {
        self.reset_at(self.next_tick.now().deadline_after(after));
    }

    /// Starts the schedule again, with a tick at `deadline`. The old schedule's overdue ticks are
    /// forgotten. A deadline in the past counts as a missed tick.
    pub fn reset_at(&mut self, deadline: Instant) {
        self.next_tick.as_mut().reset(deadline);
    }

    /// The time for which the next tick is scheduled.
    pub fn deadline(&self) -> Instant {
        self.next_tick.deadline()
    }

    /// The time between two ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// What follows a missed tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.on_miss
    }

    /// Chooses what follows a missed tick.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.on_miss = behavior;
    }
}
