//! A runtime's counters.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Handle;
use crate::sched::{P, Sched};

/// A live view of what a runtime is doing.
///
/// Each method reads the present value, without stopping anything, so two values need not be from
/// the same instant. A `worker` is the index of a P. Its counts stay with it when it moves to
/// another thread, and can still be read after [`Handle::set_max_procs`] has retired it.
///
/// # Panics
/// Each method that takes a `worker` panics if the runtime has never had one of that index.
///
/// ```
/// let runtime = gmp::runtime::Runtime::new()?;
/// let _task = runtime.spawn(std::future::pending::<()>());
/// assert_eq!(runtime.metrics().num_alive_tasks(), 1);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuntimeMetrics {
    pub(super) handle: Handle,
}

impl RuntimeMetrics {
    pub(super) fn sched(&self) -> &Sched {
        &self.handle.sched
    }

    #[track_caller]
    pub(super) fn p(&self, worker: usize) -> &P {
        match self.sched().p(worker) {
            Some(p) => p,
            None => panic!(
                "there is no worker {worker}: `num_workers` is {}",
                self.num_workers()
            ),
        }
    }

    /// The number of workers. Only [`Handle::set_max_procs`] changes it. While the process may use
    /// fewer cores than at the start, some of them stay idle.
    pub fn num_workers(&self) -> usize {
        (self.handle.explored_workers()).unwrap_or_else(|| self.sched().workers())
    }

    /// The tasks that have been spawned and have not ended. Blocking closures and the tasks of a
    /// `LocalSet` are not counted.
    pub fn num_alive_tasks(&self) -> usize {
        self.sched().alive()
    }

    /// The threads that the runtime has started and that have not ended, its monitor among them.
    pub fn num_threads(&self) -> usize {
        self.sched().thread_count()
    }

    /// The threads that hold a worker with no task, and look for one to steal.
    pub fn num_spinning_threads(&self) -> usize {
        self.sched().census().spinning_ms
    }

    /// The threads that sleep until there is work for them.
    pub fn num_idle_threads(&self) -> usize {
        self.sched().census().parked_ms
    }

    /// All threads beyond one for each worker, busy or idle, but for the monitor.
    pub fn num_blocking_threads(&self) -> usize {
        self.sched().extra_ms().0
    }

    /// Those of [`num_blocking_threads`](Self::num_blocking_threads) that sleep until they are
    /// needed.
    pub fn num_idle_blocking_threads(&self) -> usize {
        self.sched().extra_ms().1
    }

    /// The threads that are in a slow poll without a worker. They have lost it by stalling, or have
    /// taken the task from the slow queue.
    pub fn num_retaken_threads(&self) -> usize {
        self.sched().census().retaken_ms
    }

    /// The tasks that are ready, and wait for a thread because their polls have been slow.
    pub fn slow_queue_depth(&self) -> usize {
        self.sched().census().slow_gs
    }

    /// The workers that no thread holds, for lack of work.
    pub fn num_idle_workers(&self) -> usize {
        self.sched().census().idle_ps
    }

    /// The blocking closures that have not started.
    pub fn blocking_queue_depth(&self) -> usize {
        self.sched().census().waiting_closures
    }

    /// The tasks in the queue that all workers share.
    pub fn global_queue_depth(&self) -> usize {
        self.sched().global_queue_len()
    }

    /// The tasks in the worker's own ring, which leaves out the one in `run_next`. A current-thread
    /// runtime's own queue is counted only with `--cfg tokio_unstable`.
    #[track_caller]
    pub fn worker_local_queue_depth(&self, worker: usize) -> usize {
        let p = self.p(worker);
        let on_one_thread = p.meters.get().map(|it| it.driver_queue_len.load(Relaxed));
        p.queue_len() + on_one_thread.unwrap_or(0)
    }

    /// How long the worker has not been idle, and the polls that it has sent to the slow queue have run.
    #[track_caller]
    pub fn worker_total_busy_duration(&self, worker: usize) -> Duration {
        Duration::from_nanos(self.p(worker).busy_nanos())
    }

    /// How often the worker has gone idle.
    #[track_caller]
    pub fn worker_park_count(&self, worker: usize) -> u64 {
        self.worker_park_unpark_count(worker).div_ceil(2)
    }

    /// How often the worker has gone idle or been woken. It is odd while the worker is idle.
    #[track_caller]
    pub fn worker_park_unpark_count(&self, worker: usize) -> u64 {
        self.p(worker).parks_and_unparks.get()
    }

    /// The polls of tasks that the worker has begun. Blocking closures are not counted.
    #[track_caller]
    pub fn worker_poll_count(&self, worker: usize) -> u64 {
        self.p(worker).task_polls()
    }

    /// How often the worker has taken tasks from another.
    #[track_caller]
    pub fn worker_steal_operations(&self, worker: usize) -> u64 {
        self.p(worker).total(|status| status.metrics.steals.get())
    }

    /// How often the worker's ring was full, and half of it went to the global queue.
    #[track_caller]
    pub fn worker_overflow_count(&self, worker: usize) -> u64 {
        self.p(worker)
            .total(|status| status.metrics.overflows.get())
    }

    /// How often a thread has given this worker to another before an announced blocking call.
    #[track_caller]
    pub fn worker_handoff_count(&self, worker: usize) -> u64 {
        self.p(worker).total(|status| status.metrics.handoffs.get())
    }

    /// How often the monitor has taken this worker from a thread that was stuck.
    #[track_caller]
    pub fn worker_retake_count(&self, worker: usize) -> u64 {
        self.p(worker).retakes.get()
    }

    /// How often a task on this worker had to yield, because its budget was spent.
    #[track_caller]
    pub fn worker_forced_yield_count(&self, worker: usize) -> u64 {
        self.p(worker)
            .total(|status| status.metrics.forced_yields.get())
    }
}
