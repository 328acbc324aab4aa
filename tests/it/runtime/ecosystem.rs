//! Futures, channels and traits from crates that know nothing of gmp.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::{self, Either};
use futures::stream::{self, FuturesUnordered};
use futures::task::{LocalSpawnExt, Spawn, SpawnExt};
use futures::{FutureExt, SinkExt, StreamExt};
use gmp::runtime::LocalRuntime;
use gmp::task::{LocalSet, spawn_blocking, yield_now};
use gmp::time::sleep;

use crate::sched::tools::*;
use crate::support::watchdog;

#[test]
fn combinators_work_over_tasks_timers_yields_and_closures() {
    on_each_flavor(|runtime| {
        run(runtime, async {
            let work = |n: u64| async move {
                match n % 4 {
                    0 => yield_now().await,
                    1 => sleep(Duration::from_micros(n)).await,
                    2 => gmp::spawn(yield_now()).await.unwrap(),
                    _ => spawn_blocking(|| {}).await.unwrap(),
                }
                n
            };
            let all = Vec::from_iter(0..400);
            assert_eq!(future::join_all((0..400).map(work)).await, all);
            let buffered = stream::iter(0..400).map(work).buffered(16);
            assert_eq!(buffered.collect::<Vec<_>>().await, all);
            let unordered = FuturesUnordered::from_iter((0..400).map(work));
            assert_eq!(unordered.count().await, 400);

            let first = future::select(future::pending::<()>(), work(1).boxed()).await;
            assert!(matches!(first, Either::Right((1, _))));
            let shared = work(2).shared();
            let tasks = (0..8).map(|_| gmp::spawn(shared.clone()));
            assert_eq!(future::try_join_all(tasks).await.unwrap(), [2; 8]);
        });
    });
}

#[test]
fn a_pipeline_of_futures_channels_keeps_its_order() {
    on_each_flavor(|runtime| {
        let (mut source, mut stage) = mpsc::channel(1);
        for _ in 0..8 {
            let (sink, next) = mpsc::channel(1);
            runtime.spawn(stage.map(|n: u32| Ok(n + 1)).forward(sink));
            stage = next;
        }
        runtime.spawn(async move { source.send_all(&mut stream::iter(0..500).map(Ok)).await });
        assert_eq!(
            runtime.block_on(stage.collect::<Vec<_>>()),
            Vec::from_iter(8..508)
        );
    });
}

#[test]
fn async_channel_carries_each_message_once_between_tasks_and_threads() {
    on_each_flavor(|runtime| {
        let (sender, receiver) = async_channel::bounded(2);
        for start in [0, 500, 1000] {
            let sender = sender.clone();
            runtime.spawn(async move {
                for n in start..start + 500 {
                    sender.send(n).await.unwrap();
                }
            });
        }
        std::thread::spawn(move || (1500..2000).for_each(|n| sender.send_blocking(n).unwrap()));
        let consumers = [(); 4].map(|()| runtime.spawn(receiver.clone().collect::<Vec<_>>()));
        let mut received = join_all(runtime, consumers).concat();
        received.sort_unstable();
        assert_eq!(received, Vec::from_iter(0..2000));
    });
}

#[test]
fn a_handle_is_a_spawn_until_its_runtime_is_gone() {
    for mut builder in [one_thread(), procs(2)] {
        watchdog(move || {
            let runtime = builder.build().unwrap();
            let handle = runtime.handle().clone();
            let spawner: &dyn Spawn = &handle;
            assert!(spawner.status().is_ok());
            let task = spawner.spawn_with_handle(async { 7 }).unwrap();
            assert_eq!(runtime.block_on(task), 7);

            drop(runtime);
            assert!(spawner.status().unwrap_err().is_shutdown());
            let (sender, mut receiver) = oneshot::channel();
            let refused = spawner.spawn(async { sender.send(()).unwrap() });
            assert!(refused.unwrap_err().is_shutdown());
            assert_eq!(receiver.try_recv(), Err(oneshot::Canceled));
        });
    }
}

#[test]
fn a_local_set_and_a_local_runtime_are_local_spawns() {
    watchdog(|| {
        let count = Rc::new(Cell::new(0));
        let bump = || {
            let count = count.clone();
            async move { count.replace(count.get() + 1) }
        };
        let (runtime, set) = (LocalRuntime::new().unwrap(), LocalSet::new());
        assert_eq!(
            runtime.block_on(runtime.spawn_local_with_handle(bump()).unwrap()),
            0
        );
        let task = set.spawn_local_with_handle(bump()).unwrap();
        assert_eq!(runtime.block_on(set.run_until(task)), 1);
    });
}
