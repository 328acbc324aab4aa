//! Where a G goes when it is spawned, is woken or yields.

use std::pin::pin;
use std::task::Context;

use futures::channel::oneshot;
use gmp::task::yield_now;

use super::tools::*;
use crate::support::WakeCount;

#[test]
fn the_latest_spawn_runs_first_and_the_others_in_order() {
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let entries: Vec<_> = (0..5).map(|n| log.later(n)).collect();
        runtime.spawn(async { entries.into_iter().for_each(|n| drop(gmp::spawn(n))) });
        assert_eq!(log.wait_for(5), [4, 0, 1, 2, 3]);
    });
}

#[test]
fn a_woken_task_runs_before_those_that_were_waiting() {
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let [woken, first, second] = ["woken", "first", "second"].map(|name| log.later(name));
        runtime.spawn(async {
            let (wake, wait) = oneshot::channel();
            spawn_and_start(async {
                wait.await.unwrap();
                woken.await;
            })
            .await;
            gmp::spawn(first);
            gmp::spawn(second);
            wake.send(()).unwrap();
        });
        assert_eq!(log.wait_for(3), ["woken", "first", "second"]);
    });
}

#[test]
fn a_thread_with_no_p_of_this_runtime_spawns_and_wakes_into_the_global_queue() {
    on(no_retake(1), |runtime| {
        let (metrics, gate) = (runtime.metrics(), Gate::default());
        let [(wake, wait), (wake_too, wait_too)] = [(); 2].map(|()| oneshot::channel());
        let waiters = [wait, wait_too].map(|wait| runtime.spawn(wait));
        wait_until(|| metrics.worker_poll_count(0) == 2);
        gate.hold_a_p(runtime.handle());

        runtime.spawn(async {});
        wake.send(()).unwrap();
        assert_eq!(metrics.global_queue_depth(), 2);
        let (other, handle) = (procs(1).build().unwrap(), runtime.handle().clone());
        run(&other, async move {
            handle.spawn(async {});
            wake_too.send(()).unwrap();
        });
        assert_eq!(metrics.global_queue_depth(), 4);
        assert_eq!(metrics.worker_local_queue_depth(0), 0);
        gate.open();
        assert_eq!(join_all(runtime, waiters), [Ok(()); 2]);
    });
}

#[test]
fn a_pair_that_wake_each_other_cannot_starve_the_ring() {
    on(no_retake(1), |runtime| {
        let exchanges = run(runtime, async {
            let [(ping, pinged), (pong, ponged)] = [(); 2].map(|()| async_channel::bounded(1));
            spawn_and_start(async move {
                while pinged.recv().await.is_ok() {
                    pong.send(()).await.unwrap();
                }
            })
            .await;
            let bystander = gmp::spawn(async {});
            let mut exchanges = 0;
            while !bystander.is_finished() && exchanges < 1000 {
                ping.send(()).await.unwrap();
                ponged.recv().await.unwrap();
                exchanges += 1;
            }
            exchanges
        });
        assert!(exchanges < 64, "{exchanges}");
    });
}

#[test]
fn a_full_ring_moves_its_newer_half_to_the_global_queue() {
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let mut entries = (0..258)
            .map(|n| log.later(n))
            .collect::<Vec<_>>()
            .into_iter();
        run(runtime, async move {
            let mut spawn = |count| {
                entries
                    .by_ref()
                    .take(count)
                    .for_each(|n| drop(gmp::spawn(n)));
                (
                    metrics().worker_local_queue_depth(0),
                    metrics().global_queue_depth(),
                    metrics().worker_overflow_count(0),
                )
            };
            assert_eq!(spawn(257), (256, 0, 0));
            assert_eq!(spawn(1), (129, 128, 1));
        });
        let order = log.wait_for(258);
        let turn = |n| order.iter().position(|&entry| entry == n).unwrap();
        assert!(turn(0) < turn(255));
    });
}

#[test]
fn a_task_that_yields_goes_behind_those_that_are_ready() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let ready: Vec<_> = (0..100).map(|_| gmp::spawn(async {})).collect();
                yield_now().await;
                assert!(ready.iter().all(|task| task.is_finished()));
            });
        });
    }
}

#[test]
fn a_task_that_yields_goes_behind_a_due_timer() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let sleeper = task_with_a_due_timer().await;
                yield_now().await;
                assert!(sleeper.is_finished());
            });
        });
    }
}

#[test]
fn a_task_that_yields_goes_behind_a_ready_socket() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                for _ in 0..3 {
                    let reader = task_with_a_ready_socket().await;
                    yield_now().await;
                    assert!(reader.is_finished());
                }
            });
        });
    }
}

#[test]
fn a_yield_under_a_combinator_wakes_it_only_when_the_poll_has_ended() {
    on_each_flavor(|runtime| {
        run(runtime, async {
            let (wakes, waker) = WakeCount::new();
            let polled = pin!(yield_now()).poll(&mut Context::from_waker(&waker));
            assert!(polled.is_pending());
            assert_eq!(wakes.get(), 0);
            while wakes.get() == 0 {
                wake_self().await;
            }
        });
    });
}
