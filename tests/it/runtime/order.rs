//! The order of events on a `current_thread` runtime, which is tokio's.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures::FutureExt;
use gmp::task::coop::{consume_budget, has_budget_remaining};
use gmp::task::{AbortHandle, LocalSet, spawn_local, yield_now};

use crate::sched::tools::*;

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

async fn outrun_the_budget() {
    for _ in 0..130 {
        consume_budget().await;
    }
}

#[test]
fn the_last_task_to_yield_is_the_first_to_go_on() {
    on(one_thread(), |runtime| {
        let log = Log::new();
        let yielder = |n| {
            let log = log.clone();
            async move {
                match n % 2 {
                    0 => yield_now().await,
                    _ => outrun_the_budget().await,
                }
                log.push(n);
            }
        };
        join_all(
            runtime,
            runtime.block_on(async { [0, 1, 2].map(|n| gmp::spawn(yielder(n))) }),
        );
        LocalSet::new().block_on(runtime, async {
            for task in [3, 4, 5].map(|n| spawn_local(yielder(n))) {
                task.await.unwrap();
            }
        });
        assert_eq!(log.get(), [2, 1, 0, 5, 4, 3]);
    });
}

#[test]
fn a_local_task_that_is_out_of_budget_gives_the_root_a_turn() {
    on(one_thread(), |runtime| {
        LocalSet::new().block_on(runtime, async {
            let busy = spawn_local(outrun_the_budget());
            yield_now().await;
            assert!(!busy.is_finished());
        });
    });
}

#[test]
fn a_yield_does_not_hold_back_another_wake() {
    on(one_thread(), |runtime| {
        runtime.block_on(async {
            let task = gmp::spawn(async {
                poll_fn(|cx| {
                    cx.waker().wake_by_ref();
                    Poll::Ready(())
                })
                .await;
                yield_now().await;
            });
            yield_now().await;
            assert!(task.is_finished());
        });
    });
}

#[test]
fn a_task_that_is_aborted_in_its_poll_is_dropped_before_the_next_runs() {
    for local in [false, true] {
        on(one_thread(), move |runtime| {
            LocalSet::new().block_on(runtime, async {
                let start = |task| {
                    if local {
                        spawn_local(task)
                    } else {
                        gmp::spawn(task)
                    }
                };
                let slot = Arc::new(Mutex::new(None::<AbortHandle>));
                let own = slot.clone();
                let first = start(
                    async move {
                        own.lock().unwrap().as_ref().unwrap().abort();
                        pending().await
                    }
                    .boxed(),
                );
                *slot.lock().unwrap() = Some(first.abort_handle());
                assert!(
                    start(async move { first.is_finished() }.boxed())
                        .await
                        .unwrap()
                );
            });
        });
    }
}

#[test]
fn a_local_set_drops_its_tasks_in_the_order_of_their_spawns_and_on_its_owners_budget() {
    on(one_thread(), |runtime| {
        let (set, log) = (LocalSet::new(), Log::new());
        let spawn = |n| {
            let log = log.clone();
            let witness = OnDrop(move || log.push((n, has_budget_remaining())));
            set.spawn_local(async move {
                let _witness = witness;
                pending::<()>().await
            });
        };
        spawn(0);
        set.block_on(runtime, yield_now());
        spawn(1);
        runtime.block_on(async {
            while consume_budget().now_or_never().is_some() {}
            drop(set);
        });
        assert_eq!(log.get(), [(0, false), (1, false)]);
    });
}

#[test]
fn yields_and_refusals_end_under_another_block_on_inside_a_task() {
    on(one_thread(), |runtime| {
        run(runtime, async {
            let work = || async {
                yield_now().await;
                outrun_the_budget().await;
            };
            gmp::block_on(work());
            futures::executor::block_on(work());
        });
    });
}
