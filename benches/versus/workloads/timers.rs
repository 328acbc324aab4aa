//! Timers that are cancelled, many that fire, and how late one fires.

use std::time::{Duration, Instant};

use super::harness::{WARM_UP_DIVISOR, late_by, nanoseconds, runtime, sum_of_tasks, time_task};
use super::rt::time::{sleep, timeout};
use super::rt::{self, runtime::Runtime, task::yield_now};
use crate::os::{self, Usage};
use crate::workload::{Setup, percentile};

/// The guarded future yields once, since a timeout around one that is ready is never armed.
pub fn timeouts(setup: Setup) -> Vec<f64> {
    time_task(setup, 15_000, |each| {
        sum_of_tasks(64 * setup.crowd, move |_| async move {
            for _ in 0..each {
                timeout(Duration::from_secs(30), yield_now()).await.unwrap();
            }
            each
        })
    })
}

/// The CPU time of the whole process for each sleep, since the wall time is that of the sleeps.
pub fn sleepers(setup: Setup) -> Vec<f64> {
    const SLEEPS_EACH: u64 = 3;
    async fn sleeper(index: u64) -> u64 {
        let mut random: fastrand::Rng = fastrand::Rng::with_seed(index);
        for _ in 0..SLEEPS_EACH {
            let length: Duration = Duration::from_micros(random.u64(50_000..100_000));
            let start: Instant = Instant::now();
            sleep(length).await;
            assert!(start.elapsed() >= length, "a timer is never early");
        }
        SLEEPS_EACH
    }
    let runtime: Runtime = runtime(setup);
    let cpu_for_each_sleep = |tasks: u64| -> Option<f64> {
        let before: Usage = os::usage()?;
        let sleeps: u64 = runtime
            .block_on(runtime.spawn(sum_of_tasks(tasks, sleeper)))
            .unwrap();
        Some(nanoseconds(os::usage()?.cpu - before.cpu) / sleeps as f64)
    };
    let tasks: u64 = setup.scaled(100_000);
    cpu_for_each_sleep(tasks.div_ceil(WARM_UP_DIVISOR));
    Vec::from_iter(cpu_for_each_sleep(tasks))
}

pub fn lateness(setup: Setup) -> Vec<f64> {
    const LENGTH: Duration = Duration::from_micros(100);
    async fn median_lateness(sleeps: u64) -> f64 {
        let mut delays: Vec<f64> = Vec::new();
        for _ in 0..sleeps {
            let due: Instant = Instant::now() + LENGTH;
            sleep(LENGTH).await;
            delays.push(late_by(due));
        }
        percentile(delays, 0.5)
    }
    let sleeps: u64 = setup.scaled(300);
    runtime(setup).block_on(async {
        let warm_up: u64 = sleeps.div_ceil(WARM_UP_DIVISOR);
        rt::spawn(median_lateness(warm_up)).await.unwrap();
        vec![rt::spawn(median_lateness(sleeps)).await.unwrap()]
    })
}
