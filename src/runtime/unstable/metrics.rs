//! The rest of tokio's counters.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;
use std::time::Duration;

use crate::observe::Counter;
use crate::observe::histogram::{Buckets, Histogram};
use crate::runtime::RuntimeMetrics;

/// Counters that need `--cfg tokio_unstable`.
impl RuntimeMetrics {
    /// The tasks that have ever been spawned, on the terms of
    /// [`num_alive_tasks`](Self::num_alive_tasks).
    pub fn spawned_tasks_count(&self) -> u64 {
        let on_workers = (self.sched().ps()).map(|p| p.total(|it| it.metrics.spawned.get()));
        self.sched().remote_spawns() + on_workers.sum::<u64>()
    }

    /// How often a task has been spawned or woken by a thread that held no worker.
    pub fn remote_schedule_count(&self) -> u64 {
        self.sched().remote_spawns() + self.sched().meters.remote_wakes.load(Relaxed)
    }

    /// How often a task has been spawned or woken by the thread that held the worker.
    #[track_caller]
    pub fn worker_local_schedule_count(&self, worker: usize) -> u64 {
        (self.p(worker)).total(|it| it.metrics.spawned.get() + Counter::get(&it.metrics.woken))
    }

    /// How often a task, or a future in `block_on`, had to yield because its budget was spent.
    pub fn budget_forced_yield_count(&self) -> u64 {
        let on_workers = (self.sched().ps()).map(|p| p.total(|it| it.metrics.forced_yields.get()));
        self.sched().meters.forced_without_p.load(Relaxed) + on_workers.sum::<u64>()
    }

    /// The thread that holds the worker, or held it last. `None` if none has yet.
    ///
    /// A worker may be on another thread after each time that it was idle or its task blocked.
    #[track_caller]
    pub fn worker_thread_id(&self, worker: usize) -> Option<ThreadId> {
        self.p(worker).meters.thread.load()
    }

    /// How often the worker has gone idle without having polled anything since the time before.
    #[track_caller]
    pub fn worker_noop_count(&self, worker: usize) -> u64 {
        self.p(worker).meters.idle_without_polls.get()
    }

    /// The tasks that the worker has taken from others.
    #[track_caller]
    pub fn worker_steal_count(&self, worker: usize) -> u64 {
        self.p(worker).total(|it| Counter::get(&it.metrics.stolen))
    }

    /// A moving average of how long the worker's polls take, in which recent ones weigh most. As on
    /// tokio, it is zero on a current-thread runtime.
    #[track_caller]
    pub fn worker_mean_poll_time(&self, worker: usize) -> Duration {
        let status = &self.p(worker).ownership.current_queue().status;
        Duration::from_nanos(status.mean_poll.load(Relaxed))
    }

    /// The sockets, pipes and other descriptors that have ever been registered.
    #[cfg(feature = "net")]
    pub fn io_driver_fd_registered_count(&self) -> u64 {
        self.sched().netpoller().counts().registered.load(Relaxed)
    }

    /// Those that are registered no longer.
    #[cfg(feature = "net")]
    pub fn io_driver_fd_deregistered_count(&self) -> u64 {
        self.sched().netpoller().counts().deregistered.load(Relaxed)
    }

    /// The events that the OS has reported for them.
    #[cfg(feature = "net")]
    pub fn io_driver_ready_count(&self) -> u64 {
        self.sched().netpoller().counts().events.load(Relaxed)
    }

    /// The old name of [`num_alive_tasks`](Self::num_alive_tasks).
    #[deprecated = "use `num_alive_tasks`"]
    pub fn active_tasks_count(&self) -> usize {
        self.num_alive_tasks()
    }
}

/// Defines the four methods that read one kind of histogram.
macro_rules! histogram {
    ($kind:ident, $what:literal: $enabled:ident, $len:ident, $range:ident, $count:ident) => {
        impl RuntimeMetrics {
            #[doc = concat!("Whether the builder has enabled the histogram of ", $what, ".")]
            pub fn $enabled(&self) -> bool {
                self.sched().meters.$kind.is_some()
            }

            /// The number of its buckets, or zero if it is not enabled.
            pub fn $len(&self) -> usize {
                self.sched().meters.$kind.as_ref().map_or(0, Buckets::len)
            }

            /// The durations that belong in the bucket. The range is empty if the histogram is not
            /// enabled.
            ///
            /// # Panics
            /// If it is enabled, and has no such bucket.
            #[track_caller]
            pub fn $range(&self, bucket: usize) -> Range<Duration> {
                range(&self.sched().meters.$kind, bucket)
            }

            /// How many of the worker's polls are in the bucket, or zero if the histogram is not
            /// enabled.
            ///
            /// # Panics
            /// If it is enabled, and has no such bucket.
            #[track_caller]
            pub fn $count(&self, worker: usize, bucket: usize) -> u64 {
                count(
                    &self.sched().meters.$kind,
                    &self.p(worker).meters.$kind,
                    bucket,
                )
            }
        }
    };
}

histogram!(poll_times, "poll times":
    poll_time_histogram_enabled,
    poll_time_histogram_num_buckets,
    poll_time_histogram_bucket_range,
    poll_time_histogram_bucket_count
);

#[cfg(feature = "schedule-latency")]
histogram!(latencies, "the times for which tasks were ready before their polls":
    schedule_latency_histogram_enabled,
    schedule_latency_histogram_num_buckets,
    schedule_latency_histogram_bucket_range,
    schedule_latency_histogram_bucket_count
);

#[track_caller]
fn range(buckets: &Option<Buckets>, bucket: usize) -> Range<Duration> {
    let nanos = match buckets.as_ref().map(|it| (it.range(bucket), it.len())) {
        None => 0..0,
        Some((Some(nanos), _)) => nanos,
        Some((None, len)) => panic!("there is no bucket {bucket}: the histogram has {len}"),
    };
    Duration::from_nanos(nanos.start)..Duration::from_nanos(nanos.end)
}

#[track_caller]
fn count(buckets: &Option<Buckets>, histogram: &Histogram, bucket: usize) -> u64 {
    let _exists = range(buckets, bucket);
    histogram.count(bucket)
}

/// Defines names that tokio has retired and hidden, but that libraries still call.
macro_rules! renamed {
    ($($old:ident => $new:ident($($argument:ident),*) -> $output:ty;)*) => {
        impl RuntimeMetrics {$(
            #[doc(hidden)]
            #[deprecated = concat!("use `", stringify!($new), "`")]
            #[track_caller]
            pub fn $old(&self, $($argument: usize),*) -> $output {
                self.$new($($argument),*)
            }
        )*}
    };
}

renamed! {
    injection_queue_depth => global_queue_depth() -> usize;
    poll_count_histogram_enabled => poll_time_histogram_enabled() -> bool;
    poll_count_histogram_num_buckets => poll_time_histogram_num_buckets() -> usize;
    poll_count_histogram_bucket_range => poll_time_histogram_bucket_range(bucket) -> Range<Duration>;
    poll_count_histogram_bucket_count => poll_time_histogram_bucket_count(worker, bucket) -> u64;
}
