//! OpenTelemetry's tokio instrumentation: what it exports has to match the work that was done.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use tokio::runtime::Builder;

fn main() -> Result<()> {
    support::assert_on_gmp();
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder()
        .with_periodic_exporter(exporter.clone())
        .build();
    opentelemetry::global::set_meter_provider(provider.clone());

    let runtime = (Builder::new_multi_thread().worker_threads(2).enable_all())
        .enable_metrics_poll_time_histogram()
        .build()?;
    opentelemetry_instrumentation_tokio::observe_runtime(runtime.handle());
    runtime.block_on(async {
        drop(support::listen().await?);
        support::at_once(50, |_| async { Ok(()) }).await
    })?;
    // After the shutdown no worker has anything left to count.
    drop(runtime);

    provider.force_flush()?;
    let totals = totals(&exporter)?;
    println!("{totals:#?}");
    for (name, expected) in [
        ("tokio.workers", 2),
        ("tokio.alive_tasks", 0),
        ("tokio.spawned_tasks_count", 50),
        ("tokio.remote_schedules", 50),
        ("tokio.worker.polls", 50),
        ("tokio.worker.poll_time_bucket", 50),
        ("tokio.worker.local_schedules", 0),
        ("tokio.blocking_threads", 0),
        ("tokio.io_driver.fd_registrations", 1),
        ("tokio.io_driver.fd_deregistrations", 1),
    ] {
        assert_eq!(totals.get(name), Some(&expected), "{name}");
    }
    Ok(())
}

/// For each instrument of whole numbers, the sum of its points in the last export. A histogram's
/// buckets are exported cumulatively, so of those only each worker's last one counts.
fn totals(exporter: &InMemoryMetricExporter) -> Result<BTreeMap<String, u64>> {
    let exports = exporter.get_finished_metrics()?;
    let last = exports.last().context("nothing was exported")?;
    let mut totals = BTreeMap::new();
    for metric in last.scope_metrics().flat_map(|scope| scope.metrics()) {
        let total = match metric.data() {
            AggregatedMetrics::U64(MetricData::Sum(sum)) => {
                sum.data_points().map(|it| it.value()).sum()
            }
            AggregatedMetrics::U64(MetricData::Gauge(gauge)) => (gauge.data_points())
                .filter(|it| {
                    it.attributes()
                        .all(|it| it.key.as_str() != "le" || it.value.as_str() == "+Inf")
                })
                .map(|it| it.value())
                .sum(),
            _ => continue,
        };
        totals.insert(metric.name().to_owned(), total);
    }
    Ok(totals)
}
