//! The `current_thread` flavour, and `LocalRuntime`.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use gmp::runtime::LocalRuntime;
use gmp::task::{spawn_blocking, spawn_local, yield_now};

use crate::sched::tools::*;
use crate::support::{panic_message, watchdog};

#[test]
fn tasks_run_only_inside_block_on_on_its_thread_and_in_order() {
    on(one_thread(), |runtime| {
        let log = Log::new();
        let note = |n| {
            let log = log.clone();
            async move { log.push((n, thread::current().id())) }
        };
        let first = runtime.spawn(note(0));
        linger();
        assert_eq!(log.get(), []);
        join(runtime, first);
        let rest = runtime.block_on(async { [1, 2, 3].map(|n| gmp::spawn(note(n))) });
        join_all(runtime, rest);
        assert_eq!(log.get(), [0, 1, 2, 3].map(|n| (n, thread::current().id())));
    });
}

#[test]
fn a_task_that_blocks_is_not_overtaken() {
    on(one_thread(), |runtime| {
        run(runtime, async {
            let neighbour = gmp::spawn(async {});
            linger();
            assert!(!neighbour.is_finished());
        });
    });
}

#[test]
fn closures_run_on_other_threads_however_short_they_are() {
    on(one_thread(), |runtime| {
        run(runtime, async {
            for _ in 0..100 {
                let elsewhere = spawn_blocking(|| thread::current().id()).await.unwrap();
                assert_ne!(elsewhere, thread::current().id());
            }
        });
    });
}

#[test]
fn a_spawn_from_another_thread_interrupts_the_sleep() {
    on(one_thread(), |runtime| {
        let (handle, (wake, woken)) = (runtime.handle().clone(), oneshot::channel());
        thread::spawn(move || {
            settle(&handle.metrics());
            linger();
            handle.spawn(async { wake.send(7) });
        });
        assert_eq!(runtime.block_on(woken), Ok(7));
    });
}

#[test]
fn tasks_never_overlap_when_many_threads_call_block_on() {
    on(one_thread(), |runtime| {
        let crowd = Crowd::default();
        let visit = || {
            for _ in 0..25 {
                let crowd = crowd.clone();
                run(runtime, async move { crowd.visit() });
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(visit))));
        assert_eq!(crowd.most(), 1);
    });
}

#[test]
fn a_second_block_on_takes_over_when_the_first_returns() {
    on(one_thread(), |runtime| {
        let (leave, left) = oneshot::channel();
        let first_has_returned = Gate::default();
        thread::scope(|scope| {
            scope.spawn(|| {
                runtime.block_on(left).unwrap();
                first_has_returned.open();
            });
            settle(&runtime.metrics());
            let gate = first_has_returned.clone();
            run(runtime, async move {
                linger();
                leave.send(()).unwrap();
                while !gate.is_open() {
                    yield_now().await;
                }
            });
        });
    });
}

#[test]
fn a_runtime_can_be_driven_from_one_of_its_own_closures() {
    watchdog(|| {
        let runtime = Arc::new(one_thread().build().unwrap());
        let inner = runtime.clone();
        let call = runtime.spawn_blocking(move || {
            run(&inner, async {
                yield_now().await;
                wake_self().await;
                gmp::time::sleep(Duration::from_millis(1)).await;
                7
            })
        });
        assert_eq!(futures::executor::block_on(call).unwrap(), 7);
    });
}

#[test]
fn quick_closures_in_a_row_do_not_starve_timers_or_sockets() {
    on(one_thread(), |runtime| {
        runtime.block_on(async {
            let waiter = gmp::spawn(async {
                let socket = gmp::net::UdpSocket::bind("127.0.0.1:0").await?;
                gmp::time::sleep(Duration::from_millis(5)).await;
                socket.send_to(b"!", socket.local_addr()?).await?;
                socket.recv(&mut [0]).await
            });
            while !waiter.is_finished() {
                spawn_blocking(|| ()).await.unwrap();
            }
            assert_eq!(waiter.await.unwrap().unwrap(), 1);
        });
    });
}

#[test]
fn a_local_runtime_runs_and_drops_tasks_that_are_not_send() {
    watchdog(|| {
        let (runtime, shared) = (LocalRuntime::new().unwrap(), Rc::new(Cell::new(0)));
        let (adder, holder) = (shared.clone(), shared.clone());
        runtime.spawn_local(async move { (pending::<()>().await, holder) });
        runtime.block_on(async {
            let task = spawn_local(async move {
                adder.set(spawn_blocking(|| 7).await.unwrap());
            });
            task.await.unwrap();
        });
        assert_eq!((shared.get(), Rc::strong_count(&shared)), (7, 2));
        drop(runtime);
        assert_eq!(Rc::strong_count(&shared), 1);
    });
}

#[test]
fn a_local_runtime_refuses_local_tasks_from_another_thread() {
    watchdog(|| {
        let runtime = LocalRuntime::new().unwrap();
        let call = runtime.spawn_blocking(|| panic_message(|| spawn_local(async {})));
        let message = runtime.block_on(call).unwrap();
        assert!(
            message.contains("the thread the runtime was created on"),
            "{message}"
        );
    });
}
