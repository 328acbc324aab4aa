//! Whatever is built on timers. It is never early, and on a paused clock it is exact.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future;
use support::at_once;
use tokio::time::{self, Instant};
use tokio_stream::StreamExt;
use tokio_util::time::DelayQueue;
use tokio_util::time::delay_queue::Key;
use tower::timeout::error::Elapsed;
use tower::{ServiceBuilder, ServiceExt};

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    Real,
    Paused,
}

impl Clock {
    /// So long on a paused clock that really waiting would count as a hang.
    fn ticks(self, count: u32) -> Duration {
        match self {
            Clock::Real => count * Duration::from_millis(5),
            Clock::Paused => count * Duration::from_secs(3600),
        }
    }

    #[track_caller]
    fn assert_passed(self, start: Instant, ticks: u32) {
        match self {
            Clock::Real => assert!(start.elapsed() >= self.ticks(ticks)),
            Clock::Paused => assert_eq!(start.elapsed(), self.ticks(ticks)),
        }
    }
}

pub async fn a_delay_queue_expires_in_order(clock: Clock) -> Result<()> {
    let mut queue: DelayQueue<u32> = DelayQueue::new();
    let start: Instant = Instant::now();
    let [_, removed, moved]: [Key; 3] =
        [3, 2, 1].map(|item| queue.insert_at(item, start + clock.ticks(item)));
    queue.remove(&removed);
    queue.reset_at(&moved, start + clock.ticks(5));
    for (item, ticks) in [(3, 3), (1, 5)] {
        assert_eq!(
            queue
                .next()
                .await
                .context("the queue is empty")?
                .into_inner(),
            item
        );
        clock.assert_passed(start, ticks);
    }
    assert!(queue.is_empty());
    Ok(())
}

pub async fn a_stream_is_throttled_and_batched(clock: Clock) -> Result<()> {
    let start: Instant = Instant::now();
    let numbers = tokio_stream::iter(0..6).throttle(clock.ticks(2));
    let batches: Vec<Vec<u32>> = numbers.chunks_timeout(100, clock.ticks(3)).collect().await;
    assert_eq!(batches.concat(), [0, 1, 2, 3, 4, 5]);
    if let Clock::Paused = clock {
        assert_eq!(batches, [[0, 1], [2, 3], [4, 5]]);
    }
    clock.assert_passed(start, 12);
    Ok(())
}

pub async fn tower_limits_the_rate(clock: Clock) -> Result<()> {
    let start: Instant = Instant::now();
    let service = ServiceBuilder::new()
        .buffer(2)
        .rate_limit(2, clock.ticks(1))
        .service_fn(|number: u32| future::ok::<u32, Infallible>(number + 1));
    at_once(9, |number| {
        let call = service.clone().oneshot(number);
        async move {
            assert_eq!(call.await.map_err(|error| anyhow!(error))?, number + 1);
            Ok(())
        }
    })
    .await?;
    clock.assert_passed(start, 4);
    Ok(())
}

pub async fn tower_times_out_and_limits_concurrency(clock: Clock) -> Result<()> {
    let start: Instant = Instant::now();
    let service = ServiceBuilder::new()
        .concurrency_limit(2)
        .timeout(clock.ticks(1))
        .service_fn(async |()| {
            time::sleep(Duration::MAX).await;
            Ok::<(), Infallible>(())
        });
    for outcome in future::join_all((0..6).map(|_| service.clone().oneshot(()))).await {
        assert!(outcome.is_err_and(|error| error.is::<Elapsed>()));
    }
    clock.assert_passed(start, 3);
    Ok(())
}
