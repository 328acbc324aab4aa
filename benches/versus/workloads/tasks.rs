//! Spawning, joining and yielding.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::harness::{compute, sum, sum_below, sum_of_tasks, time_root, time_task};
use super::rt::sync::{Notify, oneshot};
use super::rt::{self, runtime::Handle, task::JoinHandle};
use crate::workload::Setup;

pub fn spawn_from_task(setup: Setup) -> Vec<f64> {
    time_task(setup, 50, |batches| spawn_batches(batches, setup))
}

pub fn spawn_from_root(setup: Setup) -> Vec<f64> {
    time_root(setup, 50, |batches| spawn_batches(batches, setup))
}

async fn spawn_batches(batches: u64, setup: Setup) -> u64 {
    let batch: u64 = 10_000 * setup.crowd;
    for _ in 0..batches {
        let total: u64 = sum_of_tasks(batch, |index| async move { index }).await;
        assert_eq!(total, sum_below(batch));
    }
    batches * batch
}

/// The clock stops when the last task has run, not when it has been spawned.
pub fn spawn_from_thread(setup: Setup) -> Vec<f64> {
    time_root(setup, 400_000, |tasks| async move {
        let shared: Arc<(AtomicU64, Notify)> = Arc::new((AtomicU64::new(0), Notify::new()));
        let (ran, all_ran): &(AtomicU64, Notify) = &shared;
        let handle: Handle = Handle::current();
        let for_spawner: Arc<(AtomicU64, Notify)> = shared.clone();
        let spawner: thread::JoinHandle<()> = thread::spawn(move || {
            for _ in 0..tasks {
                let shared: Arc<(AtomicU64, Notify)> = for_spawner.clone();
                handle.spawn(async move {
                    let (ran, all_ran): &(AtomicU64, Notify) = &shared;
                    if ran.fetch_add(1, Relaxed) + 1 == tasks {
                        all_ran.notify_one();
                    }
                });
            }
        });
        all_ran.notified().await;
        spawner.join().unwrap();
        assert_eq!(ran.load(Relaxed), tasks);
        tasks
    })
}

pub fn chain(setup: Setup) -> Vec<f64> {
    fn link(left: u64, total: u64, done: oneshot::Sender<u64>) {
        rt::spawn(async move {
            match left - 1 {
                0 => done.send(total).unwrap(),
                left => link(left, total + left, done),
            }
        });
    }
    time_task(setup, 1_000_000, |links| async move {
        let (done, total): (oneshot::Sender<u64>, oneshot::Receiver<u64>) = oneshot::channel();
        link(links, 0, done);
        assert_eq!(total.await.unwrap(), sum_below(links));
        links
    })
}

/// Ten children for each task. An operation is a leaf.
pub fn skynet(setup: Setup) -> Vec<f64> {
    time_task(setup, 1_000_000, |leaves| async move {
        let total: u64 = spawn_tree::<10>(0..leaves, |index| index).await.unwrap();
        assert_eq!(total, sum_below(leaves));
        leaves
    })
}

/// Two children for each task. An operation is a leaf, so the floor is 50 µs over the cores.
pub fn fork_join(setup: Setup) -> Vec<f64> {
    fn leaf(index: u64) -> u64 {
        compute(Duration::from_micros(50));
        index
    }
    time_task(setup, 16_384, |leaves| async move {
        let total: u64 = spawn_tree::<2>(0..leaves, leaf).await.unwrap();
        assert_eq!(total, sum_below(leaves));
        leaves
    })
}

fn spawn_tree<const CHILDREN: u64>(leaves: Range<u64>, leaf: fn(u64) -> u64) -> JoinHandle<u64> {
    rt::spawn(async move {
        let Range { start, end } = leaves;
        if end - start == 1 {
            return leaf(start);
        }
        let share: u64 = (end - start).div_ceil(CHILDREN);
        let children: Vec<JoinHandle<u64>> = (start..end)
            .step_by(share as usize)
            .map(|first| spawn_tree::<CHILDREN>(first..end.min(first + share), leaf))
            .collect();
        sum(children).await
    })
}

pub fn yielders(setup: Setup) -> Vec<f64> {
    let tasks: u64 = 200 * setup.crowd;
    time_task(setup, 25_000, |rounds| async move {
        let yields: u64 = sum_of_tasks(tasks, |_| async move {
            let mut yields: u64 = 0;
            for _ in 0..rounds {
                rt::task::yield_now().await;
                yields += 1;
            }
            yields
        })
        .await;
        assert_eq!(yields, tasks * rounds);
        yields
    })
}
