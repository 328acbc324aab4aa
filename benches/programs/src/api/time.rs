//! `time`: what its timers cost. How late they are is among the microbenchmarks.

use std::future::ready;
use std::hint::black_box;
use std::pin::pin;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, interval_at, sleep, sleep_until, timeout};

use crate::laps::Laps;

crate::rows! {
    "time/timeout-ready" in Task => timeout_ready;
    "time/timeout-armed" in Task, Main, One => timeout_armed;
    "time/reset" in Task, One => reset;
    "time/arm-1000" in Task => arm_many;
    "time/sleep-until-past" in Task => past;
    "time/interval-behind" in Task => interval_behind;
    "time/now" in Task => now;
}

const LONG: Duration = Duration::from_secs(30);

async fn timeout_ready(laps: Laps) {
    for lap in laps {
        assert_eq!(timeout(LONG, ready(lap)).await, Ok(lap));
    }
}

async fn timeout_armed(laps: Laps) {
    for _ in laps {
        timeout(LONG, yield_now()).await.unwrap();
    }
}

/// Polls `timer` once.
async fn arm(timer: impl Future) {
    tokio::select! {
        biased;
        _ = timer => panic!("a timer is never early"),
        () = ready(()) => {}
    }
}

async fn reset(laps: Laps) {
    let mut idle = pin!(sleep(LONG));
    for _ in laps {
        idle.as_mut().reset(Instant::now() + LONG);
        arm(&mut idle).await;
    }
}

async fn arm_many(laps: Laps) {
    for _ in laps.of(1000) {
        let new = |index: u64| Box::pin(sleep(LONG + Duration::from_millis(index * 7)));
        let mut timers: Vec<_> = (0..1000).map(new).collect();
        for timer in &mut timers {
            arm(timer).await;
        }
    }
}

async fn past(laps: Laps) {
    let long_ago = Instant::now() - LONG;
    for _ in laps {
        sleep_until(long_ago).await;
    }
}

async fn interval_behind(laps: Laps) {
    let mut interval = interval_at(Instant::now() - LONG, Duration::from_nanos(1));
    for _ in laps {
        black_box(interval.tick().await);
    }
}

async fn now(laps: Laps) {
    let began = Instant::now();
    laps.for_each(|_| assert!(Instant::now() >= began));
}
