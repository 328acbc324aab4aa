//! Files, and calls that block, whether or not they say so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::harness::{file_of, in_task, on, runtime, spawn_each, sum, sum_below, time};
use super::rt::io::AsyncWriteExt;
use super::rt::sync::mpsc;
use super::rt::task::{spawn_blocking, yield_now};
use super::rt::{self, runtime::Runtime};
use crate::shape::{Job, Sample};
use crate::workload::percentile;

/// Runs `measure` while `tasks` tasks do nothing but `poll` and yield.
fn beside(
    runtime: &Runtime,
    tasks: usize,
    poll: impl Fn() + Copy + Send + 'static,
    measure: impl FnOnce() -> Sample,
) -> Sample {
    let stop = Arc::new(AtomicBool::new(false));
    for _ in 0..tasks {
        let stop = stop.clone();
        runtime.spawn(async move {
            while !stop.load(Relaxed) {
                poll();
                yield_now().await;
            }
        });
    }
    let sample = measure();
    stop.store(true, Relaxed);
    sample
}

pub fn main_reads_files(job: Job) -> Sample {
    const LENGTH: usize = 1024;
    let (runtime, file) = (runtime(job), &file_of(LENGTH));
    let long_poll = move || _ = job.work.of(5000).on(1);
    beside(&runtime, 2 * job.procs, long_poll, || {
        on(&runtime, job, |job| async move {
            for _ in 0..job.items {
                let content = rt::fs::read(file).await.unwrap();
                assert_eq!(job.work.on(content.len() as u64), LENGTH as u64);
            }
        })
    })
}

/// A closure reads and decodes the next block, while the task works on this one.
pub fn read_ahead(job: Job) -> Sample {
    const LENGTH: usize = 16 * 1024;
    let file = Arc::new(file_of(LENGTH));
    in_task(job, |job| {
        let file = file.clone();
        let fetch = move |block| {
            let file = file.clone();
            spawn_blocking(move || (fs::read(&*file).unwrap(), job.work.on(block)))
        };
        async move {
            let mut next = Some(fetch(0));
            for block in 0..job.items {
                let (content, fetched) = next.unwrap().await.unwrap();
                next = (block + 1 < job.items).then(|| fetch(block + 1));
                assert_eq!((content.len(), job.work.on(fetched)), (LENGTH, block));
            }
        }
    })
}

/// Requests come from outside at an even rate, and each counts from when it was sent.
pub fn beside_short_blocks(job: Job) -> Sample {
    const BLOCK: Duration = Duration::from_micros(500);
    const GAP: Duration = Duration::from_micros(100);
    let runtime = runtime(job);
    let mut delays = Vec::new();
    let mut send_requests = |job: Job| {
        let start = Instant::now();
        let request = |item| {
            thread::sleep((start + GAP * item as u32).saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            runtime.spawn(async move { (job.work.on(item), sent.elapsed()) })
        };
        let requests: Vec<_> = (0..job.items).map(request).collect();
        delays.clear();
        for (item, request) in (0..).zip(requests) {
            let (answer, delay) = runtime.block_on(request).unwrap();
            assert_eq!(answer, item);
            delays.push(delay.as_nanos() as f64);
        }
    };
    let sample = beside(
        &runtime,
        4 * job.procs,
        || thread::sleep(BLOCK),
        || time(job, &mut send_requests),
    );
    Sample {
        p99: percentile(delays, 0.99),
        ..sample
    }
}

/// Handlers pass their work to `spawn_blocking`, as for a password's hash.
pub async fn offload(job: Job) {
    const HANDLERS: u64 = 8;
    let each = job.share(HANDLERS);
    let handlers = spawn_each(HANDLERS, |_| async move {
        let mut total = 0;
        for item in 0..each {
            total += spawn_blocking(move || job.work.on(item)).await.unwrap();
        }
        total
    });
    assert_eq!(sum(handlers).await, HANDLERS * sum_below(each));
}

/// Handlers log a record for each request, and one task writes them to a file in batches.
pub fn batch_log(job: Job) -> Sample {
    const HANDLERS: u64 = 8;
    const BATCH: usize = 64;
    let log = file_of(0);
    in_task(job, |job| {
        let path = log.path().to_owned();
        async move {
            let each = job.share(HANDLERS);
            let (sender, mut records) = mpsc::channel(4 * BATCH);
            let handlers = spawn_each(HANDLERS, move |_| {
                let sender = sender.clone();
                async move {
                    for item in 0..each {
                        sender.send([job.work.on(item) as u8; 32]).await.unwrap();
                    }
                    each
                }
            });
            let mut options = rt::fs::OpenOptions::new();
            let mut file = options.append(true).open(path).await.unwrap();
            let before = file.metadata().await.unwrap().len();
            let mut batch = Vec::new();
            while records.recv_many(&mut batch, BATCH).await > 0 {
                file.write_all(batch.as_flattened()).await.unwrap();
                batch.clear();
            }
            file.flush().await.unwrap();
            assert_eq!(sum(handlers).await, job.items);
            assert_eq!(
                file.metadata().await.unwrap().len() - before,
                32 * job.items
            );
        }
    })
}
