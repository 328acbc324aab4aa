//! Futures that are huge, or that run another executor.

use std::hint::black_box;
use std::time::Duration;

use gmp::runtime::Builder;
use gmp::sync::mpsc;
use gmp::task::{JoinSet, LocalSet, spawn_blocking, yield_now};

use super::{each_builder, runtime, still_serves};
use crate::support::watchdog;

const HUGE: usize = 256 << 10;

async fn huge() -> u8 {
    let mut memory = [0; HUGE];
    memory[HUGE - 1] = 7;
    yield_now().await;
    black_box(&memory)[HUGE - 1]
}

/// Each has a test to itself, since an unoptimised function keeps room for every future in it.
fn with_default_stacks(test: fn(&gmp::runtime::Runtime) -> u8) {
    assert!(size_of_val(&huge()) >= HUGE);
    watchdog(move || {
        for mut builder in each_builder() {
            assert_eq!(test(&builder.build().unwrap()), 7);
        }
    });
}

#[test]
fn a_huge_future_can_be_the_root() {
    with_default_stacks(|runtime| runtime.block_on(huge()));
}

#[test]
fn a_huge_future_can_be_spawned() {
    with_default_stacks(|runtime| runtime.block_on(runtime.spawn(huge())).unwrap());
    with_default_stacks(|runtime| {
        let parent = runtime.spawn(async { gmp::spawn(huge()).await });
        runtime.block_on(parent).unwrap().unwrap()
    });
}

#[test]
fn a_huge_future_can_join_a_set() {
    with_default_stacks(|runtime| {
        let mut set = JoinSet::new();
        set.spawn_on(huge(), runtime.handle());
        runtime.block_on(set.join_all())[0]
    });
    with_default_stacks(|runtime| {
        let set = LocalSet::new();
        set.block_on(runtime, set.spawn_local(huge())).unwrap()
    });
}

#[test]
fn a_huge_closure_can_be_spawned() {
    with_default_stacks(|runtime| {
        let memory = [7; HUGE];
        let closure = runtime.spawn_blocking(move || black_box(&memory)[0]);
        runtime.block_on(closure).unwrap()
    });
}

#[test]
fn another_executor_inside_a_task_can_wait_for_the_only_p() {
    watchdog(|| {
        let runtime = runtime(1);
        let task = runtime.spawn(async {
            futures::executor::block_on(async {
                still_serves().await;
                spawn_blocking(|| 1).await.unwrap()
            })
        });
        assert_eq!(runtime.block_on(task).unwrap(), 1);
    });
}

#[test]
fn another_executor_inside_a_task_outlasts_the_budget() {
    watchdog(|| {
        let runtime = Builder::new_current_thread().build().unwrap();
        let task = runtime.spawn(async {
            let (sender, mut receiver) = mpsc::channel(1);
            futures::executor::block_on(async {
                for number in 0..1000 {
                    sender.send(number).await.unwrap();
                    assert_eq!(receiver.recv().await, Some(number));
                }
            })
        });
        runtime.block_on(task).unwrap();
    });
}

#[test]
fn tokio_inside_a_task_can_wait_for_gmp_and_for_itself() {
    watchdog(|| {
        let runtime = runtime(1);
        let task = runtime.spawn(async {
            let mut tokio = tokio::runtime::Builder::new_current_thread();
            tokio.enable_time().build().unwrap().block_on(async {
                tokio::time::sleep(Duration::from_millis(1)).await;
                tokio::spawn(still_serves()).await.unwrap();
            })
        });
        runtime.block_on(task).unwrap();
    });
}
