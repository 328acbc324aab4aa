//! What the workloads share: the runtime, the warm-up and the stopwatch.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::rt::runtime::{Builder, Runtime};
use super::rt::{self, task::JoinHandle};
use crate::os;
use crate::workload::Setup;

/// Each timed run follows an untimed one on the same runtime, this many times smaller.
pub const WARM_UP_DIVISOR: u64 = 5;

pub fn runtime(setup: Setup) -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(setup.procs)
        .enable_all()
        .build()
        .expect("the runtime starts")
}

/// Times `body(size)` as the root future, and divides by the number of operations that it returns.
pub fn time_root<F>(setup: Setup, size: u64, body: impl Fn(u64) -> F) -> Vec<f64>
where
    F: Future<Output = u64>,
{
    let size: u64 = setup.scaled(size);
    runtime(setup).block_on(async {
        body(size.div_ceil(WARM_UP_DIVISOR)).await;
        let start: Instant = Instant::now();
        let operations: u64 = body(size).await;
        vec![nanoseconds(start.elapsed()) / operations as f64]
    })
}

/// Like [`time_root`], with `body` in a task.
pub fn time_task<F>(setup: Setup, size: u64, body: impl Fn(u64) -> F) -> Vec<f64>
where
    F: Future<Output = u64> + Send + 'static,
{
    let body = &body;
    time_root(setup, size, |size| async move {
        rt::spawn(body(size)).await.unwrap()
    })
}

/// Spawns `count` tasks, joins them, and adds up what they return.
pub async fn sum_of_tasks<F>(count: u64, task: impl Fn(u64) -> F) -> u64
where
    F: Future<Output = u64> + Send + 'static,
{
    sum((0..count).map(|index| rt::spawn(task(index))).collect()).await
}

pub async fn sum(tasks: Vec<JoinHandle<u64>>) -> u64 {
    let mut total: u64 = 0;
    for task in tasks {
        total += task.await.unwrap();
    }
    total
}

/// `0 + 1 + … + (count - 1)`.
pub fn sum_below(count: u64) -> u64 {
    (u128::from(count) * u128::from(count - 1) / 2) as u64
}

/// Burns `amount` of CPU time. By the wall clock, a runtime with more threads than cores would
/// get away with less work.
pub fn compute(amount: Duration) {
    let end: Duration = os::thread_clock() + amount;
    while os::thread_clock() < end {
        for step in 0..1000_u32 {
            black_box(step);
        }
    }
}

pub fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}

/// The nanoseconds since `due`, which must have passed.
pub fn late_by(due: Instant) -> f64 {
    let late: Option<Duration> = Instant::now().checked_duration_since(due);
    nanoseconds(late.expect("a timer is never early"))
}
