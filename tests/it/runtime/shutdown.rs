//! Dropping a runtime drops every task, and in an order that cannot deadlock.

use std::future::{pending, poll_fn};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use futures::executor::block_on as foreign_block_on;
use gmp::runtime::{Builder, Handle, Runtime};
use gmp::task::{block_in_place, yield_now};
use gmp::time::sleep;

use crate::sched::tools::*;
use crate::support::{panic_message, watchdog};

fn owning(mut builder: Builder, test: fn(Runtime)) {
    watchdog(move || test(builder.build().unwrap()));
}

fn owning_each_flavor(test: fn(Runtime)) {
    owning(one_thread(), test);
    owning(procs(2), test);
}

/// Waits until the shutdown has begun.
fn wait_for_close(handle: &Handle) {
    wait_until(|| futures::task::Spawn::status(handle).is_err());
}

#[test]
fn every_task_is_dropped_wherever_it_waits() {
    owning_each_flavor(|runtime| {
        let alive = Arc::new(());
        let spawn = |n: usize| {
            let alive = alive.clone();
            runtime.spawn(async move {
                let _alive = alive;
                match n % 4 {
                    0 => pending().await,
                    1 => sleep(Duration::MAX).await,
                    2 => gmp::spawn(pending()).await.unwrap_or(()),
                    _ => loop {
                        yield_now().await;
                    },
                }
                pending::<()>().await;
            })
        };
        let mut tasks: Vec<_> = (0..600).map(spawn).collect();
        run(&runtime, async {});
        tasks.extend((0..600).map(spawn));
        let metrics = runtime.metrics();
        drop(runtime);
        assert_eq!(Arc::strong_count(&alive), 1);
        assert_eq!((metrics.num_alive_tasks(), metrics.num_threads()), (0, 0));
        for task in tasks {
            assert!(foreign_block_on(task).unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn a_task_that_was_queued_is_not_polled_and_one_in_its_first_poll_does_not_stay() {
    owning(no_retake(1), |runtime| {
        let handle = runtime.handle().clone();
        let gate = Gate::default();
        let block = gate.blocker();
        let polling = runtime.spawn(async { (block(), pending::<()>().await) });
        gate.wait_for(1);
        let queued = runtime.spawn(async {});
        runtime.shutdown_background();
        gate.open();
        assert!(foreign_block_on(polling).unwrap_err().is_cancelled());
        assert!(foreign_block_on(queued).unwrap_err().is_cancelled());
        wait_until(|| handle.metrics().num_threads() == 0);
    });
}

#[test]
fn a_chain_of_tasks_that_wake_each_other_as_they_go_takes_no_stack() {
    owning_each_flavor(|runtime| {
        let (_first, mut link) = oneshot::channel::<()>();
        for _ in 0..20_000 {
            let (held, next) = oneshot::channel::<()>();
            runtime.spawn(async move { (link.await, pending::<()>().await, held) });
            link = next;
        }
        run(&runtime, async {});
        drop(runtime);
        assert_eq!(link.try_recv(), Err(oneshot::Canceled));
    });
}

#[test]
fn a_destructor_finds_the_runtime_current_and_can_start_a_closure_but_no_task() {
    owning_each_flavor(|runtime| {
        let (send_task, tasks) = mpsc::channel();
        let spawner = OnDrop(move || {
            send_task.send(gmp::spawn(async {})).unwrap();
            send_task.send(gmp::task::spawn_blocking(|| {})).unwrap();
        });
        runtime.block_on(spawn_and_start(async {
            let _spawner = spawner;
            pending().await
        }));
        drop(runtime);
        let cancelled = tasks
            .iter()
            .map(|task| foreign_block_on(task).is_err_and(|error| error.is_cancelled()));
        assert_eq!(Vec::from_iter(cancelled), [true, false]);
    });
}

#[test]
fn tasks_are_dropped_before_a_closure_that_waits_on_one_is_joined() {
    owning_each_flavor(|runtime| {
        let (held, released) = mpsc::channel::<()>();
        runtime.block_on(spawn_and_start(async {
            let _held = held;
            pending().await
        }));
        let call = runtime.spawn_blocking(move || (released.recv(), linger()).0);
        drop(runtime);
        assert!(call.is_finished());
        assert!(foreign_block_on(call).unwrap().is_err());
    });
}

#[test]
fn a_poll_that_blocks_on_what_another_task_owns_does_not_hold_up_the_shutdown() {
    owning(procs(1), |runtime| {
        let (held, released) = mpsc::channel::<()>();
        runtime.block_on(spawn_and_start(async {
            let _held = held;
            pending().await
        }));
        let (started, start) = mpsc::channel();
        let blocked = runtime.spawn(async move { (started.send(()), released.recv()).1 });
        start.recv().unwrap();
        drop(runtime);
        assert!(foreign_block_on(blocked).unwrap().is_err());
    });
}

#[test]
fn an_announced_call_that_blocks_on_a_timer_of_the_runtime_is_released() {
    owning(procs(1), |runtime| {
        let gate = Gate::default();
        gate.open();
        let wait = || {
            let arrive = gate.blocker();
            move || {
                foreign_block_on(async { futures::join!(sleep(Duration::MAX), async { arrive() }) })
            }
        };
        let (in_closure, in_place, after_a_retake) = (wait(), wait(), wait());
        let mut waits = vec![
            runtime.spawn_blocking(in_closure),
            runtime.spawn(async { block_in_place(in_place) }),
        ];
        gate.wait_for(2);
        waits.push(runtime.spawn(async {
            lose_the_p();
            block_in_place(after_a_retake)
        }));
        gate.wait_for(3);
        drop(runtime);
        for wait in waits {
            assert!(foreign_block_on(wait).unwrap_err().is_panic());
        }
    });
}

/// For a poll on a runtime with one P: blocks until another task has run.
fn lose_the_p() {
    foreign_block_on(gmp::spawn(async {})).unwrap();
}

#[test]
fn a_poll_that_is_blocked_at_shutdown_still_has_timers_and_sockets() {
    owning(procs(1), |runtime| {
        let gate = Gate::default();
        gate.open();
        let arrive = gate.blocker();
        let task = runtime.spawn(async move {
            lose_the_p();
            arrive();
            wait_for_close(&Handle::current());
            linger();
            let (_bell, rung) = Bell::new();
            futures::join!(rung, sleep(Duration::MAX));
        });
        gate.wait_for(1);
        drop(runtime);
        assert!(foreign_block_on(task).unwrap_err().is_cancelled());
    });
}

#[test]
fn a_cancelled_tasks_destructor_can_block_in_place_on_a_timer() {
    struct SaysGoodbye(Log<&'static str>);
    impl Drop for SaysGoodbye {
        fn drop(&mut self) {
            block_in_place(|| {
                linger();
                Handle::current().block_on(sleep(Duration::from_millis(1)));
                self.0.push("goodbye");
            });
        }
    }
    let test = |runtime: Runtime| {
        let log = Log::new();
        let says = SaysGoodbye(log.clone());
        runtime.block_on(spawn_and_start(async move {
            let _says = says;
            std::future::pending().await
        }));
        drop(runtime);
        assert_eq!(log.get(), ["goodbye"]);
    };
    owning(procs(1), test);
    owning(no_retake(1), test);
}

#[test]
fn closures_that_wait_for_a_thread_at_shutdown_still_run() {
    for mut builder in [one_thread(), procs(1)] {
        builder.max_blocking_threads(2);
        owning(builder, |runtime| {
            let calls = [(); 4].map(|()| {
                let handle = runtime.handle().clone();
                runtime.spawn_blocking(move || (wait_for_close(&handle), linger()))
            });
            drop(runtime);
            let ran = calls.map(|call| foreign_block_on(call).is_ok());
            assert_eq!(ran, [true; 4]);
        });
    }
}

#[test]
fn a_closure_that_a_closure_starts_after_the_close_is_cancelled() {
    owning_each_flavor(|runtime| {
        let handle = runtime.handle().clone();
        let call = runtime.spawn_blocking(move || {
            wait_for_close(&handle);
            linger();
            [handle.spawn_blocking(|| {})]
        });
        drop(runtime);
        let [late] = foreign_block_on(call).unwrap();
        assert!(foreign_block_on(late).unwrap_err().is_cancelled());
    });
}

#[test]
fn on_current_thread_a_destructors_closure_can_start_another() {
    struct Cleanup(std::sync::mpsc::Sender<bool>);
    impl Drop for Cleanup {
        fn drop(&mut self) {
            let inner = || foreign_block_on(gmp::task::spawn_blocking(|| ())).is_ok();
            let has_run = foreign_block_on(gmp::task::spawn_blocking(inner));
            self.0.send(has_run.unwrap()).unwrap();
        }
    }
    owning(one_thread(), |runtime| {
        let (sender, has_run) = std::sync::mpsc::channel();
        let cleanup = Cleanup(sender);
        runtime.spawn(async move {
            let _cleanup = cleanup;
            pending::<()>().await
        });
        runtime.block_on(gmp::task::yield_now());
        drop(runtime);
        assert_eq!(has_run.recv(), Ok(true));
    });
}

#[test]
fn a_cancelled_tasks_destructor_can_flush_a_file() {
    use gmp::io::{AsyncWriteExt, BufWriter};
    owning_each_flavor(|runtime| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = BufWriter::new(gmp::fs::File::from_std(file.reopen().unwrap()));
        runtime.block_on(spawn_and_start(async move {
            log.write_all(b"goodbye").await.unwrap();
            let _flushes = OnDrop(move || foreign_block_on(log.flush()).unwrap());
            pending().await
        }));
        drop(runtime);
        assert_eq!(std::fs::read(file.path()).unwrap(), b"goodbye");
    });
}

#[test]
fn a_shutdown_with_a_limit_leaves_a_closure_to_end_by_itself() {
    owning_each_flavor(|runtime| {
        let (gate, metrics) = (Gate::default(), runtime.metrics());
        let call = runtime.spawn_blocking(gate.blocker());
        gate.wait_for(1);
        runtime.shutdown_timeout(Duration::from_millis(5));
        assert!(!call.is_finished());
        gate.open();
        foreign_block_on(call).unwrap();
        wait_until(|| metrics.num_threads() == 0);
    });
}

#[test]
fn handles_and_wakers_outlive_their_runtime() {
    owning_each_flavor(|runtime| {
        let (handle, wakers) = (runtime.handle().clone(), Log::new());
        let seen = wakers.clone();
        let task = runtime.block_on(spawn_and_start(poll_fn(move |cx| {
            seen.push(cx.waker().clone());
            Poll::Pending
        })));
        drop(runtime);
        wakers
            .wait_for(1)
            .into_iter()
            .for_each(|waker| waker.wake());
        task.abort();
        for task in [task, handle.spawn(async {}), handle.spawn_blocking(|| {})] {
            assert!(handle.block_on(task).unwrap_err().is_cancelled());
        }
        handle.set_max_procs(1).unwrap();
        assert_eq!(handle.metrics().num_threads(), 0);
    });
}

#[test]
fn async_code_may_shut_a_runtime_down_but_not_wait_for_it() {
    on(procs(1), |outer| {
        let [dropped, shut_down] = [(); 2].map(|()| procs(1).build().unwrap());
        let tasks = [&dropped, &shut_down].map(|runtime| runtime.spawn(pending::<()>()));
        run(outer, async {
            assert!(panic_message(|| drop(dropped)).contains("`shutdown_background`"));
            shut_down.shutdown_background();
            for task in tasks {
                assert!(task.await.unwrap_err().is_cancelled());
            }
        });
    });
}

#[test]
fn a_runtime_can_be_shut_down_from_its_own_threads() {
    let ways: [fn(Runtime) -> gmp::task::JoinHandle<()>; 3] = [
        |runtime| {
            runtime
                .handle()
                .clone()
                .spawn(async { runtime.shutdown_background() })
        },
        |runtime| runtime.handle().clone().spawn_blocking(|| drop(runtime)),
        |runtime| {
            runtime
                .handle()
                .clone()
                .spawn(async { block_in_place(|| drop(runtime)) })
        },
    ];
    for way in ways {
        watchdog(move || {
            let runtime = procs(2).build().unwrap();
            let (metrics, other) = (runtime.metrics(), runtime.spawn(pending::<()>()));
            foreign_block_on(way(runtime)).unwrap();
            assert!(foreign_block_on(other).unwrap_err().is_cancelled());
            wait_until(|| metrics.num_threads() == 0);
        });
    }
}

#[test]
fn spawns_and_wakes_that_race_with_the_shutdown_all_end() {
    fn spawn_until_closed(handle: &Handle, started: mpsc::Sender<()>) {
        let mut tasks = Vec::new();
        started.send(()).unwrap();
        while futures::task::Spawn::status(handle).is_ok() && tasks.len() < 2000 {
            let (wake, woken) = oneshot::channel::<()>();
            tasks.push(handle.spawn(woken));
            drop(wake);
        }
        foreign_block_on(futures::future::join_all(tasks));
    }
    watchdog(|| {
        for round in 0..100 {
            let mut builder = if round % 2 == 0 {
                one_thread()
            } else {
                procs(2)
            };
            let runtime = builder.build().unwrap();
            let (started, starts) = mpsc::channel();
            let racer = || {
                let (handle, started) = (runtime.handle().clone(), started.clone());
                move || spawn_until_closed(&handle, started)
            };
            let outside = thread::spawn(racer());
            let inside = runtime.spawn_blocking(racer());
            assert_eq!(starts.iter().take(2).count(), 2);
            drop(runtime);
            outside.join().unwrap();
            foreign_block_on(inside).unwrap();
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn runtimes_leave_no_thread_and_no_descriptor_behind() {
    crate::own_process::in_own_process(|| {
        let count = || {
            ["task", "fd"].map(|of| {
                std::fs::read_dir(format!("/proc/self/{of}"))
                    .unwrap()
                    .count()
            })
        };
        let before = count();
        for mut builder in (0..25).flat_map(|_| [one_thread(), procs(3)]) {
            let runtime = builder.build().unwrap();
            runtime.block_on(spawn_and_start(async {
                futures::join!(Bell::new().1, sleep(Duration::MAX));
            }));
            join(&runtime, runtime.spawn_blocking(|| {}));
        }
        // A thread that has been joined may still be listed for a moment.
        wait_until(|| count() == before);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_runtime_without_io_holds_no_descriptor() {
    crate::own_process::in_own_process(|| {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = descriptors();
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.enable_time().build().unwrap();
            run(&runtime, async { sleep(Duration::from_millis(1)).await });
            join(&runtime, runtime.spawn_blocking(linger));
            wait_until(|| descriptors() == before);
        }
    });
}
