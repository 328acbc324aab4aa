//! Work that is shared out among tasks, and resources that tasks take turns at.

use std::collections::VecDeque;
use std::sync::{self, Arc};

use futures::future::join_all;

use super::actors::PATIENCE;
use super::harness::{spawn_each, start, sum, sum_below};
use super::rt::io::{AsyncReadExt, AsyncWriteExt, duplex};
use super::rt::sync::{Barrier, Mutex, Notify, RwLock, Semaphore, mpsc};
use super::rt::{self, time::timeout};
use crate::shape::Job;

/// Eight workers share one receiver behind a lock.
pub async fn shared_receiver(job: Job) {
    let (queue, jobs) = mpsc::channel(32);
    let jobs = Arc::new(Mutex::new(jobs));
    let workers = spawn_each(8, |_| {
        let jobs = jobs.clone();
        async move {
            let mut total = 0;
            loop {
                let Some(item) = jobs.lock().await.recv().await else {
                    return total;
                };
                total += job.work.on(item);
            }
        }
    });
    for item in 0..job.items {
        queue.send(item).await.unwrap();
    }
    drop(queue);
    assert_eq!(sum(workers).await, sum_below(job.items));
}

/// A bounded queue made of a std lock and two `Notify`s, with four tasks at each end.
pub async fn notify_queue(job: Job) {
    const TASKS: u64 = 4;
    const CAPACITY: usize = 8;

    #[derive(Default)]
    struct Queue {
        items: sync::Mutex<VecDeque<u64>>,
        filled: Notify,
        drained: Notify,
    }

    /// Waits on `wanted` until `step` succeeds, and then tells the other end.
    async fn retry<T>(wanted: &Notify, caused: &Notify, step: impl Fn() -> Option<T>) -> T {
        loop {
            let mut notified = std::pin::pin!(wanted.notified());
            notified.as_mut().enable();
            if let Some(result) = step() {
                caused.notify_one();
                return result;
            }
            notified.await;
        }
    }

    let each = job.share(TASKS);
    let queue = Arc::new(Queue::default());
    let producers = spawn_each(TASKS, |_| {
        let queue = queue.clone();
        async move {
            for item in (0..each).map(|item| job.work.on(item)) {
                let push = || {
                    let mut items = queue.items.lock().unwrap();
                    (items.len() < CAPACITY).then(|| items.push_back(item))
                };
                retry(&queue.drained, &queue.filled, push).await;
            }
            each
        }
    });
    let consumers = spawn_each(TASKS, |_| {
        let queue = queue.clone();
        async move {
            let mut total = 0;
            for _ in 0..each {
                let pop = || queue.items.lock().unwrap().pop_front();
                total += job.work.on(retry(&queue.filled, &queue.drained, pop).await);
            }
            total
        }
    });
    assert_eq!(sum(producers).await, job.items);
    assert_eq!(sum(consumers).await, TASKS * sum_below(each));
}

/// Readers work under the lock. One access in 32 is a write.
pub async fn rwlock_cache(job: Job) {
    const TASKS: u64 = 16;
    const WRITE_EVERY: u64 = 32;
    let each = job.share(TASKS);
    let version = Arc::new(RwLock::new(0));
    let tasks = spawn_each(TASKS, |task| {
        let version = version.clone();
        async move {
            let mut seen = 0;
            for item in task * each..(task + 1) * each {
                if item % WRITE_EVERY == 0 {
                    *version.write().await += 1;
                } else {
                    let current = version.read().await;
                    assert!(job.work.on(*current) >= seen);
                    seen = *current;
                }
            }
            each
        }
    });
    assert_eq!(sum(tasks).await, job.items);
    assert_eq!(*version.read().await, job.items.div_ceil(WRITE_EVERY));
}

/// Each page that is fetched links to two more. A semaphore bounds the fetches.
pub async fn crawler(job: Job) {
    let limit = Arc::new(Semaphore::new(16));
    let (found, mut frontier) = mpsc::unbounded_channel();
    found.send(0).unwrap();
    let mut fetches = Vec::new();
    for _ in 0..job.items {
        let page = frontier.recv().await.unwrap();
        let permit = limit.clone().acquire_owned().await.unwrap();
        let found = found.clone();
        fetches.push(rt::spawn(async move {
            job.work.on(page);
            for link in [2 * page + 1, 2 * page + 2] {
                if link < job.items {
                    found.send(link).unwrap();
                }
            }
            drop(permit);
            page
        }));
    }
    assert_eq!(sum(fetches).await, sum_below(job.items));
}

/// Each request asks four shards at once, under a timeout. An item is one shard's answer.
pub async fn scatter_gather(job: Job) {
    const CLIENTS: u64 = 2;
    const SHARDS: u64 = 4;
    let requests = job.share(CLIENTS * SHARDS);
    let clients = spawn_each(CLIENTS, |_| async move {
        for _ in 0..requests {
            let shards = (0..SHARDS).map(|shard| rt::spawn(async move { job.work.on(shard) }));
            let answers = timeout(PATIENCE, join_all(shards)).await.unwrap();
            assert!(answers.into_iter().map(Result::unwrap).eq(0..SHARDS));
        }
        requests * SHARDS
    });
    assert_eq!(sum(clients).await, job.items);
}

/// Handlers take turns at four connections, whose far ends do the work.
pub async fn connection_pool(job: Job) {
    const HANDLERS: u64 = 16;
    const CONNECTIONS: usize = 4;
    let connect = |_| {
        let (near, mut far) = duplex(1024);
        start(async move {
            while let Ok(query) = far.read_u64().await {
                far.write_u64(job.work.on(query)).await.unwrap();
            }
        });
        near
    };
    let idle = sync::Mutex::new(Vec::from_iter((0..CONNECTIONS).map(connect)));
    let pool = Arc::new((Semaphore::new(CONNECTIONS), idle));
    let each = job.share(HANDLERS);
    let handlers = spawn_each(HANDLERS, |_| {
        let pool = pool.clone();
        async move {
            let (permits, idle) = &*pool;
            for query in 0..each {
                let _permit = timeout(PATIENCE, permits.acquire()).await.unwrap().unwrap();
                let mut connection = idle.lock().unwrap().pop().unwrap();
                connection.write_u64(query).await.unwrap();
                assert_eq!(connection.read_u64().await.unwrap(), query);
                idle.lock().unwrap().push(connection);
            }
            each
        }
    });
    assert_eq!(sum(handlers).await, job.items);
}

/// 64 handlers look in one cache. On a miss, one in four, they take one of eight connections for
/// the query, and store what it gives.
pub async fn pool_and_cache(job: Job) {
    const HANDLERS: u64 = 64;
    const CONNECTIONS: usize = 8;
    const SLOTS: usize = 256;
    const REQUESTS_PER_KEY: u64 = 4;
    let shared = Arc::new((Semaphore::new(CONNECTIONS), Mutex::new([None; SLOTS])));
    let each = job.share(HANDLERS);
    let handlers = spawn_each(HANDLERS, |handler| {
        let shared = shared.clone();
        async move {
            let (pool, cache) = &*shared;
            for request in 0..each {
                let key = request / REQUESTS_PER_KEY * HANDLERS + handler;
                let slot = key as usize % SLOTS;
                if cache.lock().await[slot] != Some(key) {
                    let connection = pool.acquire().await.unwrap();
                    // The query's round trip.
                    rt::task::yield_now().await;
                    drop(connection);
                    cache.lock().await[slot] = Some(key);
                }
                assert_eq!(job.work.on(key), key);
            }
            each
        }
    });
    assert_eq!(sum(handlers).await, job.items);
}

/// A simulation whose eight parts all finish one step before any starts the next.
pub async fn phases(job: Job) {
    const PARTS: u64 = 8;
    let steps = job.share(PARTS);
    let barrier = Arc::new(Barrier::new(PARTS as usize));
    let parts = spawn_each(PARTS, |_| {
        let barrier = barrier.clone();
        async move {
            let mut led = 0;
            for step in 0..steps {
                job.work.on(step);
                led += u64::from(barrier.wait().await.is_leader());
            }
            led
        }
    });
    assert_eq!(sum(parts).await, steps);
}
