//! `JoinSet`.

use std::collections::HashMap;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use gmp::runtime::Builder;
use gmp::task::{JoinSet, LocalSet, yield_now};
use gmp::time::sleep;

use crate::support::WakeCount;
use crate::time::{ms, on_each_flavor, paused};

/// Adds a task that never ends. The receiver fails once the task is dropped.
fn spawn_endless(set: &mut JoinSet<()>) -> oneshot::Receiver<()> {
    let (alive, dropped) = oneshot::channel();
    set.spawn(async move {
        let _alive = alive;
        pending().await
    });
    dropped
}

#[test]
fn tasks_come_out_in_the_order_they_finished_even_if_nobody_was_waiting() {
    paused(|| async {
        let set = JoinSet::from_iter([3, 1, 4, 2].map(|length| async move {
            sleep(ms(length)).await;
            length
        }));
        sleep(ms(10)).await;
        assert_eq!(set.join_all().await, [1, 2, 3, 4]);
    });
}

#[test]
fn every_task_is_joined_once_under_its_own_id() {
    on_each_flavor(|| async {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut set = JoinSet::new();
        let mut expected = HashMap::new();
        for number in 0..5000 {
            let task = match rng.u8(0..20) {
                0 => set.spawn_blocking(move || number),
                1..10 => set.spawn(yield_now().map(move |()| number)),
                _ => set.spawn(async move { number }),
            };
            expected.insert(task.id(), number);
            let joined = match rng.u8(0..3) {
                0 => set.join_next_with_id().await,
                1 => set.try_join_next_with_id(),
                _ => None,
            };
            if let Some((id, number)) = joined.transpose().unwrap() {
                assert_eq!(expected.remove(&id), Some(number));
            }
            assert_eq!(set.len(), expected.len());
        }
        while let Some((id, number)) = set.join_next_with_id().await.transpose().unwrap() {
            assert_eq!(expected.remove(&id), Some(number));
        }
        assert!(expected.is_empty());
    });
}

#[test]
fn dropping_aborts_and_shutdown_waits() {
    on_each_flavor(|| async {
        let mut set = JoinSet::new();
        let mut first = spawn_endless(&mut set);
        set.shutdown().await;
        assert!(set.is_empty() && first.try_recv().is_err());
        let second = spawn_endless(&mut set);
        drop(set);
        assert!(second.await.is_err());
    });
}

#[test]
fn detached_tasks_run_on_and_let_go_of_the_waker() {
    paused(|| async {
        let (wakes, waker) = WakeCount::new();
        let (done, finished) = oneshot::channel();
        let mut set = JoinSet::new();
        set.spawn(sleep(ms(5)).map(|()| done.send(()).unwrap()));
        let poll = set.poll_join_next(&mut Context::from_waker(&waker));
        assert!(poll.is_pending());
        set.detach_all();
        drop((set, waker));
        assert_eq!(Arc::strong_count(&wakes), 1);
        finished.await.unwrap();
    });
}

#[test]
fn a_task_that_is_over_on_arrival_wakes_the_waiter() {
    paused(|| async {
        let (wakes, waker) = WakeCount::new();
        let mut cx = Context::from_waker(&waker);
        let mut set = JoinSet::new();
        let _endless = spawn_endless(&mut set);
        assert!(set.poll_join_next(&mut cx).is_pending());
        // Trying must leave the waker where it is.
        assert!(set.try_join_next().is_none());

        let runtime = Builder::new_current_thread().build().unwrap();
        let gone = runtime.handle().clone();
        runtime.shutdown_background();
        set.spawn_on(async {}, &gone);
        assert_eq!(wakes.get(), 1);
        let poll = set.poll_join_next(&mut cx);
        assert!(matches!(poll, Poll::Ready(Some(Err(error))) if error.is_cancelled()));
    });
}

#[test]
fn join_all_passes_a_panic_on_and_aborts_the_rest() {
    on_each_flavor(|| async {
        let mut set = JoinSet::new();
        let dropped = spawn_endless(&mut set);
        set.spawn(async { std::panic::panic_any(17_u8) });
        let payload = gmp::spawn(set.join_all()).await.unwrap_err().into_panic();
        assert_eq!(payload.downcast_ref(), Some(&17_u8));
        assert!(dropped.await.is_err());
    });
}

#[test]
fn joining_spends_the_budget_and_trying_does_not() {
    paused(|| async {
        let mut set = JoinSet::from_iter((0..1000).map(|_| async {}));
        sleep(ms(1)).await;
        while set.join_next().now_or_never().flatten().is_some() {}
        let left = set.len();
        assert!((1..1000).contains(&left));
        assert_eq!(std::iter::from_fn(|| set.try_join_next()).count(), left);
    });
}

#[test]
fn local_tasks_need_not_be_send() {
    on_each_flavor(|| async {
        let local = LocalSet::new();
        let mut set = JoinSet::new();
        set.spawn_local_on(async { Rc::new(1) }, &local);
        let outputs = local.run_until(async {
            set.spawn_local(async { Rc::new(2) });
            set.join_all().await
        });
        assert_eq!(outputs.await, [Rc::new(1), Rc::new(2)]);
    });
}

#[test]
fn a_set_aborts_its_tasks_in_the_order_of_their_spawns() {
    struct Logged(u8, std::sync::mpsc::Sender<u8>);
    impl Drop for Logged {
        fn drop(&mut self) {
            self.1.send(self.0).unwrap();
        }
    }
    let (log, dropped) = std::sync::mpsc::channel();
    let waits = |number| {
        let logged = Logged(number, log.clone());
        async move {
            let _logged = logged;
            std::future::pending::<()>().await
        }
    };
    let runtime = gmp::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(async {
        let mut set = JoinSet::new();
        set.spawn(async {});
        set.spawn(waits(1));
        set.join_next().await.unwrap().unwrap();
        set.spawn(waits(2));
        gmp::task::yield_now().await;
        set.shutdown().await;
    });
    assert_eq!(Vec::from_iter(dropped.try_iter()), [1, 2]);
}
