//! Programs that mostly sleep. The clock sets their wall time, so what counts is their CPU time.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::harness::{spawn_each, sum, sum_below};
use super::rt::time::{Instant, interval_at, sleep};
use crate::shape::Job;

/// 64 calls at a time, each of which takes 1 to 3 ms.
pub async fn buffered_sleeps(job: Job) {
    let call = |item| async move {
        let (start, length) = (
            Instant::now(),
            Duration::from_micros(1000 + item * 617 % 2000),
        );
        sleep(length).await;
        assert!(start.elapsed() >= length);
        job.work.on(item)
    };
    let answers = stream::iter(0..job.items).map(call).buffer_unordered(64);
    let total = answers.fold(0, |total, item| async move { total + item });
    assert_eq!(total.await, sum_below(job.items));
}

/// Sessions whose ticks are spread evenly over the period. An item is a tick.
pub async fn tickers(job: Job, sessions: u32, period: Duration) {
    let (ticks, start) = (job.share(sessions.into()), Instant::now());
    let tasks = spawn_each(sessions.into(), |session| async move {
        let mut interval = interval_at(start + period * (session as u32 + 1) / sessions, period);
        let mut total = 0;
        for tick in 0..ticks {
            assert!(interval.tick().await <= Instant::now());
            total += job.work.on(tick);
        }
        total
    });
    assert_eq!(sum(tasks).await, u64::from(sessions) * sum_below(ticks));
}
