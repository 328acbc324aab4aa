//! The budget of a poll, and the flag that sysmon raises over an old time slice.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::executor::block_on as foreign_block_on;
use gmp::task::coop::{consume_budget, has_budget_remaining, poll_proceed, unconstrained};

use super::tools::*;
use crate::support::WakeCount;

/// Would an operation be turned away? Asking spends no budget.
fn must_yield(waker: &Waker) -> bool {
    poll_proceed(&mut Context::from_waker(waker)).is_pending()
}

fn operations_until_turned_away() -> usize {
    (0..1000)
        .map_while(|_| consume_budget().now_or_never())
        .count()
}

#[test]
fn each_poll_may_complete_128_operations() {
    on_each_flavor(|runtime| {
        let two_polls = || async {
            let first = operations_until_turned_away();
            assert!(first < 128 || !has_budget_remaining());
            wake_self().await;
            [first, operations_until_turned_away()]
        };
        when_undisturbed(|| run(runtime, two_polls()) == [128; 2]);
        assert_eq!(runtime.block_on(two_polls()), [128; 2]);
    });
}

#[test]
fn a_task_that_is_out_of_budget_goes_behind_the_others() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let others = [(); 3].map(|()| gmp::spawn(async {}));
                for _ in 0..129 {
                    consume_budget().await;
                }
                assert!(others.iter().all(|task| task.is_finished()));
            });
            assert!(runtime.metrics().worker_forced_yield_count(0) > 0);
        });
    }
}

#[test]
fn a_slice_of_10_ms_makes_one_operation_yield_and_wakes_at_once() {
    on(no_retake(1), |runtime| {
        when_undisturbed(|| {
            let start = Instant::now();
            run(runtime, async move {
                gmp::spawn(async {});
                let (wakes, waker) = WakeCount::new();
                wait_until(|| must_yield(&waker));
                assert_eq!(wakes.get(), 1);
                !must_yield(&waker) && start.elapsed() >= Duration::from_millis(10)
            })
        });
    });
}

#[test]
fn slow_operations_let_a_neighbour_in_long_before_the_budget_is_spent() {
    on(no_retake(1), |runtime| {
        when_undisturbed(|| {
            run(runtime, async {
                let neighbour = gmp::spawn(async {});
                for _ in 0..100 {
                    thread::sleep(Duration::from_millis(1));
                    consume_budget().await;
                    if neighbour.is_finished() {
                        return true;
                    }
                }
                false
            })
        });
    });
}

#[test]
fn a_task_from_run_next_inherits_the_slice_and_one_from_the_ring_does_not() {
    on(no_retake(1), |runtime| {
        when_undisturbed(|| {
            let flagged = |in_ring: bool| {
                let heir = run(runtime, async move {
                    let heir = gmp::spawn(async { must_yield(Waker::noop()) });
                    in_ring.then(|| gmp::spawn(async {}));
                    linger();
                    [heir]
                });
                join_all(runtime, heir)[0]
            };
            flagged(false) && !flagged(true)
        });
    });
}

#[test]
fn unconstrained_ignores_the_flag_and_the_budget() {
    on(no_retake(1), |runtime| {
        when_undisturbed(|| {
            run(runtime, async {
                gmp::spawn(async {});
                linger();
                let count = poll_fn(|_| Poll::Ready(operations_until_turned_away()));
                assert_eq!(unconstrained(count).await, 1000);
                must_yield(Waker::noop())
            })
        });
    });
}

#[test]
fn another_executors_block_on_inside_a_poll_outlasts_the_budget_and_the_flag() {
    on(no_retake(1), |runtime| {
        run(runtime, async {
            gmp::spawn(async {});
            linger();
            foreign_block_on(async {
                for _ in 0..1000 {
                    consume_budget().await;
                }
            });
        });
    });
}
