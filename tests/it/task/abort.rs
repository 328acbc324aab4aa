//! An abort, at each stage of a task's life.

use std::future::pending;
use std::sync::Arc;
use std::thread;

use futures::channel::oneshot;
use gmp::task::{AbortHandle, yield_now};

use crate::sched::tools::*;

#[test]
fn a_task_that_is_aborted_in_the_queue_is_never_polled() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let task = gmp::spawn(async { panic!("polled") });
                task.abort();
                assert!(task.await.unwrap_err().is_cancelled());
            });
        });
    }
}

#[test]
fn a_waiting_task_is_dropped_by_the_runtime_and_not_inside_the_abort() {
    on(procs(1), |runtime| {
        let log = Log::new();
        let seen = log.clone();
        let task = runtime.block_on(spawn_and_start(async move {
            let _witness = OnDrop(move || seen.push(thread::current().id()));
            pending().await
        }));
        settle(&runtime.metrics());
        let (id, handle) = (task.id(), task.abort_handle());
        assert!(!handle.is_finished());
        handle.clone().abort();
        let error = runtime.block_on(task).unwrap_err();
        assert!(error.is_cancelled() && !error.is_panic() && handle.is_finished());
        assert_eq!((error.id(), handle.id()), (id, id));
        assert_eq!(error.to_string(), format!("task {id} was cancelled"));
        assert_ne!(log.get()[0], thread::current().id());
    });
}

#[test]
fn a_poll_in_progress_runs_on_and_may_still_complete_the_task() {
    on(procs(1), |runtime| {
        for completes in [false, true] {
            let gate = Gate::default();
            let block = gate.blocker();
            let task = runtime.spawn(async move {
                block();
                if !completes {
                    pending::<()>().await;
                }
            });
            gate.wait_for(1);
            task.abort();
            assert!(!task.is_finished());
            gate.open();
            assert_eq!(runtime.block_on(task).is_ok(), completes);
        }
    });
}

#[test]
fn a_task_can_abort_itself() {
    on_each_flavor(|runtime| {
        let (send_handle, own) = oneshot::channel::<AbortHandle>();
        let task = runtime.spawn(async {
            own.await.unwrap().abort();
            pending::<()>().await;
        });
        send_handle.send(task.abort_handle()).unwrap();
        assert!(runtime.block_on(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn an_abort_after_the_end_leaves_the_output() {
    on_each_flavor(|runtime| {
        let task = runtime.spawn(async { 7 });
        runtime.block_on(polls_until_finished(&task));
        task.abort();
        assert_eq!(join(runtime, task), 7);
    });
}

#[test]
fn an_abort_handle_works_when_the_join_handle_is_gone() {
    on_each_flavor(|runtime| {
        let (held, released) = oneshot::channel::<()>();
        let task = runtime.block_on(spawn_and_start(async { (pending::<()>().await, held).0 }));
        let handle = task.abort_handle();
        drop(task);
        handle.abort();
        assert_eq!(runtime.block_on(released), Err(oneshot::Canceled));
    });
}

#[test]
fn a_closure_can_be_aborted_only_before_it_starts() {
    on(procs(1).max_blocking_threads(1), |runtime| {
        let gate = Gate::default();
        let [started, waiting] = [(); 2].map(|()| runtime.spawn_blocking(gate.blocker()));
        gate.wait_for(1);
        started.abort();
        waiting.abort();
        gate.open();
        join(runtime, started);
        assert!(runtime.block_on(waiting).unwrap_err().is_cancelled());
        assert_eq!(gate.arrivals(), 1);
    });
}

#[test]
fn aborts_that_race_with_the_first_polls_end_every_task() {
    on(procs(4), |runtime| {
        let (alive, mut rng) = (Arc::new(()), fastrand::Rng::with_seed(61));
        let tasks: Vec<_> = (0..3000)
            .map(|n| {
                let alive = alive.clone();
                let task = runtime.spawn(async move {
                    let _alive = alive;
                    for _ in 0..n % 3 {
                        yield_now().await;
                    }
                    pending::<()>().await;
                });
                (0..rng.u32(..200)).for_each(|_| std::hint::spin_loop());
                task.abort();
                task
            })
            .collect();
        for task in tasks {
            assert!(runtime.block_on(task).unwrap_err().is_cancelled());
        }
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}
