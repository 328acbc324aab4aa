//! `spawn_blocking`, which has to work with and without the rescue.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

use gmp::runtime::{Handle, worker_index};
use gmp::task::coop::{consume_budget, has_budget_remaining};
use gmp::task::{JoinError, spawn_blocking};

use super::tools::*;
use crate::support::panic_message;

/// One site and one type of closure for all who call it. `call` is told whether it runs on its spawner's thread.
fn from_one_site<T: Send + 'static>(
    call: impl FnOnce(bool) -> T + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> + Send {
    let spawner = thread::current().id();
    let (output, result) = mpsc::channel();
    let call: Box<dyn FnOnce() + Send> =
        Box::new(move || _ = output.send(call(thread::current().id() == spawner)));
    let running = spawn_blocking(call);
    async move { running.await.map(|()| result.recv().unwrap()) }
}

/// Makes empty calls until one needs no thread switch, and runs `call` in that one.
async fn when_the_site_is_short<T: Send + 'static>(
    call: impl FnOnce() -> T + Clone + Send + 'static,
) -> T {
    loop {
        let call = call.clone();
        if let Some(output) = from_one_site(|in_line| in_line.then(call)).await.unwrap() {
            return output;
        }
    }
}

#[test]
fn a_closure_from_a_new_site_never_has_a_p() {
    on(no_retake(1), |runtime| {
        block_at_once(runtime, 3);
        run(runtime, async {
            let gate = Gate::default();
            let block = gate.blocker();
            let call = from_one_site(|in_line| (block(), in_line).1);
            while gate.arrivals() == 0 {
                wake_self().await;
            }
            gate.open();
            assert!(!call.await.unwrap());
        });
        assert_eq!(runtime.metrics().worker_retake_count(0), 0);
    });
}

#[test]
fn a_closure_from_a_short_site_costs_no_thread_switch() {
    on(no_retake(1), |runtime| {
        run(runtime, when_the_site_is_short(|| {}));
        assert_eq!(runtime.metrics().worker_handoff_count(0), 0);
    });
}

#[test]
fn a_wrong_guess_loses_the_p_and_the_site_counts_as_long_at_once() {
    on_procs(1, |runtime| {
        block_at_once(runtime, 4);
        let gate = Gate::default();
        let held = gate.clone();
        let guess = runtime.spawn(when_the_site_is_short(move || held.block()));
        gate.wait_for(1);
        run(runtime, async {
            for _ in 0..20 {
                assert!(!from_one_site(|in_line| in_line).await.unwrap());
            }
        });
        assert!(runtime.metrics().worker_retake_count(0) > 0);
        gate.open();
        join(runtime, guess);
    });
}

#[test]
fn closures_that_wait_for_each_other_all_run() {
    on_procs(1, |runtime| {
        run(runtime, async {
            for _ in 0..3 {
                when_the_site_is_short(|| {}).await;
                let barrier = Arc::new(Barrier::new(8));
                let attend = |barrier: Arc<Barrier>| from_one_site(move |_| barrier.wait());
                let calls = (0..8).map(|_| attend(barrier.clone()));
                futures::future::try_join_all(calls).await.unwrap();
            }
        });
    });
}

#[test]
fn a_closure_runs_while_its_spawner_blocks_without_yielding() {
    on_procs(1, |runtime| {
        run(runtime, async {
            for round in 0..10 {
                when_the_site_is_short(|| {}).await;
                let answers = [(); 2].map(|()| {
                    let (answer, answered) = mpsc::channel();
                    drop(from_one_site(move |_| answer.send(round).unwrap()));
                    answered
                });
                assert_eq!(answers.map(|answered| answered.recv()), [Ok(round); 2]);
            }
        });
    });
}

#[test]
fn a_short_closure_from_outside_wakes_an_idle_runtime() {
    on(procs(2), |runtime| {
        let _entered = runtime.enter();
        for round in 0..3 {
            run(runtime, when_the_site_is_short(|| {}));
            linger();
            assert_eq!(
                runtime.block_on(from_one_site(move |_| round)).unwrap(),
                round
            );
        }
    });
}

#[test]
fn closures_over_the_cap_wait_while_tasks_go_on() {
    for mut builder in [procs(1), one_thread()] {
        on(builder.max_blocking_threads(3), |runtime| {
            let gate = Gate::default();
            let calls: Vec<_> = (0..10)
                .map(|_| runtime.spawn_blocking(gate.blocker()))
                .collect();
            gate.wait_for(3);
            linger();
            assert_eq!(gate.arrivals(), 3);
            run(runtime, gate.opener());
            join_all(runtime, calls);
            assert_eq!(gate.arrivals(), 10);
        });
    }
}

#[test]
fn closures_that_have_waited_start_in_order() {
    for mut builder in [procs(2), one_thread()] {
        on(builder.max_blocking_threads(1), |runtime| {
            let (gate, log) = (Gate::default(), Log::new());
            runtime.spawn_blocking(gate.blocker());
            for n in 0..100 {
                let log = log.clone();
                runtime.spawn_blocking(move || log.push(n));
            }
            gate.open();
            assert_eq!(log.wait_for(100), Vec::from_iter(0..100));
        });
    }
}

#[test]
fn inside_a_closure_the_thread_is_no_worker() {
    fn check() {
        assert_eq!(worker_index(), None);
        for _ in 0..200 {
            assert!(futures::FutureExt::now_or_never(consume_budget()).is_some());
        }
        assert!(has_budget_remaining());
    }
    on_procs(1, |runtime| {
        join(runtime, runtime.spawn_blocking(check));
        run(runtime, when_the_site_is_short(check));
    });
}

#[test]
fn block_on_in_a_quick_closure_can_wait_for_a_task() {
    on_procs(1, |runtime| {
        let wait_for_a_task = || Handle::current().block_on(gmp::spawn(async { 7 })).unwrap();
        assert_eq!(run(runtime, when_the_site_is_short(wait_for_a_task)), 7);
    });
}

#[test]
fn a_quick_closure_needs_no_spare_thread_and_if_it_is_long_loses_the_p_once_there_is_one() {
    let (builder, ban) = ThreadBan::over(no_retake(1));
    on(builder, move |runtime| {
        let gate = Gate::default();
        let (held, banned) = (gate.clone(), ban.clone());
        let guess = runtime.spawn(when_the_site_is_short(move || {
            (banned.set(true), held.block())
        }));
        gate.wait_for(1);
        ban.set(false);
        run(runtime, gate.opener());
        join(runtime, guess);
    });
}

#[test]
fn with_no_thread_to_be_had_closures_pass_theirs_on() {
    for builder in [no_retake(1), one_thread()] {
        let (builder, ban) = ThreadBan::over(builder);
        on(builder, move |runtime| {
            let gate = Gate::default();
            runtime.spawn_blocking(gate.blocker());
            ban.set(true);
            let calls: Vec<_> = (0..5).map(|n| runtime.spawn_blocking(move || n)).collect();
            run(runtime, gate.opener());
            assert_eq!(join_all(runtime, calls), [0, 1, 2, 3, 4]);
        });
    }
}

#[test]
fn a_closure_that_can_have_no_thread_at_all_is_refused_with_the_reason() {
    let (builder, ban) = ThreadBan::over(procs(1));
    on(builder, move |runtime| {
        ban.set(true);
        let message = panic_message(|| runtime.spawn_blocking(|| {}));
        assert!(message.contains("can't spawn worker thread"), "{message}");
        assert!(message.contains("NUL"), "{message}");
        ban.set(false);
        assert_eq!(join(runtime, runtime.spawn_blocking(|| 7)), 7);
    });
}

#[test]
fn a_closure_that_waits_behind_one_that_is_refused_runs() {
    let ((naming, is_naming), (queued, is_queued)) = (mpsc::channel(), mpsc::channel());
    let first_name = Mutex::new(Some(is_queued));
    let mut builder = one_thread();
    builder.max_blocking_threads(1).thread_name_fn(move || {
        let Some(is_queued) = first_name.lock().unwrap().take() else {
            return "m".to_owned();
        };
        naming.send(()).unwrap();
        is_queued.recv().unwrap();
        "\0".to_owned()
    });
    on(builder, move |runtime| {
        thread::scope(|scope| {
            scope.spawn(|| panic_message(|| runtime.spawn_blocking(|| {})));
            is_naming.recv().unwrap();
            let second = runtime.spawn_blocking(|| 7);
            queued.send(()).unwrap();
            assert_eq!(join(runtime, second), 7);
        });
    });
}

#[test]
fn the_destructor_of_a_closures_output_can_wait_for_a_task() {
    on_procs(1, |runtime| {
        let (start, answered, (ask, asked)) = (
            Gate::default(),
            Gate::default(),
            futures::channel::oneshot::channel(),
        );
        let open = answered.opener();
        runtime.block_on(spawn_and_start(async {
            asked.await.unwrap();
            open.await;
        }));
        let (mut ask, block, waits) = (Some(ask), start.blocker(), answered.clone());
        drop(runtime.spawn_blocking(move || {
            block();
            OnDrop(move || (ask.take().unwrap().send(()).unwrap(), waits.block()).0)
        }));
        settle(&runtime.metrics());
        start.open();
        wait_until(|| answered.is_open());
    });
}
