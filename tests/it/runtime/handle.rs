//! Which runtime is current, and what its metrics say.

use std::future::pending;
use std::time::Duration;

use gmp::runtime::{Builder, Handle};
use gmp::task::{spawn_blocking, yield_now};

use crate::sched::tools::*;
use crate::support::panic_message;

#[test]
fn spawning_outside_a_runtime_says_how_to_start_one_and_drops_the_future() {
    let drops = Log::new();
    let value = || {
        let drops = drops.clone();
        OnDrop(move || drops.push(()))
    };
    let (in_task, in_closure) = (value(), value());
    for message in [
        panic_message(|| gmp::spawn(async { drop(in_task) })),
        panic_message(|| spawn_blocking(|| drop(in_closure))),
        panic_message(Handle::current),
    ] {
        assert!(message.contains("#[gmp::main]") && message.contains("gmp::block_on"));
    }
    assert_eq!(drops.get().len(), 2);
    assert!(Handle::try_current().unwrap_err().is_missing_context());
}

#[test]
fn a_driver_that_is_off_says_how_to_turn_it_on() {
    on(Builder::new_multi_thread().worker_threads(1), |runtime| {
        let _entered = runtime.enter();
        assert!(panic_message(|| gmp::time::sleep(Duration::ZERO)).contains("`enable_time`"));
        assert!(panic_message(Bell::new).contains("`enable_io`"));
    });
}

#[test]
fn entering_nests_and_a_spawn_goes_to_the_innermost_runtime() {
    on(procs(1).name("outer"), |outer| {
        let inner = procs(1).name("inner").build().unwrap();
        let handle = inner.handle().clone();
        let name = || async { Handle::current().name().unwrap().to_owned() };
        let tasks = run(outer, async move {
            let entered = handle.enter();
            let first = gmp::spawn(name());
            drop(entered);
            [first, gmp::spawn(name())]
        });
        assert_eq!(join_all(outer, tasks), ["inner", "outer"]);
    });
}

#[test]
fn guards_that_are_dropped_out_of_order_panic() {
    on(one_thread(), |runtime| {
        let (first, _second) = (runtime.enter(), runtime.enter());
        assert!(panic_message(|| drop(first)).contains("out of order"));
    });
}

#[test]
fn a_task_counts_as_alive_from_its_spawn_to_its_end_wherever_those_happen() {
    on_each_flavor(|runtime| {
        let mut tasks = vec![runtime.spawn(pending::<()>())];
        tasks.extend(run(runtime, async {
            [(); 5].map(|()| gmp::spawn(pending()))
        }));
        tasks.extend(join(
            runtime,
            runtime.spawn_blocking(|| [gmp::spawn(pending())]),
        ));
        assert_eq!(runtime.metrics().num_alive_tasks(), 7);
        for task in tasks {
            task.abort();
            runtime.block_on(task).unwrap_err();
        }
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    });
}

#[test]
fn a_ps_counts_go_on_when_it_moves_to_another_m() {
    on(procs(1), |runtime| {
        run(runtime, async {
            for round in 1..=3 {
                let gate = Gate::default();
                gmp::spawn(gate.opener());
                gate.block();
                yield_now().await;
                assert_eq!(metrics().worker_poll_count(0), 1 + 2 * round);
            }
        });
        assert!(runtime.metrics().worker_retake_count(0) > 0);
    });
}

#[test]
fn busy_time_counts_polls_and_not_idleness() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            let metrics = runtime.metrics();
            run(runtime, async { linger() });
            wait_until(|| metrics.worker_total_busy_duration(0) >= Duration::from_millis(40));
            let (start, before) = (
                std::time::Instant::now(),
                metrics.worker_total_busy_duration(0),
            );
            let (wake, woken) = futures::channel::oneshot::channel();
            let watched = metrics.clone();
            let idle_for = run(runtime, async move {
                std::thread::spawn(move || {
                    settle(&watched);
                    let since = std::time::Instant::now();
                    linger();
                    wake.send(since.elapsed()).unwrap();
                });
                woken.await.unwrap()
            });
            let busy = metrics.worker_total_busy_duration(0) - before;
            assert!(busy + idle_for / 2 < start.elapsed(), "{busy:?}");
            assert!(metrics.worker_park_count(0) > 0);
        });
    }
}

#[test]
fn the_metrics_of_a_worker_that_never_was_are_refused() {
    on(procs(2), |runtime| {
        let message = panic_message(|| runtime.metrics().worker_poll_count(2));
        assert!(message.contains("no worker 2"), "{message}");
    });
}
