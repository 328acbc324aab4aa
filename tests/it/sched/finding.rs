//! Where a P looks for its next G, and in what order.

use std::time::Duration;

use futures::executor::block_on as foreign_block_on;
use gmp::runtime::{Runtime, RuntimeMetrics, worker_index};
use gmp::time::sleep;

use super::tools::*;

/// The most polls for which a G from outside waits behind a task that is always ready.
fn longest_wait_in_the_global_queue(runtime: &Runtime) -> usize {
    run(runtime, async {
        let mut longest = 0;
        for _ in 0..20 {
            longest = longest.max(polls_until_finished(&spawn_from_outside(async {})).await);
        }
        longest
    })
}

#[test]
fn a_busy_p_takes_from_the_global_queue_within_61_polls() {
    on(no_retake(1), |runtime| {
        assert!(longest_wait_in_the_global_queue(runtime) <= 61);
    });
}

#[test]
fn the_interval_for_the_global_queue_can_be_set() {
    for mut builder in [no_retake(1), one_thread()] {
        on(builder.global_queue_interval(3), |runtime| {
            assert!(longest_wait_in_the_global_queue(runtime) <= 3);
        });
    }
}

#[test]
fn a_p_that_has_not_looked_up_for_long_is_made_to() {
    let mut builder = no_retake(1);
    builder.global_queue_interval(u32::MAX);
    on(builder.event_interval(u32::MAX), |runtime| {
        run(runtime, async {
            let polls = polls_until_finished(&spawn_from_outside(async {})).await;
            assert!(polls < u32::MAX as usize / 2);
        });
    });
}

#[test]
fn a_busy_p_serves_its_timers() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                assert!(polls_until_finished(&task_with_a_due_timer().await).await <= 2 * 61);
            });
        });
    }
}

#[test]
fn a_busy_p_serves_the_sockets() {
    for mut builder in [no_retake(1), one_thread()] {
        on(builder.event_interval(7), |runtime| {
            run(runtime, async {
                for _ in 0..10 {
                    let reader = task_with_a_ready_socket().await;
                    assert!(polls_until_finished(&reader).await <= 2 * 7);
                }
            });
        });
    }
}

#[test]
fn a_thief_takes_the_older_half_of_a_ring_at_once() {
    on(no_retake(2), |runtime| {
        let (thief_gate, victim_gate) = (Gate::default(), Gate::default());
        let thief = thief_gate.hold_a_p(runtime.handle());
        let log = Log::new();
        let (seen, block) = (log.clone(), victim_gate.blocker());
        runtime.spawn(async move {
            for n in 0..41 {
                let seen = seen.clone();
                gmp::spawn(async move {
                    let depths = [thief, 1 - thief].map(|p| metrics().worker_local_queue_depth(p));
                    seen.push((n, worker_index(), depths));
                });
            }
            block();
        });
        victim_gate.wait_for(1);
        let steals = runtime.metrics().worker_steal_operations(thief);
        thief_gate.open();
        assert_eq!(log.wait_for(41)[0], (0, Some(thief), [19, 20]));
        // 20, 10, 5, 3, 1 and 1 from the ring, and then `run_next`.
        assert_eq!(runtime.metrics().worker_steal_operations(thief), steals + 7);
        victim_gate.open();
    });
}

#[test]
fn a_thief_finds_the_one_busy_p_among_many() {
    on(no_retake(6), |runtime| {
        for _ in 0..10 {
            let (others, done) = (Gate::default(), Gate::default());
            (0..4).for_each(|_| _ = others.hold_a_p(runtime.handle()));
            let before = total(&runtime.metrics(), RuntimeMetrics::worker_steal_operations);
            run(runtime, async move {
                gmp::spawn(done.opener());
                gmp::spawn(async {});
                done.block();
            });
            assert!(total(&runtime.metrics(), RuntimeMetrics::worker_steal_operations) > before);
            others.open();
        }
    });
}

#[test]
fn an_idle_p_runs_the_timers_of_one_that_is_stalled() {
    on_procs(2, |runtime| {
        for _ in 0..5 {
            run(runtime, async {
                foreign_block_on(sleep(Duration::from_millis(1)));
            });
        }
    });
}

#[test]
fn a_busy_p_runs_the_timers_of_one_that_is_stalled() {
    on_procs(2, |runtime| {
        let gate = Gate::default();
        let block = gate.blocker();
        let stalled = runtime.spawn(async {
            block();
            foreign_block_on(sleep(Duration::from_millis(1)));
        });
        gate.wait_for(1);
        run(runtime, async move {
            gate.open();
            polls_until_finished(&stalled).await;
        });
    });
}

#[test]
fn the_tasks_behind_a_stalled_poll_run_although_the_other_p_is_busy() {
    for stall in [Gate::block, Gate::compute] {
        on(procs(2), move |runtime| {
            let (start, done) = (Gate::default(), Gate::default());
            let block = start.blocker();
            let stalled = runtime.spawn(async move {
                block();
                gmp::spawn(done.opener());
                gmp::spawn(async {});
                stall(&done);
            });
            start.wait_for(1);
            run(runtime, async move {
                start.open();
                polls_until_finished(&stalled).await;
            });
        });
    }
}

#[test]
fn slow_polls_from_the_global_queue_do_not_starve_the_ring() {
    on(no_retake(1), |runtime| {
        let turns = run(runtime, async {
            let slow = || async { std::thread::sleep(Duration::from_micros(500)) };
            let tasks: Vec<_> = (0..300).map(|_| spawn_from_outside(slow())).collect();
            polls_until_finished(&tasks[299]).await
        });
        assert!(turns >= 250, "{turns}");
    });
}
