//! Shutdown in the thick of things, and what outlives it.
//!
//! Each task holds a clone of an `Arc`, whose count then tells that all were dropped.

use std::future::{pending, poll_fn};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use gmp::runtime::Runtime;
use gmp::task::{JoinHandle, yield_now};

use super::{Gate, each_builder, runtime, still_serves, until};
use crate::support::watchdog;

/// Runs `race` often, on each kind of runtime. It is to drop the runtime.
fn races(race: fn(Runtime, &Arc<()>)) {
    watchdog(move || {
        for mut builder in (0..50).flat_map(|_| each_builder()) {
            let token = Arc::new(());
            race(builder.build().unwrap(), &token);
            assert_eq!(Arc::strong_count(&token), 1);
        }
    });
}

/// A task that never ends, and sends out its waker at each poll.
fn leak_wakers(token: &Arc<()>, wakers: &mpsc::Sender<Waker>) -> impl Future<Output = ()> + use<> {
    let held = (token.clone(), wakers.clone());
    poll_fn(move |cx| {
        let (_token, wakers) = &held;
        let _ = wakers.send(cx.waker().clone());
        Poll::Pending
    })
}

#[test]
fn tasks_that_block_are_waited_for_while_the_others_are_dropped() {
    watchdog(|| {
        let (runtime, gate) = (runtime(2), Gate::default());
        let in_place = gate.closure();
        let blocked = [
            runtime.spawn(gate.task()),
            runtime.spawn(gate.task()),
            runtime.spawn(async { gmp::task::block_in_place(in_place) }),
            runtime.spawn_blocking(gate.closure()),
        ];
        until(|| gate.arrived() == 4);
        let idle = runtime.spawn(pending::<()>());
        let dropping = thread::spawn(|| drop(runtime));
        assert!(block_on(idle).unwrap_err().is_cancelled());
        assert!(!dropping.is_finished());
        gate.open();
        dropping.join().unwrap();
        assert!(blocked.iter().all(JoinHandle::is_finished));
    });
}

#[test]
fn a_task_that_blocks_on_what_another_owns_is_released_by_the_shutdown() {
    watchdog(|| {
        let runtime = runtime(1);
        let ((owned, released), (start, started)) = (mpsc::channel::<()>(), mpsc::channel());
        runtime.spawn(async move {
            let _owned = owned;
            pending::<()>().await
        });
        let blocked = runtime.spawn(async move {
            start.send(()).unwrap();
            released.recv().is_err()
        });
        started.recv().unwrap();
        drop(runtime);
        assert!(block_on(blocked).unwrap());
    });
}

#[test]
fn threads_that_a_timeout_has_left_behind_end_with_their_calls() {
    watchdog(|| {
        let (runtime, gate) = (runtime(1), Gate::default());
        let metrics = runtime.metrics();
        runtime.spawn(gate.task());
        runtime.spawn_blocking(gate.closure());
        until(|| gate.arrived() == 2);
        runtime.shutdown_timeout(Duration::from_millis(10));
        assert!(metrics.num_threads() >= 2);
        gate.open();
        until(|| metrics.num_threads() == 0);
    });
}

#[test]
fn tasks_that_spawn_even_from_their_destructors_are_all_dropped() {
    struct LastWish(Arc<()>);
    impl Drop for LastWish {
        fn drop(&mut self) {
            let (for_task, for_closure) = (self.0.clone(), self.0.clone());
            gmp::spawn(async { drop(for_task) });
            gmp::task::spawn_blocking(|| drop(for_closure));
        }
    }
    fn relay(token: Arc<()>) {
        gmp::spawn(async move {
            let _wish = LastWish(token.clone());
            yield_now().await;
            relay(token);
        });
    }
    races(|runtime, token| {
        runtime.block_on(async {
            (0..8).for_each(|_| relay(token.clone()));
            gmp::time::sleep(Duration::from_micros(200)).await;
        });
    });
}

#[test]
fn every_spawn_from_another_thread_gets_an_answer() {
    races(|runtime, token| {
        let (handle, (start, started)) = (runtime.handle().clone(), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut tasks = Vec::new();
                // The first ends only with the runtime.
                while !tasks.first().is_some_and(JoinHandle::is_finished) {
                    let token = token.clone();
                    tasks.push(handle.spawn(async move {
                        let _token = token;
                        pending::<()>().await
                    }));
                    let _ = start.send(());
                }
                for task in tasks {
                    assert!(block_on(task).unwrap_err().is_cancelled());
                }
            });
            started.recv().unwrap();
            drop(runtime);
        });
    });
}

#[test]
fn tasks_that_other_threads_keep_waking_are_all_dropped() {
    races(|runtime, token| {
        let (wakers, to_wake) = mpsc::channel();
        let tasks = [(); 20].map(|()| runtime.spawn(leak_wakers(token, &wakers)));
        drop(wakers);
        let waking = thread::spawn(|| to_wake.into_iter().for_each(Waker::wake));
        runtime.block_on(async { gmp::time::sleep(Duration::from_micros(200)).await });
        drop(runtime);
        assert!(tasks.iter().all(JoinHandle::is_finished));
        waking.join().unwrap();
    });
}

#[test]
fn wakers_and_handles_that_outlive_their_runtime_do_no_harm_to_the_next() {
    watchdog(|| {
        for mut builder in each_builder() {
            let (runtime, token) = (builder.build().unwrap(), Arc::new(()));
            let (wakers, leaked) = mpsc::channel();
            let (cut_off, done) = (
                runtime.spawn(leak_wakers(&token, &wakers)),
                runtime.spawn(async { 5 }),
            );
            runtime.block_on(async {
                while !done.is_finished() {
                    yield_now().await;
                }
            });
            let (waker, handle) = (leaked.recv().unwrap(), runtime.handle().clone());
            drop(runtime);
            assert_eq!(Arc::strong_count(&token), 1);

            let next = builder.build().unwrap();
            let abort = cut_off.abort_handle();
            let poke = move || {
                waker.wake_by_ref();
                abort.abort();
                waker.wake();
            };
            poke.clone()();
            next.block_on(next.spawn(async { poke() })).unwrap();
            next.block_on(still_serves());

            assert!(block_on(cut_off).unwrap_err().is_cancelled());
            assert_eq!(block_on(done).unwrap(), 5);
            assert!(block_on(handle.spawn(async {})).unwrap_err().is_cancelled());
            assert!(
                block_on(handle.spawn_blocking(|| ()))
                    .unwrap_err()
                    .is_cancelled()
            );
            assert_eq!(handle.block_on(async { 6 }), 6);
            assert_eq!(handle.metrics().num_alive_tasks(), 0);
            assert_eq!(handle.metrics().num_threads(), 0);
        }
    });
}
