//! How Ms are made, reused and retired, and what each is given.

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::Duration;

use gmp::runtime::{Handle, Runtime, RuntimeFlavor};
use gmp::task::{block_in_place, spawn_blocking};

use super::tools::*;
use super::waking::meeting;

/// Runs `visit` on the first M, on one that a retake made, on one that a handoff made, and on one
/// that a closure made. All four are alive at once.
fn visit_each_kind_of_m<T: Send + 'static>(runtime: &Runtime, visit: fn() -> T) -> Vec<T> {
    let gate = Gate::default();
    let stay = || {
        let block = gate.blocker();
        move || (visit(), block()).0
    };
    let (first, second, third, fourth) = (stay(), stay(), stay(), stay());
    let tasks = [
        runtime.spawn(async { first() }),
        runtime.spawn(async { block_in_place(second) }),
        runtime.spawn(async { third() }),
        runtime.spawn_blocking(fourth),
    ];
    gate.wait_for(4);
    gate.open();
    join_all(runtime, tasks)
}

#[test]
fn build_starts_an_m_for_each_p_and_sysmon() {
    on(procs(3), |runtime| {
        assert_eq!(runtime.metrics().num_threads(), 4)
    });
    on(one_thread(), |runtime| {
        assert_eq!(runtime.metrics().num_threads(), 0)
    });
}

#[test]
fn ms_are_reused() {
    for (builder, for_ps) in [(no_retake(1), 1), (one_thread(), 0)] {
        on(builder, move |runtime| {
            block_at_once(runtime, 4);
            let metrics = runtime.metrics();
            wait_until(|| metrics.num_idle_threads() >= 4 + for_ps);
            let before = metrics.num_threads();
            block_at_once(runtime, 4);
            assert_eq!(metrics.num_threads(), before);
        });
    }
}

#[test]
fn a_thread_that_was_sent_a_closure_polls_no_task_and_a_spare_m_is_sent_none() {
    on(procs(2), |runtime| {
        let (of_tasks, of_closures) = (Log::<ThreadId>::new(), Log::<ThreadId>::new());
        for _ in 0..3 {
            // Tasks that meet need more Ms than there are Ps, which are then spare.
            let tasks = meeting(4).into_iter().map(|meet| {
                let (of_tasks, of_closures) = (of_tasks.clone(), of_closures.clone());
                runtime.spawn(async move {
                    of_tasks.push(thread::current().id());
                    meet.await;
                    let long_call = move || {
                        of_closures.push(thread::current().id());
                        thread::sleep(Duration::from_millis(1));
                    };
                    spawn_blocking(long_call).await.unwrap();
                    of_tasks.push(thread::current().id());
                })
            });
            join_all(runtime, Vec::from_iter(tasks));
        }
        let [of_tasks, of_closures] =
            [of_tasks, of_closures].map(|log| HashSet::<ThreadId>::from_iter(log.get()));
        assert!(of_tasks.is_disjoint(&of_closures));
    });
}

#[test]
fn closures_touch_no_more_threads_than_the_program_has_allowed_however_quick() {
    on(procs(2).max_blocking_threads(2), |runtime| {
        let callers = [(); 4].map(|()| {
            runtime.spawn(async {
                let mut threads = Vec::new();
                for _ in 0..100 {
                    threads.push(spawn_blocking(|| thread::current().id()).await.unwrap());
                }
                threads
            })
        });
        assert!(HashSet::<ThreadId>::from_iter(join_all(runtime, callers).concat()).len() <= 2);
    });
}

#[test]
fn spare_ms_retire_and_one_stays_for_each_p() {
    on(
        no_retake(3).thread_keep_alive(Duration::from_millis(5)),
        |runtime| {
            for _ in 0..2 {
                block_at_once(runtime, 8);
                wait_until(|| runtime.metrics().num_threads() <= 4);
                linger();
                assert_eq!(runtime.metrics().num_threads(), 4);
            }
            let tasks: Vec<_> = meeting(3).into_iter().map(|g| runtime.spawn(g)).collect();
            join_all(runtime, tasks);
        },
    );
    on(one_thread().thread_keep_alive(Duration::ZERO), |runtime| {
        block_at_once(runtime, 8);
        wait_until(|| runtime.metrics().num_threads() == 0);
    });
}

#[test]
fn spare_ms_stay_until_their_time_is_up() {
    on(procs(1).thread_keep_alive(Duration::MAX), |runtime| {
        block_at_once(runtime, 4);
        linger();
        assert!(runtime.metrics().num_threads() >= 6);
    });
}

#[test]
fn the_ms_of_ps_that_were_taken_away_retire() {
    on(
        procs(6).thread_keep_alive(Duration::from_millis(1)),
        |runtime| {
            settle(&runtime.metrics());
            linger();
            runtime.handle().set_max_procs(1).unwrap();
            wait_until(|| runtime.metrics().num_threads() == 2);
        },
    );
}

#[test]
fn every_m_gets_the_name() {
    let name = || thread::current().name().unwrap().to_owned();
    on(procs(1).thread_name("api"), move |runtime| {
        assert_eq!(visit_each_kind_of_m(runtime, name), ["api"; 4]);
    });
    let count = AtomicUsize::new(0);
    let numbered = move || format!("m{}", count.fetch_add(1, SeqCst));
    on(procs(1).thread_name_fn(numbered), move |runtime| {
        let names = HashSet::<String>::from_iter(visit_each_kind_of_m(runtime, name));
        assert_eq!(names.iter().filter(|name| name.starts_with('m')).count(), 4);
    });
}

#[test]
fn every_m_gets_the_stack_size() {
    on(procs(1).thread_stack_size(32 << 20), |runtime| {
        let more_than_the_default = || black_box(&mut [1_u8; 4 << 20])[0];
        assert_eq!(visit_each_kind_of_m(runtime, more_than_the_default), [1; 4]);
    });
}

#[test]
fn every_m_runs_the_start_hook_first_and_the_stop_hook_last() {
    thread_local!(static STARTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let (starts, stops) = (Log::<ThreadId>::new(), Log::<ThreadId>::new());
    let (started, stopped) = (starts.clone(), stops.clone());
    let mut builder = procs(1);
    builder.on_thread_stop(move || stopped.push(thread::current().id()));
    builder.on_thread_start(move || {
        STARTED.set(Handle::try_current().is_ok());
        started.push(thread::current().id());
    });
    on(builder, |runtime| {
        assert_eq!(visit_each_kind_of_m(runtime, || STARTED.get()), [true; 4]);
    });
    assert_eq!(starts.get().len(), stops.get().len());
    assert_eq!(
        HashSet::<ThreadId>::from_iter(starts.get()),
        HashSet::from_iter(stops.get())
    );
}

#[test]
fn the_park_and_unpark_hooks_take_turns() {
    for mut builder in [no_retake(1), one_thread()] {
        let log = Log::new();
        let (parks, unparks) = (log.clone(), log.clone());
        builder.on_thread_park(move || parks.push("park"));
        on(
            builder.on_thread_unpark(move || unparks.push("unpark")),
            move |runtime| {
                let nap = || thread::sleep(Duration::from_millis(2));
                run(runtime, async move {
                    for _ in 0..5 {
                        gmp::time::sleep(Duration::from_millis(1)).await;
                        spawn_blocking(nap).await.unwrap();
                    }
                    if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
                        // This M takes the idle P itself, and is not woken for it.
                        block_in_place(|| (settle(&metrics()), linger()));
                    }
                });
                let log = log.get();
                assert!(log.len() >= 2);
                assert!(
                    log.iter()
                        .zip(["park", "unpark"].iter().cycle())
                        .all(|(a, b)| a == b),
                    "{log:?}"
                );
            },
        );
    }
}

#[test]
fn the_park_and_unpark_hooks_take_turns_on_each_thread_with_no_work_between_them() {
    thread_local!(static PARKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let faults = Log::new();
    let check = |what: &'static str, before: bool, after: bool| {
        let faults = faults.clone();
        move || {
            if PARKED.replace(after) != before {
                faults.push(what);
            }
        }
    };
    let mut builder = procs(2);
    builder.on_thread_park(check("park", false, true));
    builder.on_thread_unpark(check("unpark", true, false));
    let work = check("work", false, false);
    on(builder, move |runtime| {
        let nap = move || (work(), thread::sleep(Duration::from_micros(300)));
        for _ in 0..30 {
            let tasks = [(); 4].map(|()| {
                let nap = nap.clone();
                runtime.spawn(async move {
                    spawn_blocking(nap.clone()).await.unwrap();
                    block_in_place(nap.clone());
                    nap();
                })
            });
            join_all(runtime, tasks);
            settle(&runtime.metrics());
        }
    });
    assert_eq!(faults.get(), [""; 0]);
}

/// Is this thread's token set? `park` must not be relied on to say so, but it does not lie often.
fn takes_a_token() -> bool {
    let (start, limit) = (std::time::Instant::now(), Duration::from_millis(2));
    thread::park_timeout(limit);
    start.elapsed() < limit
}

#[test]
fn gmp_neither_leaves_nor_takes_a_threads_unpark_token() {
    on_each_flavor(|runtime| {
        for _ in 0..10 {
            let gate = Gate::default();
            let calls = [(); 3].map(|()| {
                let block = gate.blocker();
                runtime.spawn_blocking(|| (takes_a_token(), block()).0)
            });
            gate.wait_for(3);
            gate.open();
            assert_eq!(join_all(runtime, calls), [false; 3]);
        }
        thread::current().unpark();
        runtime
            .handle()
            .block_on(runtime.spawn_blocking(linger))
            .unwrap();
        let (send, receive) = gmp::sync::oneshot::channel();
        runtime.spawn_blocking(|| (linger(), send.send(())));
        receive.blocking_recv().unwrap();
        thread::park();
    });
}

#[test]
fn a_task_that_the_park_hook_spawns_runs() {
    for mut builder in [procs(1), one_thread()] {
        let (sender, receiver) = async_channel::unbounded();
        let parks = AtomicUsize::new(0);
        builder.on_thread_park(move || {
            let (n, sender) = (parks.fetch_add(1, SeqCst), sender.clone());
            if n < 3 {
                gmp::spawn(async move { sender.send(n).await });
            }
        });
        on(builder, move |runtime| {
            (0..3).for_each(|n| assert_eq!(runtime.block_on(receiver.recv()), Ok(n)));
        });
    }
}

#[test]
fn an_m_survives_hooks_that_panic() {
    let calls = Arc::new(AtomicUsize::new(0));
    let hook = || {
        let calls = calls.clone();
        move || {
            calls.fetch_add(1, SeqCst);
            std::panic::resume_unwind(Box::new(()))
        }
    };
    let mut builder = procs(1);
    builder.on_thread_start(hook()).on_thread_stop(hook());
    on(
        builder.on_thread_park(hook()).on_thread_unpark(hook()),
        |runtime| {
            settle(&runtime.metrics());
            assert_eq!(run(runtime, async { 7 }), 7);
        },
    );
    assert!(calls.load(SeqCst) >= 4);
}
