//! Tasks whose polls keep being slow.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use gmp::runtime::{Retake, Runtime, worker_index};
use gmp::task::{JoinHandle, block_in_place, yield_now};

use super::tools::*;

const LONG: Duration = Duration::from_millis(5);

fn sleep_long() {
    thread::sleep(LONG);
}

fn compute_long() {
    let start = Instant::now();
    while start.elapsed() < 4 * LONG {}
}

/// Is this poll on no P? It is then counted as soon as it begins.
fn is_detached() -> bool {
    metrics().num_retaken_threads() > 0
}

/// Makes long polls until the next is from the slow queue. Only for a task that is alone.
async fn become_slow(long_poll: fn()) {
    while !is_detached() {
        long_poll();
        yield_now().await;
    }
}

/// Spawns a task whose poll from the slow queue waits at `gate`.
fn hold_a_place(runtime: &Runtime, gate: &Gate) -> JoinHandle<()> {
    let block = gate.blocker();
    let task = runtime.spawn(async {
        become_slow(sleep_long).await;
        block();
    });
    gate.wait_for(1);
    task
}

#[test]
fn a_task_that_keeps_being_slow_needs_no_retake_and_is_still_a_task_of_its_p() {
    for long_poll in [sleep_long, compute_long] {
        on(procs(1), move |runtime| {
            run(runtime, async move {
                become_slow(long_poll).await;
                let (metrics, gate) = (metrics(), Gate::default());
                wait_until(|| is_idle(&metrics, 0));
                assert_eq!(worker_index(), Some(0));
                let retakes = metrics.worker_retake_count(0);
                gmp::spawn(gate.opener());
                gate.block();
                assert_eq!(metrics.worker_retake_count(0), retakes);
                assert_eq!(block_in_place(|| metrics.num_retaken_threads()), 0);
            });
        });
    }
}

#[test]
fn a_closure_runs_that_a_slow_poll_has_spawned_on_the_p_that_it_got_in_place() {
    async fn runs_in_line() -> bool {
        let spawner = thread::current().id();
        let call = gmp::task::spawn_blocking(move || thread::current().id() == spawner);
        call.await.unwrap()
    }
    on(procs(1), |runtime| {
        run(runtime, async {
            loop {
                while !runs_in_line().await {}
                become_slow(sleep_long).await;
                block_in_place(|| settle(&metrics()));
                if runs_in_line().await {
                    break;
                }
            }
        });
    });
}

#[test]
fn an_m_without_a_p_keeps_the_one_that_a_waker_has_got_in_place() {
    struct InPlace(Gate);
    impl std::task::Wake for InPlace {
        fn wake(self: Arc<Self>) {
            block_in_place(|| settle(&metrics()));
            self.0.open();
        }
    }
    on(procs(1), |runtime| {
        let woken = Gate::default();
        let waker = std::task::Waker::from(Arc::new(InPlace(woken.clone())));
        run(runtime, async move {
            // It ends its poll without a P, since this other task has that.
            let usurper = Gate::default();
            block_in_place(|| usurper.hold_a_p(&gmp::runtime::Handle::current()));
            let mut context = std::task::Context::from_waker(&waker);
            assert!(std::pin::pin!(yield_now()).poll(&mut context).is_pending());
            usurper.open();
        });
        wait_until(|| woken.is_open());
    });
}

#[test]
fn a_task_that_began_before_its_site_turned_slow_keeps_its_place_on_a_p() {
    on(procs(1), |runtime| {
        let spawn = |task: futures::future::BoxFuture<'static, ()>| runtime.spawn(task);
        let (ask, asked) = gmp::sync::oneshot::channel::<()>();
        let (started, gate) = (Gate::default(), Gate::default());
        let start = started.opener();
        let quick = spawn(Box::pin(async {
            start.await;
            asked.await.unwrap();
            assert!(!is_idle(&metrics(), 0));
        }));
        wait_until(|| started.is_open());
        settle(&runtime.metrics());
        let block = gate.blocker();
        let slow = spawn(Box::pin(async {
            become_slow(sleep_long).await;
            block();
        }));
        gate.wait_for(1);
        settle(&runtime.metrics());
        ask.send(()).unwrap();
        join(runtime, quick);
        gate.open();
        join(runtime, slow);
    });
}

#[test]
fn a_batch_that_waits_by_a_wrong_guess_goes_back_to_the_ps() {
    const BATCH: usize = 20_000;
    on(procs(1), |runtime| {
        let spawn = |task: futures::future::BoxFuture<'static, bool>| runtime.spawn(task);
        let (gate, metrics) = (Gate::default(), runtime.metrics());
        let block = |gate: Gate| spawn(Box::pin(async move { (gate.block(), false).1 }));
        let has_p = || spawn(Box::pin(async { !is_idle(&self::metrics(), 0) }));
        // The blocked ones make the site slow, and keep the batch waiting until all of it is there.
        let blocked = Vec::from_iter(std::iter::repeat_n(gate.clone(), 100).map(block));
        wait_until(|| metrics.slow_queue_depth() > 0);
        let batch = Vec::from_iter((0..BATCH).map(|_| has_p()));
        wait_until(|| metrics.global_queue_depth() == 0);
        settle(&metrics);
        gate.open();
        join_all(runtime, blocked);
        let on_a_p = join_all(runtime, batch).into_iter().filter(|&it| it);
        assert!(on_a_p.count() > BATCH / 2);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn polls_that_sleep_in_a_loop_for_ever_do_not_keep_the_other_sleepers_few() {
    on(procs(1), |runtime| {
        let stop = Gate::default();
        for _ in 0..2 {
            let (stop, begun) = (stop.clone(), Gate::default());
            let begin = begun.opener();
            runtime.spawn(async move {
                begin.await;
                while !stop.is_open() {
                    sleep_long();
                }
            });
            wait_until(|| begun.is_open());
        }
        for stop in std::iter::repeat_n(stop.clone(), 16) {
            runtime.spawn(async move {
                while !stop.is_open() {
                    sleep_long();
                    yield_now().await;
                }
            });
        }
        wait_until(|| runtime.metrics().num_retaken_threads() >= 10);
        stop.open();
    });
}

#[test]
fn a_slow_polls_time_counts_as_its_ps() {
    on(procs(1), |runtime| {
        let (gate, metrics) = (Gate::default(), runtime.metrics());
        let task = hold_a_place(runtime, &gate);
        let (before, start) = (metrics.worker_total_busy_duration(0), Instant::now());
        linger();
        let held_for = start.elapsed();
        gate.open();
        join(runtime, task);
        wait_until(|| metrics.worker_total_busy_duration(0) >= before + held_for);
    });
}

#[test]
fn a_task_that_turns_quick_gets_back_onto_a_p() {
    on(procs(1), |runtime| {
        run(runtime, async {
            become_slow(sleep_long).await;
            while is_detached() {
                yield_now().await;
            }
        });
    });
}

#[test]
fn a_slow_task_gets_its_turns_beside_quick_ones_that_never_rest() {
    on(procs(2), |runtime| {
        let stop = Arc::new(AtomicBool::new(false));
        for stop in std::iter::repeat_n(stop.clone(), 500) {
            runtime.spawn(async move {
                while !stop.load(SeqCst) {
                    wake_self().await;
                }
            });
        }
        run(runtime, async {
            for long_poll in [sleep_long, compute_long].repeat(5) {
                long_poll();
                yield_now().await;
            }
        });
        stop.store(true, SeqCst);
    });
}

#[test]
fn tasks_that_block_or_spin_on_each_other_all_get_to_run() {
    on(procs(2), |runtime| {
        let barrier = Arc::new(Barrier::new(24));
        let meet = |barrier: Arc<Barrier>| runtime.spawn(async move { _ = barrier.wait() });
        join_all(
            runtime,
            Vec::from_iter(std::iter::repeat_n(barrier, 24).map(meet)),
        );

        let gate = Gate::default();
        let spin = |gate: Gate| runtime.spawn(async move { gate.compute() });
        let tasks = Vec::from_iter(std::iter::repeat_n(gate.clone(), 6).map(spin));
        gate.wait_for(6);
        gate.open();
        join_all(runtime, tasks);
    });
}

#[test]
fn a_burst_of_blocked_tasks_waits_in_the_slow_queue_and_a_shutdown_drops_it() {
    let runtime = procs(2).build().unwrap();
    crate::support::watchdog(move || {
        let (gate, alive, metrics) = (Gate::default(), Arc::new(()), runtime.metrics());
        for _ in 0..1000 {
            let (block, alive) = (gate.blocker(), alive.clone());
            runtime.spawn(async move { (block(), drop(alive)) });
        }
        wait_until(|| metrics.slow_queue_depth() > 500);
        run(&runtime, async {});
        runtime.shutdown_background();
        wait_until(|| Arc::strong_count(&alive) <= 500);
        gate.open();
        wait_until(|| Arc::strong_count(&alive) == 1);
    });
}

#[test]
fn timers_outlast_a_slow_poll_that_is_under_way_at_shutdown() {
    let runtime = procs(1).build().unwrap();
    crate::support::watchdog(move || {
        let (gate, log) = (Gate::default(), Log::new());
        let (block, done) = (gate.blocker(), log.clone());
        runtime.spawn(async move {
            become_slow(sleep_long).await;
            block();
            futures::executor::block_on(gmp::task::unconstrained(gmp::time::sleep(LONG)));
            done.push(());
        });
        gate.wait_for(1);
        runtime.shutdown_background();
        linger();
        gate.open();
        log.wait_for(1);
    });
}

#[test]
fn with_no_thread_to_be_had_the_ps_poll_the_slow_tasks() {
    let (banned, ban) = ThreadBan::over(procs(2));
    let mut capped = procs(2);
    capped.max_retaken_threads(0);
    for builder in [banned, capped] {
        let ban = ban.clone();
        on(builder, move |runtime| {
            ban.set(true);
            let (threads, crowd) = (runtime.metrics().num_threads(), Crowd::default());
            let visit =
                |crowd: Crowd| runtime.spawn(async move { (0..50).for_each(|_| crowd.visit()) });
            join_all(
                runtime,
                Vec::from_iter(std::iter::repeat_n(crowd.clone(), 20).map(visit)),
            );
            assert_eq!(
                (runtime.metrics().num_threads(), crowd.most() <= 2),
                (threads, true)
            );
            ban.set(false);
        });
    }
}

#[test]
fn retakes_add_no_more_threads_than_the_user_allows() {
    on(procs(1).max_retaken_threads(3), |runtime| {
        let gate = Gate::default();
        let block = |block| runtime.spawn(async move { Gate::block(&block) });
        let tasks = Vec::from_iter(std::iter::repeat_n(gate.clone(), 8).map(block));
        // The fourth is on the P.
        gate.wait_for(4);
        linger();
        assert_eq!(
            (gate.arrivals(), runtime.metrics().num_retaken_threads()),
            (4, 3)
        );
        gate.open();
        join_all(runtime, tasks);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn with_only_blocked_polls_retaken_a_task_that_computes_keeps_its_p() {
    on(procs(1).retake_from(Retake::Blocked), |runtime| {
        let gate = Gate::default();
        gate.hold_a_p(runtime.handle());
        run(runtime, gate.opener());

        let (gate, spin) = (Gate::default(), |gate: Gate| async move { gate.compute() });
        runtime.spawn(spin(gate.clone()));
        gate.wait_for(1);
        // Its thread has all that it needs by now, and will not sleep for a page.
        linger();
        let neighbour = runtime.spawn(async {});
        linger();
        assert!(!neighbour.is_finished());
        gate.open();
    });
}
