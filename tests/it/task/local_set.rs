//! Tasks that stay on their thread.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use futures::channel::oneshot;
use gmp::task::{LocalSet, spawn_blocking, spawn_local, yield_now};
use gmp::time::sleep;

use crate::sched::tools::*;
use crate::support::{panic_message, watchdog};

#[test]
fn local_tasks_stay_on_their_thread_whoever_wakes_them() {
    on_each_flavor(|runtime| {
        let (set, threads) = (LocalSet::new(), Rc::new(RefCell::new(Vec::new())));
        for _ in 0..10 {
            let threads = threads.clone();
            set.spawn_local(async move {
                let note = || threads.borrow_mut().push(thread::current().id());
                sleep(Duration::from_millis(1)).await;
                note();
                gmp::spawn(yield_now()).await.unwrap();
                note();
                let elsewhere = spawn_blocking(|| thread::current().id()).await.unwrap();
                assert_ne!(elsewhere, thread::current().id());
                note();
            });
        }
        runtime.block_on(set);
        assert_eq!(*threads.borrow(), [thread::current().id(); 30]);
    });
}

#[test]
fn a_local_task_that_blocks_is_not_overtaken_even_on_an_m() {
    on(procs(1), |runtime| {
        run(runtime, async {
            gmp::block_on(LocalSet::new().run_until(async {
                let neighbour = spawn_local(async {});
                linger();
                assert!(!neighbour.is_finished());
                neighbour.await.unwrap();
            }));
        });
    });
}

#[test]
fn unfinished_tasks_stay_in_the_set_and_are_dropped_with_it() {
    on_each_flavor(|runtime| {
        let (set, alive) = (LocalSet::new(), Rc::new(()));
        let (go, gone) = oneshot::channel();
        let hold = |alive: Rc<()>| async { (pending::<()>().await, alive).0 };
        let (resumed, polled) = (set.spawn_local(gone), set.spawn_local(hold(alive.clone())));
        set.block_on(runtime, yield_now());
        go.send(7).unwrap();
        assert_eq!(set.block_on(runtime, resumed).unwrap(), Ok(7));
        let queued = set.spawn_local(hold(alive.clone()));
        drop(set);
        assert_eq!(Rc::strong_count(&alive), 1);
        for task in [polled, queued] {
            assert!(runtime.block_on(task).unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn an_abort_from_another_thread_drops_a_local_task_on_its_own() {
    on_each_flavor(|runtime| {
        let (set, dropped_on) = (LocalSet::new(), Rc::new(RefCell::new(None)));
        let seen = dropped_on.clone();
        let task = set.spawn_local(async move {
            let _witness = OnDrop(move || *seen.borrow_mut() = Some(thread::current().id()));
            pending::<()>().await;
        });
        set.block_on(runtime, yield_now());
        let handle = task.abort_handle();
        thread::spawn(move || handle.abort()).join().unwrap();
        assert_eq!(*dropped_on.borrow(), None);
        assert!(set.block_on(runtime, task).unwrap_err().is_cancelled());
        assert_eq!(*dropped_on.borrow(), Some(thread::current().id()));
    });
}

#[test]
fn a_busy_local_task_starves_neither_the_root_nor_the_runtime() {
    on_each_flavor(|runtime| {
        let set = LocalSet::new();
        set.spawn_local(async {
            loop {
                wake_self().await;
            }
        });
        set.block_on(runtime, async {
            sleep(Duration::from_millis(1)).await;
            gmp::spawn(async {}).await.unwrap();
        });
    });
}

#[test]
fn sets_nest_and_need_no_runtime() {
    watchdog(|| {
        let outer = LocalSet::new();
        let (go, gone) = oneshot::channel();
        let in_outer = outer.spawn_local(gone);
        let nested = outer.spawn_local(async {
            let inner = LocalSet::new();
            inner.spawn_local(async { (yield_now().await, go.send(7)) });
            inner.await;
            spawn_local(in_outer).await.unwrap().unwrap()
        });
        assert_eq!(
            futures::executor::block_on(outer.run_until(nested)).unwrap(),
            Ok(7)
        );
    });
}

#[test]
fn dropping_a_set_while_other_threads_wake_its_tasks_drops_them_all() {
    watchdog(|| {
        for _ in 0..50 {
            let (set, alive) = (LocalSet::new(), Rc::new(()));
            let wakes = [(); 50].map(|()| {
                let ((wake, woken), alive) = (oneshot::channel::<()>(), alive.clone());
                set.spawn_local(async { (woken.await, alive) });
                wake
            });
            futures::executor::block_on(set.run_until(yield_now()));
            let waking = thread::spawn(move || drop(wakes));
            drop(set);
            assert_eq!(Rc::strong_count(&alive), 1);
            waking.join().unwrap();
        }
    });
}

#[test]
fn spawn_local_with_nowhere_to_go_says_what_it_needs() {
    on_each_flavor(|runtime| {
        let message = run(runtime, async { panic_message(|| spawn_local(async {})) });
        assert!(message.contains("LocalSet") && message.contains("LocalRuntime"));
    });
}
