//! What a runtime costs while nothing happens.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{future, thread};

use super::harness::{runtime, sum_below, sum_of_tasks};
use super::net::start_echo_server;
use super::rt::task::{JoinHandle, yield_now};
use super::rt::{self, runtime::Runtime, time::sleep};
use crate::os::{self, Usage};
use crate::workload::Setup;

/// The growth of resident memory for each task, with its handle and the allocator's overhead.
/// The future is next to empty, so this is the runtime's share.
pub fn parked_tasks(setup: Setup) -> Vec<f64> {
    /// Tasks park a batch at a time, so that the peak is not that of a long run queue.
    const BATCH: usize = 1000;
    static PARKED: AtomicUsize = AtomicUsize::new(0);

    async fn bytes_for_each(count: usize) -> Option<f64> {
        let before: Usage = os::usage()?;
        let mut tasks: Vec<JoinHandle<()>> = Vec::with_capacity(count);
        while tasks.len() < count {
            for _ in 0..BATCH.min(count - tasks.len()) {
                tasks.push(rt::spawn(async {
                    PARKED.fetch_add(1, Relaxed);
                    future::pending::<()>().await;
                }));
            }
            while PARKED.load(Relaxed) < tasks.len() {
                yield_now().await;
            }
        }
        let growth: u64 = os::usage()?.peak_resident_bytes - before.peak_resident_bytes;
        assert!(!tasks.iter().any(JoinHandle::is_finished));
        Some(growth as f64 / count as f64)
    }
    let count: usize = setup.scaled(1_000_000) as usize;
    let runtime: Runtime = runtime(setup);
    Vec::from_iter(
        runtime
            .block_on(runtime.spawn(bytes_for_each(count)))
            .unwrap(),
    )
}

/// How often the threads of a server wake when it has had work, and now has only a listener
/// and a distant timer.
pub fn idle_wake_ups(setup: Setup) -> Vec<f64> {
    const SETTLE: Duration = Duration::from_millis(250);
    const WATCH: Duration = Duration::from_secs(2);

    fn wake_ups_a_second() -> Option<f64> {
        let (before, start): (Usage, Instant) = (os::usage()?, Instant::now());
        thread::sleep(WATCH);
        // A thread that woke has slept again. One of the sleeps is the line above.
        let wake_ups: u64 = (os::usage()?.sleeps - before.sleeps).checked_sub(1)?;
        Some(wake_ups as f64 / start.elapsed().as_secs_f64())
    }
    let runtime: Runtime = runtime(setup);
    let _listening: SocketAddr = runtime.block_on(start_echo_server(1));
    let timer: JoinHandle<()> = runtime.spawn(async { sleep(Duration::from_secs(3600)).await });
    let total: u64 = runtime.block_on(sum_of_tasks(1000, |index| async move { index }));
    assert_eq!(total, sum_below(1000));
    thread::sleep(SETTLE);
    let rate: Option<f64> = wake_ups_a_second();
    assert!(!timer.is_finished());
    Vec::from_iter(rate)
}
