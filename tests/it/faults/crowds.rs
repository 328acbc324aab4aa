//! More that blocks or computes than there are Ps, threads or cores for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{hint, thread};

use futures::future::try_join_all;

use super::{Gate, builder, runtime, still_serves, until};
use crate::support::watchdog;

/// The documented caps: on threads that have lost their P, and on those of them that compute.
const RETAKEN: usize = 512;
const COMPUTING_PER_P: usize = 4;

const BRIEF: Duration = Duration::from_millis(10);

#[test]
fn thousands_of_tasks_that_block_take_a_bounded_number_of_threads_which_then_go_away() {
    watchdog(|| {
        let runtime = builder(2).thread_keep_alive(BRIEF).build().unwrap();
        let (metrics, gate) = (runtime.metrics(), Gate::default());
        let at_rest = metrics.num_threads();
        let tasks = Vec::from_iter((0..3000).map(|_| runtime.spawn(gate.task())));
        until(|| gate.arrived() >= RETAKEN);
        // Time in which to pass the cap.
        thread::sleep(10 * BRIEF);
        assert!(gate.arrived() <= RETAKEN + 2);
        gate.open();
        runtime.block_on(try_join_all(tasks)).unwrap();
        until(|| metrics.num_threads() <= at_rest);
        runtime.block_on(still_serves());
    });
}

#[test]
fn thousands_of_closures_that_block_leave_the_ps_free() {
    watchdog(|| {
        let runtime = builder(2).max_blocking_threads(100).build().unwrap();
        let gate = Gate::default();
        let closures = Vec::from_iter((0..3000).map(|_| runtime.spawn_blocking(gate.closure())));
        until(|| gate.arrived() >= 100);
        runtime.block_on(still_serves());
        assert_eq!(gate.arrived(), 100);
        gate.open();
        runtime.block_on(try_join_all(closures)).unwrap();
    });
}

#[test]
fn dozens_of_tasks_that_compute_without_end_leave_timers_and_sockets_served() {
    const PROCS: usize = 6;
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static STOP: AtomicBool = AtomicBool::new(false);
    watchdog(|| {
        let runtime = runtime(PROCS);
        for _ in 0..PROCS * COMPUTING_PER_P {
            runtime.spawn(async {
                STARTED.fetch_add(1, SeqCst);
                while !STOP.load(SeqCst) {
                    hint::spin_loop();
                }
            });
        }
        until(|| STARTED.load(SeqCst) == PROCS * COMPUTING_PER_P);
        runtime.block_on(still_serves());
        STOP.store(true, SeqCst);
    });
}

#[test]
fn tasks_that_compute_beyond_the_cap_take_turns() {
    watchdog(|| {
        let (runtime, running) = (runtime(1), Arc::new(AtomicUsize::new(0)));
        let compute = |running: Arc<AtomicUsize>| async move {
            let (at_once, start) = (running.fetch_add(1, SeqCst) + 1, Instant::now());
            while start.elapsed() < 8 * BRIEF {}
            running.fetch_sub(1, SeqCst);
            at_once
        };
        let tasks = (0..24).map(|_| runtime.spawn(compute(running.clone())));
        let most = runtime
            .block_on(try_join_all(tasks))
            .unwrap()
            .into_iter()
            .max();
        assert!(most <= Some(1 + COMPUTING_PER_P), "{most:?}");
    });
}

#[cfg(unix)]
#[test]
fn more_ps_than_cores_beside_a_busy_process_lose_no_message() {
    use gmp::process::Command;
    use gmp::sync::mpsc;

    async fn pair() {
        let (sender, mut receiver) = mpsc::channel(1);
        gmp::spawn(async move {
            for number in 0..500 {
                sender.send(number).await.unwrap();
            }
        });
        for number in 0..500 {
            assert_eq!(receiver.recv().await, Some(number));
            if number % 100 == 0 {
                still_serves().await;
            }
        }
    }
    watchdog(|| {
        let cores = thread::available_parallelism().unwrap().get();
        runtime(8 * cores).block_on(async {
            let mut shell = Command::new("sh");
            // It also ends if this process dies.
            shell.args(["-c", "while kill -0 $PPID; do :; done"]);
            let _busy = shell.kill_on_drop(true).spawn().unwrap();
            try_join_all((0..16).map(|_| gmp::spawn(pair())))
                .await
                .unwrap();
        });
    });
}
