//! The budget of a poll, and what a long poll may notice of the rescue and of an abort.

use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::executor::block_on as foreign_block_on;
use gmp::runtime::Handle;
use gmp::task::block_in_place;
use gmp::task::coop::{consume_budget, has_budget_remaining, poll_proceed, unconstrained};
use gmp::time::{Instant, timeout, timeout_at};

use super::tools::*;
use crate::support::watchdog;

/// Makes operations that spend nothing, and computes between them, until `done`.
async fn operate_until(mut done: impl FnMut() -> bool) {
    poll_fn(|cx| {
        while !done() {
            assert!(poll_proceed(cx).is_ready(), "a ready operation was refused");
        }
        Poll::Ready(())
    })
    .await;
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
        assert_eq!(run(runtime, two_polls()), [128; 2]);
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
fn a_long_poll_that_keeps_others_waiting_still_finds_what_is_ready() {
    for builder in [procs(1), no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let (sender, mut queue) = gmp::sync::mpsc::unbounded_channel();
                (0..3).for_each(|n| sender.send(n).unwrap());
                let keep_another_waiting = || (gmp::spawn(async {}), linger());
                keep_another_waiting();
                assert_eq!(queue.recv().now_or_never(), Some(Some(0)));
                keep_another_waiting();
                assert_eq!(timeout_at(Instant::now(), queue.recv()).await, Ok(Some(1)));
                let slow_receive = async { (keep_another_waiting(), queue.recv().await).1 };
                let first = gmp::select! {
                    biased;
                    message = slow_receive => message,
                    () = ready(()) => None,
                };
                assert_eq!(first, Some(2));
            });
        });
    }
}

#[test]
fn a_poll_that_computes_between_operations_loses_its_p_and_is_refused_nothing() {
    on(procs(1), |runtime| {
        run(runtime, async {
            let neighbour = gmp::spawn(async {});
            operate_until(|| neighbour.is_finished()).await;
        });
        assert!(runtime.metrics().worker_retake_count(0) > 0);
    });
}

#[test]
fn with_retaking_off_a_long_poll_keeps_its_p_across_operations() {
    on(no_retake(1), |runtime| {
        run(runtime, async {
            let neighbour = gmp::spawn(async {});
            for _ in 0..2 {
                linger();
                consume_budget().await;
            }
            assert!(!neighbour.is_finished());
        });
    });
}

#[test]
fn a_long_poll_leaves_run_next_ahead_of_the_ring_as_on_tokio() {
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let [ring, next] = ["ring", "next"].map(|name| log.later(name));
        runtime.spawn(async { _ = (gmp::spawn(ring), gmp::spawn(next), linger()) });
        assert_eq!(log.wait_for(2), ["next", "ring"]);
    });
}

/// Works through rows whose awaits are all ready. It meets `gate` in the second, after a slice.
async fn import(gate: Gate, rows: Arc<AtomicUsize>) {
    loop {
        consume_budget().await;
        linger();
        if rows.fetch_add(1, SeqCst) == 1 {
            gate.block();
        }
    }
}

#[test]
fn a_long_poll_that_is_aborted_stops_without_spending_its_budget_first() {
    for builder in [procs(1), no_retake(1), one_thread()] {
        on(builder, |runtime| {
            let (gate, rows) = (Gate::default(), Arc::new(AtomicUsize::new(0)));
            let task = runtime.spawn(import(gate.clone(), rows.clone()));
            let abort = task.abort_handle();
            thread::spawn(move || (gate.wait_for(1), abort.abort(), gate.open()));
            assert!(runtime.block_on(task).unwrap_err().is_cancelled());
            assert!(rows.load(SeqCst) <= 3, "{rows:?}");
        });
    }
}

#[test]
fn on_a_paused_clock_an_aborted_poll_keeps_its_budget_however_slow_the_machine() {
    let mut builder = one_thread();
    builder.start_paused(true);
    on(builder, |runtime| {
        let (gate, operations) = (Gate::default(), Arc::new(AtomicUsize::new(0)));
        let (block, count) = (gate.blocker(), operations.clone());
        let task = runtime.spawn(async move {
            block();
            loop {
                consume_budget().await;
                if count.fetch_add(1, SeqCst) == 0 {
                    linger();
                }
            }
        });
        let abort = task.abort_handle();
        thread::spawn(move || (gate.wait_for(1), abort.abort(), gate.open()));
        assert!(runtime.block_on(task).unwrap_err().is_cancelled());
        assert_eq!(operations.load(SeqCst), 128);
    });
}

#[test]
fn a_long_first_poll_stops_when_its_runtime_is_dropped() {
    for mut builder in [procs(1), no_retake(1)] {
        watchdog(move || {
            let (gate, rows) = (Gate::default(), Arc::new(AtomicUsize::new(0)));
            let runtime = builder.build().unwrap();
            let task = runtime.spawn(import(gate.clone(), rows.clone()));
            gate.wait_for(1);
            runtime.shutdown_background();
            gate.open();
            assert!(foreign_block_on(task).unwrap_err().is_cancelled());
            assert!(rows.load(SeqCst) < 64, "{rows:?}");
        });
    }
}

#[test]
fn an_abort_refuses_nothing_in_unconstrained_block_in_place_or_a_destructor() {
    fn two_operations_a_slice_apart() -> bool {
        let operate = || (linger(), consume_budget().now_or_never()).1.is_some();
        operate() && operate()
    }
    on(procs(1), |runtime| {
        let (gate, log) = (Gate::default(), Log::new());
        let (block, seen, last) = (gate.blocker(), log.clone(), log.clone());
        let task = runtime.spawn(async move {
            let _destructor = OnDrop(move || last.push(two_operations_a_slice_apart()));
            block();
            seen.push(unconstrained(async { two_operations_a_slice_apart() }).await);
            let nested = async { two_operations_a_slice_apart() };
            seen.push(block_in_place(|| Handle::current().block_on(nested)));
            std::future::pending::<()>().await;
        });
        gate.wait_for(1);
        task.abort();
        gate.open();
        assert_eq!(log.wait_for(3), [true; 3]);
    });
}

#[test]
fn a_timeout_around_ready_work_fires_when_the_first_budget_is_spent() {
    for builder in [procs(1), no_retake(1)] {
        on(builder, |runtime| {
            run(runtime, async {
                let mut operations = 0;
                let work = async {
                    thread::sleep(Duration::from_millis(2));
                    loop {
                        consume_budget().await;
                        operations += 1;
                    }
                };
                assert!(timeout(Duration::from_millis(1), work).await.is_err());
                assert_eq!(operations, 128);
            });
        });
    }
}

#[test]
fn another_executors_block_on_inside_a_poll_outlasts_the_budget() {
    on(procs(1), |runtime| {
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
