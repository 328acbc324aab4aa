//! The hot operations. Each function makes `count` of one, among tasks that it spawns.
//!
//! `work` tells the simulated clock about how long one takes, so that rules which go by time fire
//! as often as they would on a real machine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::api;
use crate::simulator::work;
use api::sync::{Mutex, mpsc};
use api::task::JoinHandle;

/// Spawns tasks in batches of `batch`, and joins each batch in order.
pub async fn spawn_and_join(count: u64, batch: u64) {
    let mut tasks = Vec::with_capacity(batch as usize);
    for _ in 0..count / batch {
        for index in 0..batch {
            work(70);
            tasks.push(api::spawn(async move {
                work(70);
                index
            }));
        }
        for (index, task) in (0..).zip(tasks.drain(..)) {
            assert_eq!(task.await.unwrap(), index);
        }
    }
}

/// An operation is a hop, which is half of a round trip.
pub async fn ping_pong(count: u64) {
    let ((ping, mut pings), (pong, mut pongs)) = (mpsc::channel(1), mpsc::channel(1));
    let partner = api::spawn(async move {
        while let Some(ball) = pings.recv().await {
            work(90);
            pong.send(ball).await.unwrap();
        }
    });
    for ball in 0..count / 2 {
        work(90);
        ping.send(ball).await.unwrap();
        assert_eq!(pongs.recv().await, Some(ball));
    }
    drop(ping);
    partner.await.unwrap();
}

pub async fn yields(count: u64, tasks: u64) {
    let yielder = |_| {
        api::spawn(async move {
            for _ in 0..count / tasks {
                work(50);
                api::task::yield_now().await;
            }
        })
    };
    join((0..tasks).map(yielder).collect()).await;
}

/// All the tasks queue for the lock before the first gets it, so each release hands it over.
pub async fn hand_over_mutex(count: u64) {
    const TASKS: u64 = 16;
    let counter = Arc::new(Mutex::new(0));
    let (held, (arrive, mut arrived)) = (counter.lock().await, mpsc::unbounded_channel());
    let contender = |_| {
        let (counter, arrive) = (counter.clone(), arrive.clone());
        api::spawn(async move {
            arrive.send(()).unwrap();
            for _ in 0..count / TASKS {
                work(80);
                *counter.lock().await += 1;
            }
        })
    };
    let tasks = (0..TASKS).map(contender).collect();
    for _ in 0..TASKS {
        arrived.recv().await;
    }
    drop(held);
    join(tasks).await;
    assert_eq!(*counter.lock().await, count);
}

pub async fn join(tasks: Vec<JoinHandle<()>>) {
    for task in tasks {
        task.await.unwrap();
    }
}

/// Keeps the thread busy for `length`, in few instructions if it is simulated.
pub fn compute(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {
        work(2_000);
    }
}
