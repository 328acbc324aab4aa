//! Where a shape's body runs, and the stopwatch.

use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::rt;
use super::rt::runtime::{Builder, Runtime};
use super::rt::task::{JoinHandle, LocalSet};
use crate::os;
use crate::shape::{Job, Sample};

/// Each timed run follows an untimed one on the same runtime, this many times smaller.
const WARM_UP_DIVISOR: u64 = 5;

/// The pause before each reading of the CPU clock. Linux counts another thread's time only when
/// that thread sleeps or at the next tick, which could miss a fifth of a sample.
const SETTLE: Duration = Duration::from_micros(300);

pub fn runtime(job: Job) -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(job.procs).enable_all();
    builder.build().expect("the runtime starts")
}

pub fn current_thread() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_all().build().expect("the runtime starts")
}

/// Times `body` on this thread, after a warm-up.
pub fn time(job: Job, body: &mut dyn FnMut(Job)) -> Sample {
    let cpu_clock = || {
        thread::sleep(SETTLE);
        os::usage().map_or(Duration::ZERO, |usage| usage.cpu)
    };
    let items = (job.items / job.grain).div_ceil(WARM_UP_DIVISOR) * job.grain;
    body(Job { items, ..job });

    let cpu_before = cpu_clock();
    let began = Instant::now();
    body(job);
    let wall = began.elapsed();
    let cpu = cpu_clock() - cpu_before;
    let [wall, cpu] = [wall, cpu].map(|time| time.as_nanos() as f64 / job.items as f64);
    Sample {
        wall,
        cpu,
        p99: 0.0,
    }
}

/// Boxed, so that `block_on` is compiled once for all shapes.
fn time_root<'a>(
    runtime: &Runtime,
    job: Job,
    body: &dyn Fn(Job) -> LocalBoxFuture<'a, ()>,
) -> Sample {
    time(job, &mut |job| runtime.block_on(async { body(job).await }))
}

/// Times `body` as the root future of `runtime`.
pub fn on<F: Future<Output = ()>>(runtime: &Runtime, job: Job, body: impl Fn(Job) -> F) -> Sample {
    time_root(runtime, job, &|job| body(job).boxed_local())
}

pub fn in_main<F: Future<Output = ()>>(job: Job, body: impl Fn(Job) -> F) -> Sample {
    on(&runtime(job), job, body)
}

pub fn in_task<F>(job: Job, body: impl Fn(Job) -> F) -> Sample
where
    F: Future<Output = ()> + Send + 'static,
{
    in_main(job, |job| start(body(job)).map(Result::unwrap))
}

pub fn on_one_thread<F: Future<Output = ()>>(job: Job, body: impl Fn(Job) -> F) -> Sample {
    on(&current_thread(), job, body)
}

pub fn in_local_set<F: Future<Output = ()>>(job: Job, body: impl Fn(Job) -> F) -> Sample {
    let set = LocalSet::new();
    on(&current_thread(), job, |job| set.run_until(body(job)))
}

/// Spawns a task that lives through many items. It is boxed, since a `spawn` for each type of
/// future makes the benchmark slow to build. A task for one item uses `rt::spawn` itself.
pub fn start<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    rt::spawn(task.boxed())
}

/// Starts `count` tasks.
pub fn spawn_each<F>(count: u64, task: impl FnMut(u64) -> F) -> Vec<JoinHandle<u64>>
where
    F: Future<Output = u64> + Send + 'static,
{
    (0..count).map(task).map(start).collect()
}

/// Joins the tasks, and adds up what they return.
pub async fn sum(tasks: Vec<JoinHandle<u64>>) -> u64 {
    let mut total = 0;
    for task in tasks {
        total += task.await.unwrap();
    }
    total
}

/// `0 + 1 + … + (count - 1)`.
pub fn sum_below(count: u64) -> u64 {
    count * (count - 1) / 2
}

/// A file of `length` bytes, in the page cache.
pub fn file_of(length: usize) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, vec![b'g'; length]).unwrap();
    file
}
