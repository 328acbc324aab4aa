//! tokio-metrics: a runtime's intervals have to add up to the work that was done in them.

use std::time::Duration;

use anyhow::Result;
use support::listen;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, HistogramConfiguration};
use tokio::task::{self, coop};
use tokio_metrics::{RuntimeMetrics, RuntimeMonitor, TaskMonitor};

fn main() -> Result<()> {
    support::assert_on_gmp();
    run(polls())?;
    run(a_slow_poll())?;
    run(sockets())?;
    run(budget())?;
    run(closures())?;
    run(one_task())
}

/// Each check has its own runtime, since a monitor's first histogram has all earlier polls in it.
fn run(check: impl Future<Output = Result<()>>) -> Result<()> {
    let buckets = HistogramConfiguration::linear(Duration::from_millis(20), 2);
    let runtime = (Builder::new_multi_thread().worker_threads(2).enable_all())
        .enable_metrics_poll_time_histogram()
        .metrics_poll_time_histogram_configuration(buckets)
        .build()?;
    runtime.block_on(check)
}

/// The interval in which `work` is done. It ends when the workers are idle, and have counted all.
async fn during(work: impl Future<Output = Result<()>>) -> Result<RuntimeMetrics> {
    let handle = Handle::current();
    let mut intervals = RuntimeMonitor::new(&handle).intervals();
    work.await?;
    let metrics = handle.metrics();
    while metrics.num_idle_workers() < 2
        || metrics.num_retaken_threads() > 0
        || metrics.num_blocking_threads() > metrics.num_idle_blocking_threads()
    {
        std::thread::yield_now();
    }
    Ok(intervals.next().expect("intervals have no end"))
}

fn counts(interval: &RuntimeMetrics) -> Vec<u64> {
    interval.poll_time_histogram.as_counts()
}

async fn polls() -> Result<()> {
    let interval = during(support::at_once(100, |_| async {
        task::yield_now().await;
        Ok(())
    }))
    .await?;
    assert_eq!(interval.workers_count, 2);
    assert_eq!(interval.total_polls_count, 200);
    assert_eq!(counts(&interval).iter().sum::<u64>(), 200);
    let schedules = interval.num_remote_schedules + interval.total_local_schedule_count;
    assert_eq!(schedules, 200);
    assert!(interval.num_remote_schedules >= 100);
    assert!(interval.mean_poll_duration > Duration::ZERO);
    Ok(())
}

async fn a_slow_poll() -> Result<()> {
    let slow = async { std::thread::sleep(Duration::from_millis(25)) };
    let interval = during(async { Ok(tokio::spawn(slow).await?) }).await?;
    assert_eq!(counts(&interval), [0, 1]);
    Ok(())
}

async fn sockets() -> Result<()> {
    let interval = during(async {
        let (listener, address) = listen().await?;
        let (mut client, (mut server, _)) =
            tokio::try_join!(TcpStream::connect(address), listener.accept())?;
        tokio::try_join!(server.read_u8(), client.write_u8(1))?;
        Ok(())
    })
    .await?;
    assert!(interval.io_driver_ready_count >= 1);
    Ok(())
}

async fn budget() -> Result<()> {
    let spend = async {
        for _ in 0..3 * 128 + 1 {
            coop::consume_budget().await;
        }
    };
    let interval = during(async { Ok(tokio::spawn(spend).await?) }).await?;
    assert_eq!(interval.budget_forced_yield_count, 3);
    assert_eq!(interval.total_polls_count, 4);
    Ok(())
}

async fn closures() -> Result<()> {
    let interval = during(async {
        for _ in 0..100 {
            task::spawn_blocking(|| ()).await?;
        }
        Ok(())
    })
    .await?;
    assert_eq!(interval.total_polls_count, 0);
    assert!(interval.idle_blocking_threads_count >= 1);
    Ok(())
}

async fn one_task() -> Result<()> {
    let monitor = TaskMonitor::new();
    tokio::spawn(monitor.instrument(task::yield_now())).await?;
    assert_eq!(monitor.cumulative().total_poll_count, 2);
    Ok(())
}
