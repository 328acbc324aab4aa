//! A race between a future and a sleep.

use std::future::{Future, IntoFuture};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::error::Elapsed;
use super::{Instant, Sleep, sleep, sleep_until};
use crate::coop;

/// Gives `future` at most `duration`, counted from this call. See [`Timeout`].
///
/// # Panics
///
/// Outside a runtime, or in one without timers.
#[inline(always)]
#[track_caller]
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    Timeout {
        limit: sleep(duration),
        inner: future.into_future(),
    }
}

/// Gives `future` until `deadline`. See [`Timeout`].
///
/// # Panics
///
/// Outside a runtime, or in one without timers.
#[inline(always)]
#[track_caller]
pub fn timeout_at<F: IntoFuture>(deadline: Instant, future: F) -> Timeout<F::IntoFuture> {
    Timeout {
        limit: sleep_until(deadline),
        inner: future.into_future(),
    }
}

pin_project! {
    /// The future that [`timeout`] and [`timeout_at`] return: the inner future's output, or
    /// [`Elapsed`].
    ///
    /// The inner future is polled first, so an output that is ready wins however late it is, and
    /// a poll that blocks is not cut short. Dropping the timeout drops the inner future.
    ///
    /// ```
    /// use gmp::time::{Duration, timeout};
    ///
    /// # gmp::block_on(async {
    /// let limit = Duration::from_millis(1);
    /// assert_eq!(timeout(limit, async { 7 }).await, Ok(7));
    /// assert!(timeout(limit, std::future::pending::<()>()).await.is_err());
    /// # });
    /// ```
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Timeout<T> {
        #[pin]
        inner: T,
        #[pin]
        limit: Sleep,
    }
}

impl<T> Timeout<T> {
    /// Borrows the inner future.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Borrows the inner future mutably.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Takes the inner future out, free of its limit.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: Future> Future for Timeout<T> {
    type Output = Result<T::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let could_run: bool = coop::has_budget_remaining();
        if let Poll::Ready(output) = this.inner.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        // An inner future that spends the whole budget on every poll must still time out.
        let expiry: Poll<()> = if could_run && !coop::has_budget_remaining() {
            this.limit.poll_after_a_whole_budget(cx)
        } else {
            this.limit.poll(cx)
        };
        expiry.map(|()| Err(Elapsed(())))
    }
}
