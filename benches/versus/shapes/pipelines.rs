//! Items that flow one way, through channels and streams.

use futures::{StreamExt, stream};

use super::harness::{spawn_each, start, sum, sum_below};
use super::rt::sync::mpsc;
use super::rt::{self, task::JoinSet};
use crate::shape::Job;

/// `stages` tasks in a row, this one last. Each works on every item.
pub async fn chain(job: Job, stages: u64) {
    let (source, mut last) = mpsc::channel(16);
    start(async move {
        for item in 0..job.items {
            source.send(job.work.on(item)).await.unwrap();
        }
    });
    for _ in 2..stages {
        let (output, next) = mpsc::channel(16);
        let mut input = std::mem::replace(&mut last, next);
        start(async move {
            while let Some(item) = input.recv().await {
                output.send(job.work.on(item)).await.unwrap();
            }
        });
    }
    for item in 0..job.items {
        assert_eq!(job.work.on(last.recv().await.unwrap()), item);
    }
    assert_eq!(last.recv().await, None);
}

/// Six tasks in a row, which each read a channel as a stream, and map it into the next channel.
pub async fn stream_stages(job: Job) {
    const STAGES: u64 = 6;
    let mut items = stream::iter(0..job.items).boxed();
    for _ in 0..STAGES {
        let (output, mut next) = mpsc::channel(64);
        let mut mapped = items.map(move |item| job.work.on(item) + 1);
        start(async move {
            while let Some(item) = mapped.next().await {
                output.send(item).await.unwrap();
            }
        });
        items = stream::poll_fn(move |cx| next.poll_recv(cx)).boxed();
    }
    let total = items
        .fold(0, |total, item| async move { total + item })
        .await;
    assert_eq!(total, sum_below(job.items) + STAGES * job.items);
}

/// Four tasks produce, and the caller works on what they send.
pub async fn gather(job: Job) {
    const PRODUCERS: u64 = 4;
    let each = job.share(PRODUCERS);
    let (sender, mut results) = mpsc::channel(64);
    let producers = spawn_each(PRODUCERS, move |_| {
        let sender = sender.clone();
        async move {
            for item in 0..each {
                sender.send(job.work.on(item)).await.unwrap();
            }
            each
        }
    });
    let mut total = 0;
    while let Some(item) = results.recv().await {
        total += job.work.on(item);
    }
    assert_eq!(total, PRODUCERS * sum_below(each));
    assert_eq!(sum(producers).await, job.items);
}

pub async fn bounded_join_set(job: Job) {
    let mut running = JoinSet::new();
    let mut total = 0;
    for item in 0..job.items {
        if running.len() == 16 {
            total += running.join_next().await.unwrap().unwrap();
        }
        running.spawn(async move { job.work.on(item) });
    }
    while let Some(item) = running.join_next().await {
        total += item.unwrap();
    }
    assert_eq!(total, sum_below(job.items));
}

/// A parallel map that keeps the order.
pub async fn ordered_stream(job: Job) {
    let mut results = stream::iter(0..job.items)
        .map(|item| rt::spawn(async move { job.work.on(item) }))
        .buffered(8);
    for item in 0..job.items {
        assert_eq!(results.next().await.unwrap().unwrap(), item);
    }
}
