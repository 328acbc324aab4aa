//! A future that is ready at a deadline. Timeouts and intervals are built on it.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::Instant;
use crate::coop::{self, RestoreOnPending};
use crate::observe::instrument::{Kind, Operation, Resource};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::runtime::current_wheel;
use crate::timers::{Clock, NEVER, ShutDown, Timer, WheelRef, saturating_nanos};

/// Waits for `duration`, counted from this call and not from the first poll.
///
/// A duration too long to add to the present, such as [`Duration::MAX`], counts as 30 years.
///
/// # Panics
///
/// Outside a runtime, or in one without timers. So write `block_on(async { sleep(d).await })`,
/// and not `block_on(sleep(d))`, which calls `sleep` before the runtime is entered.
#[inline(always)]
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    let wheel: WheelRef = current_wheel();
    let length: u64 = saturating_nanos(duration);
    match wheel.clock().nanos().saturating_add(length) {
        NEVER => sleep_past_the_clocks_end(wheel, duration),
        deadline => Sleep::new(None, Timer::with_length(wheel, deadline, length)),
    }
}

#[cold]
#[track_caller]
fn sleep_past_the_clocks_end(wheel: WheelRef, duration: Duration) -> Sleep {
    let deadline: Instant = Instant::from_std(wheel.clock().now()).deadline_after(duration);
    Sleep::until(wheel, deadline)
}

/// Waits until `deadline`, which may have passed.
///
/// # Panics
///
/// Outside a runtime, or in one without timers.
#[inline(always)]
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::until(current_wheel(), deadline)
}

pin_project! {
    /// The future that [`sleep`] and [`sleep_until`] return.
    ///
    /// Dropping it cancels it. Once ready, it stays ready until it is [`reset`](Self::reset). It
    /// is not `Unpin`, so pin it to wait on it more than once.
    ///
    /// # Panics
    ///
    /// A poll panics if it would have to wait and the runtime has shut down.
    ///
    /// ```
    /// use gmp::time::{Duration, Instant, sleep};
    ///
    /// # gmp::block_on(async {
    /// let mut idle = std::pin::pin!(sleep(Duration::from_secs(60)));
    /// idle.as_mut().reset(Instant::now() + Duration::from_millis(1));
    /// idle.as_mut().await;
    /// assert!(idle.is_elapsed());
    /// # });
    /// ```
    #[project(!Unpin)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Sleep {
        // It may lie outside the clock's range. Without one, the timer's deadline is exact.
        given_deadline: Option<Instant>,
        #[pin]
        timer: Timer,
        operation: Operation,
        resource: Resource,
    }
}

impl Sleep {
    #[inline(always)]
    #[track_caller]
    fn new(given_deadline: Option<Instant>, timer: Timer) -> Sleep {
        let resource = Resource::new(Kind::Sleep);
        Sleep {
            given_deadline,
            timer,
            operation: Operation::of_sleep(&resource),
            resource,
        }
    }

    #[inline(always)]
    #[track_caller]
    fn until(wheel: WheelRef, deadline: Instant) -> Sleep {
        let nanos: u64 = wheel.clock().nanos_at(deadline.into_std());
        Sleep::new(Some(deadline), Timer::at(wheel, nanos))
    }

    /// When the sleep ends.
    pub fn deadline(&self) -> Instant {
        self.given_deadline
            .unwrap_or_else(|| self.timer.clock().instant_at(self.timer.deadline()).into())
    }

    /// Whether the sleep has ended. One that was never polled or reset has not begun.
    pub fn is_elapsed(&self) -> bool {
        self.timer.is_elapsed()
    }

    /// Makes the sleep end at `deadline` instead, even if it has ended already.
    ///
    /// Putting the deadline off takes no lock, so it suits an idle timer that every message resets.
    #[inline]
    pub fn reset(mut self: Pin<&mut Self>, deadline: Instant) {
        self.as_mut().set_deadline(deadline);
        self.queue_if_paused();
    }

    #[inline]
    pub(super) fn set_deadline(self: Pin<&mut Self>, deadline: Instant) {
        let this = self.project();
        let nanos: u64 = this.timer.clock().nanos_at(deadline.into_std());
        *this.given_deadline = Some(deadline);
        this.operation.restart();
        this.timer.reset(nanos);
    }

    #[inline]
    pub(super) fn queue_if_paused(self: Pin<&mut Self>) {
        self.project().timer.queue_if_paused();
    }

    /// For an interval, whose period and not the time that is left decides how exact a tick is.
    pub(super) fn recurs(self: Pin<&mut Self>, period: Duration) {
        self.project().timer.recurs(saturating_nanos(period));
    }

    /// The time on the clock that this sleep goes by.
    pub(super) fn now(&self) -> Instant {
        Instant::from_std(self.timer.clock().now())
    }

    /// For a timeout whose future has just spent the whole budget, which may have taken long. It
    /// asks the clock, since a wait for the wheel would give that future another budget.
    ///
    /// Not on a `current_thread` runtime, where programs can count on that second budget.
    pub(super) fn poll_after_a_whole_budget(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let clock = self.timer.clock();
        if !clock.is_pausable() && self.timer.deadline() <= clock.nanos() {
            return Poll::Ready(());
        }
        poll_timer(self.project().timer, cx)
    }
}

/// The first sentence is tokio's, which programs and tests match.
#[inline]
fn poll_timer(mut timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> Poll<()> {
    match ready!(
        timer
            .as_mut()
            .poll(cx.waker())
            .waits_on(cx.waker(), WaitKind::Timer)
    ) {
        Ok(()) => Poll::Ready(()),
        Err(ShutDown) => runtime_is_gone(timer.clock()),
    }
}

fn millis_left(timer: &Timer) -> u64 {
    (timer.deadline().saturating_sub(timer.clock().nanos())).div_ceil(1_000_000)
}

#[cold]
fn runtime_is_gone(clock: &Clock) -> Poll<()> {
    if (clock.elapses_at_shutdown.get()).is_some_and(|flag| flag.load(Relaxed)) {
        return Poll::Ready(());
    }
    panic!(
        "A Tokio 1.x context was found, but it is being shutdown. \
         Keep the gmp runtime that made this timer alive for as long as the timer is polled."
    )
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let _inside = this.operation.enter(this.resource);
        let unit: RestoreOnPending =
            ready!(Operation::polled("poll_elapsed", coop::poll_proceed(cx)));
        this.operation.note_duration(|| millis_left(&this.timer));
        ready!(Operation::polled(
            "poll_elapsed",
            poll_timer(this.timer, cx)
        ));
        unit.made_progress();
        Poll::Ready(())
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep")
            .field("deadline", &self.deadline())
            .finish_non_exhaustive()
    }
}
