use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use gmp::runtime::{
    Builder, HistogramConfiguration, HistogramScale, InvalidHistogramConfiguration, LogHistogram,
};
use gmp::sync::oneshot;
use gmp::task::{self, coop};

use super::{with_each_builder, workers};
use crate::support::{panic_message, watchdog};

fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        thread::yield_now();
    }
}

#[test]
fn spawns_and_wakes_are_local_or_remote_by_the_thread_that_makes_them() {
    with_each_builder(|builder| {
        let runtime = builder.build().unwrap();
        let ((wake, wait), (start, started)) = (oneshot::channel(), oneshot::channel());
        // One remote spawn, two local ones, and a local wake.
        let task = runtime.spawn(async {
            gmp::spawn(async {});
            task::yield_now().await;
            gmp::spawn(async { start.send(()) });
            wait.await
        });
        runtime.block_on(started).unwrap();
        thread::spawn(|| wake.send(())).join().unwrap().unwrap();
        runtime.block_on(task).unwrap().unwrap();
        let metrics = runtime.metrics();
        assert_eq!(metrics.spawned_tasks_count(), 3);
        assert_eq!(metrics.remote_schedule_count(), 2);
        assert_eq!(metrics.worker_local_schedule_count(0), 3);
        assert_eq!(metrics.worker_poll_count(0), 5);
    });
}

#[test]
fn a_closure_is_no_poll_and_its_thread_counts_until_it_ends() {
    with_each_builder(|builder| {
        let runtime = builder
            .enable_metrics_poll_time_histogram()
            .build()
            .unwrap();
        let metrics = runtime.metrics();
        let threads = || {
            [
                metrics.num_blocking_threads(),
                metrics.num_idle_blocking_threads(),
            ]
        };
        assert_eq!(threads(), [0, 0]);
        let (release, released) = mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());
        assert_eq!(threads(), [1, 0]);
        drop(release);
        wait_until(|| threads() == [1, 1]);

        // Most of these run on the worker, once their line is known to be quick.
        let calls = async {
            for _ in 0..200 {
                task::spawn_blocking(|| ()).await.unwrap();
            }
        };
        runtime.block_on(runtime.spawn(calls)).unwrap();
        drop(runtime);
        let timed = (0..10).map(|bucket| metrics.poll_time_histogram_bucket_count(0, bucket));
        assert_eq!(metrics.worker_poll_count(0), timed.sum::<u64>());
        assert_eq!(threads(), [0, 0]);
    });
}

#[test]
fn forced_yields_are_counted_in_tasks_and_in_block_on() {
    async fn overspend() {
        for _ in 0..=128 {
            coop::consume_budget().await;
        }
        task::yield_now().await;
    }
    with_each_builder(|builder| {
        let runtime = builder.build().unwrap();
        runtime.block_on(overspend());
        runtime.handle().block_on(overspend());
        runtime.block_on(runtime.spawn(overspend())).unwrap();
        assert_eq!(runtime.metrics().budget_forced_yield_count(), 3);
    });
}

#[test]
fn a_worker_names_the_thread_that_polls_for_it() {
    with_each_builder(|builder| {
        let runtime = builder.build().unwrap();
        let metrics = runtime.metrics();
        let check = async move { metrics.worker_thread_id(0) == Some(thread::current().id()) };
        assert!(runtime.block_on(runtime.spawn(check)).unwrap());
    });
}

#[test]
fn only_a_wake_that_finds_no_task_is_a_noop() {
    watchdog(|| {
        let runtime = workers(1).build().unwrap();
        let metrics = runtime.metrics();
        let parked = |times| wait_until(|| metrics.worker_park_count(0) >= times);
        parked(1);
        assert_eq!(metrics.worker_noop_count(0), 1);
        for round in 2..6 {
            runtime.block_on(runtime.spawn(async {})).unwrap();
            parked(round);
            wait_until(|| metrics.num_idle_workers() == 1);
        }
        assert!(metrics.worker_noop_count(0) < metrics.worker_park_count(0));
        assert!(metrics.worker_mean_poll_time(0) > Duration::ZERO);
    });
}

#[test]
fn each_task_that_is_stolen_counts() {
    watchdog(|| {
        let runtime = workers(2).disable_lifo_slot().build().unwrap();
        // This keeps its worker until the other has taken and run all ten.
        let victim = runtime.spawn(async {
            let (done, all_done) = mpsc::channel::<()>();
            for done in vec![done; 10] {
                gmp::spawn(async { drop(done) });
            }
            all_done.recv().unwrap_err();
            gmp::runtime::worker_index().unwrap()
        });
        let thief = 1 - runtime.block_on(victim).unwrap();
        assert_eq!(runtime.metrics().worker_steal_count(thief), 10);
    });
}

#[test]
fn a_current_thread_runtime_shows_its_queue() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let depth = || runtime.metrics().worker_local_queue_depth(0);
    runtime.block_on(async {
        let tasks = [(); 3].map(|()| gmp::spawn(async {}));
        assert_eq!(depth(), 3);
        futures::future::join_all(tasks).await;
        assert_eq!(depth(), 0);
    });
}

#[test]
fn descriptors_and_their_events_are_counted() {
    with_each_builder(|builder| {
        let runtime = builder.build().unwrap();
        let metrics = runtime.metrics();
        let counts = || {
            [
                metrics.io_driver_fd_registered_count(),
                metrics.io_driver_fd_deregistered_count(),
            ]
        };
        runtime.block_on(async {
            let socket = gmp::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
            assert_eq!(counts(), [1, 0]);
            socket
                .send_to(b"x", socket.local_addr().unwrap())
                .await
                .unwrap();
            socket.readable().await.unwrap();
        });
        assert_eq!(counts(), [1, 1]);
        assert!((1..=3).contains(&metrics.io_driver_ready_count()));
    });
}

#[test]
fn a_slow_poll_lands_in_the_last_bucket() {
    const WIDTH: Duration = Duration::from_millis(2);
    with_each_builder(|builder| {
        builder.metrics_poll_time_histogram_configuration(HistogramConfiguration::linear(WIDTH, 3));
        let off = builder.build().unwrap().metrics();
        assert_eq!(off.poll_time_histogram_num_buckets(), 0);
        assert!(off.poll_time_histogram_bucket_range(7).is_empty());

        let runtime = builder
            .enable_metrics_poll_time_histogram()
            .build()
            .unwrap();
        let metrics = runtime.metrics();
        runtime
            .block_on(runtime.spawn(async { thread::sleep(2 * WIDTH) }))
            .unwrap();
        drop(runtime);
        let count = |bucket| metrics.poll_time_histogram_bucket_count(0, bucket);
        assert_eq!([0, 1, 2].map(count), [0, 0, 1]);
        assert_eq!(
            metrics.poll_time_histogram_bucket_range(1),
            WIDTH..2 * WIDTH
        );
        assert!(panic_message(|| count(3)).contains("no bucket 3"));
    });
}

#[test]
#[allow(deprecated)]
fn the_old_settings_add_up_in_any_order() {
    let runtime = Builder::new_current_thread()
        .metrics_poll_count_histogram_resolution(Duration::from_nanos(900))
        .metrics_poll_count_histogram_scale(HistogramScale::Log)
        .metrics_poll_count_histogram_buckets(4)
        .enable_metrics_poll_count_histogram()
        .build()
        .unwrap();
    let start = |bucket| {
        runtime
            .metrics()
            .poll_count_histogram_bucket_range(bucket)
            .start
    };
    assert_eq!(
        [0, 1, 2, 3].map(|it| start(it).as_nanos()),
        [0, 1024, 2048, 4096]
    );
}

#[test]
fn a_log_histogram_says_what_it_needs_and_refuses_nonsense() {
    let mut octaves = (LogHistogram::builder().precision_exact(0))
        .min_value(Duration::from_nanos(9))
        .max_value(Duration::from_nanos(100));
    assert_eq!(octaves.max_buckets(6).unwrap().max_value(), 128);
    let InvalidHistogramConfiguration::TooManyBuckets {
        required_bucket_count,
    } = octaves.max_buckets(5).unwrap_err();
    assert_eq!(required_bucket_count, 6);
    assert_eq!(
        octaves.max_error(0.1).build(),
        octaves.precision_exact(4).build()
    );
    assert_eq!(
        octaves.max_value(Duration::MAX).build().max_value(),
        u64::MAX
    );
    assert!(panic_message(|| octaves.max_error(f64::NAN)).contains("max_error"));
    assert!(panic_message(|| HistogramConfiguration::linear(Duration::ZERO, 1)).contains("wider"));
    assert!(
        panic_message(|| HistogramConfiguration::linear(Duration::MAX, 0)).contains("one bucket")
    );
}

#[test]
fn one_thread_has_no_mean_poll_time() {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(runtime.spawn(async {})).unwrap();
    assert_eq!(runtime.metrics().worker_mean_poll_time(0), Duration::ZERO);
}
