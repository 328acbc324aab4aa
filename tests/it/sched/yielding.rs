//! `yield_now` where its waker is not the task's own.

use std::cell::Cell;
use std::future::pending;
use std::thread;

use futures::StreamExt;
use futures::executor::block_on as foreign_block_on;
use futures::stream::FuturesUnordered;
use gmp::runtime::Handle;
use gmp::task::{LocalSet, block_in_place, spawn_blocking, yield_now};

use super::tools::*;

async fn yield_under_another_executor() {
    foreign_block_on(async {
        for _ in 0..1000 {
            yield_now().await;
        }
        FuturesUnordered::from_iter([yield_now()]).next().await;
    });
}

#[test]
fn a_yield_ends_under_another_executor_wherever_that_is_called() {
    let bridge = || Handle::current().block_on(yield_under_another_executor());
    for builder in [procs(1), no_retake(1), one_thread()] {
        on(builder, move |runtime| {
            runtime.block_on(yield_under_another_executor());
            run(runtime, yield_under_another_executor());
            run(
                runtime,
                async move { spawn_blocking(bridge).await.unwrap() },
            );
            let set = LocalSet::new();
            let local = set.spawn_local(yield_under_another_executor());
            set.block_on(runtime, local).unwrap();
        });
    }
    on(procs(1), move |runtime| {
        run(runtime, async move { block_in_place(bridge) });
    });
}

#[test]
fn a_yield_ends_under_another_executor_in_a_destructor_at_shutdown() {
    on_each_flavor(|runtime| {
        runtime.block_on(spawn_and_start(async {
            let _yields = OnDrop(|| foreign_block_on(yield_now()));
            pending().await
        }));
    });
}

#[test]
fn a_yield_under_a_combinator_ends_in_a_second_block_on_that_keeps_yielding() {
    on(one_thread(), |runtime| {
        let ((leave, left), driving) = (async_channel::bounded::<()>(1), Gate::default());
        thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(async { (driving.open(), left.recv().await) }));
            wait_until(|| driving.is_open());
            let done = Cell::new(false);
            let under_a_combinator = async {
                FuturesUnordered::from_iter([yield_now()]).next().await;
                done.set(true);
            };
            let keeps_yielding = async {
                while !done.get() {
                    yield_now().await;
                }
            };
            runtime.block_on(async { gmp::join!(under_a_combinator, keeps_yielding) });
            drop(leave);
        });
    });
}
