//! Spawning, joining and ids.

use std::collections::HashSet;
use std::future::{pending, poll_fn};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::channel::oneshot;
use gmp::task::{self, LocalSet, spawn_blocking, yield_now};

use crate::sched::tools::*;
use crate::support::{WakeCount, panic_message};

#[test]
fn a_task_never_runs_inside_its_spawn() {
    for builder in [no_retake(1), one_thread()] {
        on(builder, |runtime| {
            run(runtime, async {
                let task = gmp::spawn(async { 7 });
                assert!(!task.is_finished());
                assert_eq!(task.await.unwrap(), 7);
            });
        });
    }
}

#[test]
fn a_task_runs_on_when_its_handle_is_dropped() {
    on_each_flavor(|runtime| {
        let ((go, gone), (done, is_done)) = (oneshot::channel(), oneshot::channel());
        drop(runtime.block_on(spawn_and_start(async {
            gone.await.unwrap();
            done.send(7).unwrap();
        })));
        go.send(()).unwrap();
        assert_eq!(runtime.block_on(is_done), Ok(7));
    });
}

#[test]
fn a_tree_of_tasks_runs_each_once() {
    fn leaves(depth: u32) -> Pin<Box<dyn Future<Output = u32> + Send>> {
        Box::pin(async move {
            let Some(below) = depth.checked_sub(1) else {
                return 1;
            };
            let children = (0..150).map(|_| gmp::spawn(leaves(below)));
            let counts = futures::future::try_join_all(children).await.unwrap();
            counts.into_iter().sum()
        })
    }
    for builder in [one_thread(), procs(1), procs(8)] {
        on(builder, |runtime| {
            assert_eq!(run(runtime, leaves(2)), 150 * 150)
        });
    }
}

#[test]
fn many_wakes_before_a_poll_make_one_poll() {
    on_each_flavor(|runtime| {
        let mut polls = 0;
        let count = poll_fn(move |cx| {
            polls += 1;
            (0..10).for_each(|_| cx.waker().wake_by_ref());
            if polls < 3 {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        run(runtime, count);
        let read = gmp::runtime::RuntimeMetrics::worker_poll_count;
        assert_eq!(total(&runtime.metrics(), read), 3);
    });
}

#[test]
fn a_handle_wakes_only_the_latest_waker_and_lets_go_of_the_others() {
    on(procs(1), |runtime| {
        let (go, gone) = oneshot::channel();
        let mut task = runtime.spawn(gone);
        let [old, new] = [(); 2].map(|()| {
            let (wakes, waker) = WakeCount::new();
            assert!(
                Pin::new(&mut task)
                    .poll(&mut Context::from_waker(&waker))
                    .is_pending()
            );
            wakes
        });
        assert_eq!(Arc::strong_count(&old), 1);
        go.send(7).unwrap();
        wait_until(|| new.get() == 1);
        assert_eq!((old.get(), join(runtime, task)), (0, Ok(7)));
    });
}

#[test]
fn a_future_is_dropped_before_its_task_is_finished_and_an_output_with_its_handle() {
    on_each_flavor(|runtime| {
        let (in_future, in_output) = (Arc::new(()), Arc::new(()));
        let (kept, returned) = (in_future.clone(), in_output.clone());
        let task = runtime.spawn(poll_fn(move |_| Poll::Ready((&kept, returned.clone()).1)));
        let _outlives_both = task.abort_handle();
        runtime.block_on(polls_until_finished(&task));
        assert_eq!([&in_future, &in_output].map(Arc::strong_count), [1, 2]);
        drop(task);
        assert_eq!(Arc::strong_count(&in_output), 1);
    });
}

#[test]
fn each_task_has_an_id_of_its_own_and_the_root_has_none() {
    on_each_flavor(|runtime| {
        let own_id = || async { (yield_now().await, task::id()).1 };
        let mut tasks: Vec<_> = (0..1500).map(|_| runtime.spawn(own_id())).collect();
        tasks.extend(run(runtime, async move {
            Vec::from_iter((0..1500).map(|_| gmp::spawn(own_id())))
        }));
        tasks.push(runtime.spawn_blocking(task::id));
        let ids: Vec<_> = tasks.iter().map(|task| task.id()).collect();
        assert_eq!(join_all(runtime, tasks), ids);
        assert_eq!(HashSet::<task::Id>::from_iter(ids).len(), 3001);
        assert_eq!(runtime.block_on(async { task::try_id() }), None);
        assert!(panic_message(task::id).contains("`try_id`"));
    });
}

#[test]
fn a_tasks_id_is_current_while_its_future_or_its_output_is_dropped() {
    on_each_flavor(|runtime| {
        let log = Log::new();
        let witness = || {
            let log = log.clone();
            OnDrop(move || log.push(task::try_id()))
        };
        let (in_future, in_output) = (witness(), witness());
        let aborted = runtime.spawn(async { (pending::<()>().await, in_future).0 });
        let unread = runtime.spawn(async { in_output });
        let ids = [aborted.id(), unread.id()].map(Some);
        aborted.abort();
        runtime.block_on(aborted).unwrap_err();
        runtime.block_on(polls_until_finished(&unread));
        drop(unread);
        assert_eq!(log.get(), ids);
        assert_eq!(task::try_id(), None);
    });
}

#[test]
fn a_future_of_256_kib_needs_no_large_stack() {
    const SIZE: usize = 256 << 10;
    fn large() -> impl Future<Output = usize> {
        let bytes = [1_u8; SIZE];
        poll_fn(move |_| Poll::Ready(black_box(&bytes).len()))
    }
    on(procs(1), |runtime| {
        assert_eq!(
            run(runtime, async { gmp::spawn(large()).await.unwrap() }),
            SIZE
        );
    });
    on_each_flavor(|runtime| {
        assert_eq!(runtime.block_on(large()), SIZE);
    });
    on(procs(1), |runtime| {
        let set = LocalSet::new();
        assert_eq!(
            set.block_on(runtime, set.spawn_local(large())).unwrap(),
            SIZE
        );
    });
    on(procs(1), |runtime| {
        let (_entered, bytes) = (runtime.enter(), [1_u8; SIZE]);
        assert_eq!(
            join(runtime, spawn_blocking(move || black_box(&bytes).len())),
            SIZE
        );
    });
}
