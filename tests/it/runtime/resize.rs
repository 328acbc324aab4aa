//! `Handle::set_max_procs`.

use std::io::ErrorKind;
use std::time::Duration;

use gmp::runtime::worker_index;
use gmp::task::{block_in_place, spawn_blocking, yield_now};
use gmp::time::sleep;

use crate::sched::tools::*;

#[test]
fn a_new_p_takes_up_work_that_was_already_waiting() {
    on(no_retake(1), |runtime| {
        let gate = Gate::default();
        for _ in 0..3 {
            let block = gate.blocker();
            runtime.spawn(async { block() });
        }
        gate.wait_for(1);
        runtime.handle().set_max_procs(3).unwrap();
        assert_eq!(runtime.metrics().num_workers(), 3);
        gate.wait_for(3);
        gate.open();
    });
}

#[test]
fn an_idle_p_above_the_limit_runs_nothing_more_and_keeps_its_counts() {
    on(no_retake(3), |runtime| {
        let (gate, metrics) = (Gate::default(), runtime.metrics());
        (0..3).for_each(|_| _ = gate.hold_a_p(runtime.handle()));
        gate.open();
        settle(&metrics);
        linger();
        runtime.handle().set_max_procs(1).unwrap();
        let index = || async { (Crowd::default().visit(), worker_index()).1 };
        let tasks: Vec<_> = (0..50).map(|_| runtime.spawn(index())).collect();
        assert_eq!(join_all(runtime, tasks), [Some(0); 50]);
        assert_eq!([1, 2].map(|p| metrics.worker_poll_count(p)), [1, 1]);

        runtime.handle().set_max_procs(3).unwrap();
        let gate = Gate::default();
        (0..3).for_each(|_| _ = gate.hold_a_p(runtime.handle()));
        assert_eq!([1, 2].map(|p| metrics.worker_poll_count(p)), [2, 2]);
        gate.open();
    });
}

#[test]
fn a_busy_p_above_the_limit_hands_over_its_tasks_and_nothing_waits_for_that() {
    on(no_retake(2), |runtime| {
        let mut gates = [(); 2].map(|()| Gate::default());
        if gates.each_ref().map(|gate| gate.hold_a_p(runtime.handle())) != [0, 1] {
            gates.reverse();
        }
        let [on_p0, on_p1] = gates;
        let until_on_p0 = || async {
            while worker_index() != Some(0) {
                yield_now().await;
            }
        };
        on_p1.open();
        let tasks = run(runtime, async move {
            [(); 10].map(|()| gmp::spawn(until_on_p0()))
        });
        runtime.handle().set_max_procs(1).unwrap();
        wait_until(|| is_idle(&runtime.metrics(), 1));
        assert_eq!(runtime.metrics().global_queue_depth(), 10);
        on_p0.open();
        join_all(runtime, tasks);
    });
}

#[test]
fn the_timers_of_a_p_above_the_limit_still_fire() {
    for busy in [false, true] {
        on(no_retake(2), move |runtime| {
            let gate = Gate::default();
            let sleepers = [(); 2].map(|()| {
                let block = gate.blocker();
                runtime.spawn(async {
                    block();
                    sleep(Duration::from_millis(20)).await;
                })
            });
            gate.wait_for(2);
            runtime.handle().set_max_procs(1).unwrap();
            if busy {
                // Queued first, so that the other P never goes idle and no M watches for it.
                let spinner = runtime.spawn(async move {
                    for sleeper in sleepers {
                        polls_until_finished(&sleeper).await;
                    }
                });
                gate.open();
                join(runtime, spinner);
            } else {
                gate.open();
                join_all(runtime, sleepers);
            }
        });
    }
}

#[test]
fn a_task_can_take_away_its_own_p_and_bring_it_back() {
    on(no_retake(2), |runtime| {
        let gate = Gate::default();
        let tasks = [(); 2].map(|()| {
            let (block, handle) = (gate.blocker(), runtime.handle().clone());
            runtime.spawn(async move {
                block();
                (1..=2).for_each(|procs| handle.set_max_procs(procs).unwrap());
            })
        });
        gate.wait_for(2);
        gate.open();
        join_all(runtime, tasks);
        let gate = Gate::default();
        assert_eq!(
            gate.hold_a_p(runtime.handle()) + gate.hold_a_p(runtime.handle()),
            1
        );
        gate.open();
    });
}

#[test]
fn no_task_is_lost_while_the_limit_keeps_changing() {
    on(procs(2), |runtime| {
        let work = |seed| async move {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..40 {
                match rng.u8(..5) {
                    0 => yield_now().await,
                    1 => sleep(Duration::from_micros(rng.u64(..500))).await,
                    2 => gmp::spawn(wake_self()).await.unwrap(),
                    3 => spawn_blocking(|| {}).await.unwrap(),
                    _ => block_in_place(std::thread::yield_now),
                }
            }
        };
        let tasks: Vec<_> = (0..32).map(|seed| runtime.spawn(work(seed))).collect();
        let mut rng = fastrand::Rng::with_seed(61);
        wait_until(|| {
            runtime.handle().set_max_procs(rng.usize(1..=6)).unwrap();
            tasks.iter().all(|task| task.is_finished())
        });
        join_all(runtime, tasks);
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    });
}

#[test]
fn a_limit_that_cannot_be_had_is_refused_and_the_runtime_goes_on() {
    let (builder, ban) = ThreadBan::over(no_retake(2));
    on(builder, move |runtime| {
        for procs in [0, 16_385] {
            let error = runtime.handle().set_max_procs(procs).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            let message = error.to_string();
            assert!(message.contains("set_max_procs") && message.ends_with(&format!(" {procs}")));
        }
        ban.set(true);
        runtime.handle().set_max_procs(3).unwrap_err();
        assert_eq!(run(runtime, async { metrics().num_workers() }), 2);
    });
    on(one_thread(), |runtime| {
        runtime.handle().set_max_procs(1).unwrap();
        let error = runtime.handle().set_max_procs(2).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    });
}
