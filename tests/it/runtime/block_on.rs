//! The root future, and `gmp::block_on`.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use gmp::runtime::{Handle, RuntimeFlavor, worker_index};
use gmp::task::{spawn_blocking, yield_now};
use gmp::time::{sleep, timeout};

use crate::sched::tools::*;
use crate::support::{panic_message, watchdog};

#[test]
fn the_root_stays_on_its_thread_which_runs_no_task() {
    on(procs(2), |runtime| {
        let m0 = Rc::new(thread::current().id());
        runtime.block_on(async {
            for _ in 0..100 {
                let elsewhere = gmp::spawn(async { thread::current().id() });
                yield_now().await;
                assert_ne!(elsewhere.await.unwrap(), *m0);
                assert_eq!((thread::current().id(), worker_index()), (*m0, None));
            }
        });
    });
}

#[test]
fn what_the_root_spawns_runs_while_the_root_blocks() {
    on_procs(1, |runtime| {
        runtime.block_on(async {
            let gate = Gate::default();
            gmp::spawn(gate.opener());
            gate.block();
        });
    });
}

#[test]
fn the_root_goes_on_while_every_p_is_stalled() {
    on_procs(1, |runtime| {
        let gate = Gate::default();
        gate.hold_a_p(runtime.handle());
        runtime.block_on(async {
            yield_now().await;
            spawn_blocking(move || gate.open()).await.unwrap();
        });
    });
}

#[test]
fn a_wake_from_another_thread_reaches_the_root_at_any_stage_of_going_to_sleep() {
    on_each_flavor(|runtime| {
        let (send_waker, wakers) = std::sync::mpsc::channel::<std::task::Waker>();
        let waking = thread::spawn(move || {
            let mut rng = fastrand::Rng::with_seed(61);
            for waker in wakers {
                (0..rng.u32(..1500)).for_each(|_| std::hint::spin_loop());
                waker.wake();
            }
        });
        let mut left = 0..500;
        runtime.block_on(poll_fn(move |cx| {
            send_waker.send(cx.waker().clone()).unwrap();
            left.next().map_or(Poll::Ready(()), |_| Poll::Pending)
        }));
        waking.join().unwrap();
    });
}

#[test]
fn one_block_on_after_another_gets_its_own_wakes_and_none_of_the_last() {
    watchdog(|| {
        let runtimes = [one_thread(), one_thread(), procs(1)].map(|mut it| it.build().unwrap());
        for index in [0, 0, 1, 0, 2, 2, 1] {
            let runtime = &runtimes[index];
            let stale = runtime.block_on(poll_fn(|cx| Poll::Ready(cx.waker().clone())));
            let (send, mut answer) = gmp::sync::oneshot::channel();
            let (mut send, mut polls) = (Some(send), 0);
            let wait = poll_fn(|cx| {
                polls += 1;
                stale.wake_by_ref();
                let polled = std::pin::Pin::new(&mut answer).poll(cx);
                if let Some(send) = send.take() {
                    thread::spawn(|| (linger(), send.send(())));
                }
                polled
            });
            runtime.block_on(wait).unwrap();
            assert_eq!(polls, 2);
            let (send, answer) = gmp::sync::oneshot::channel();
            thread::spawn(|| (linger(), send.send(())));
            runtimes[(index + 1) % 3].block_on(answer).unwrap();
        }
    });
}

#[test]
fn a_panic_of_the_root_passes_through_and_the_runtime_goes_on() {
    on_each_flavor(|runtime| {
        let task = runtime.spawn(async { sleep(Duration::from_millis(1)).await });
        assert_eq!(
            panic_message(|| runtime.block_on(async { panic!("oops") })),
            "oops"
        );
        assert!(Handle::try_current().is_err());
        join(runtime, task);
    });
}

#[test]
fn a_runtimes_block_on_is_refused_in_async_code() {
    on_each_flavor(|runtime| {
        let nest = || async { panic_message(|| Handle::current().block_on(async {})) };
        let in_root = async { panic_message(|| runtime.block_on(async {})) };
        for message in [
            run(runtime, nest()),
            runtime.block_on(nest()),
            runtime.block_on(in_root),
        ] {
            assert!(message.contains("from within a runtime") && message.contains(".await"));
        }
    });
}

#[test]
fn a_timer_of_the_longest_duration_never_fires() {
    on_each_flavor(|runtime| {
        run(runtime, async {
            assert!(
                timeout(Duration::from_millis(2), sleep(Duration::MAX))
                    .await
                    .is_err()
            );
            assert!(
                timeout(Duration::MAX, sleep(Duration::from_millis(2)))
                    .await
                    .is_ok()
            );
        });
    });
}

#[test]
fn gmp_block_on_needs_no_set_up_and_keeps_one_runtime() {
    watchdog(|| {
        let (id, task) = gmp::block_on(async {
            assert_eq!(
                Handle::current().runtime_flavor(),
                RuntimeFlavor::MultiThread
            );
            (
                Handle::current().id(),
                gmp::spawn(sleep(Duration::from_millis(1))),
            )
        });
        gmp::block_on(task).unwrap();
        assert_eq!(gmp::block_on(async { Handle::current().id() }), id);
    });
}

#[test]
fn gmp_block_on_uses_the_current_runtime() {
    on(procs(1), |runtime| {
        let _entered = runtime.enter();
        assert_eq!(
            gmp::block_on(async { Handle::current().id() }),
            runtime.handle().id()
        );
    });
}

#[test]
fn gmp_block_on_inside_a_task_hands_off_the_p() {
    fn depth(left: u32) -> u32 {
        let deeper = move || gmp::block_on(gmp::spawn(async move { depth(left - 1) }));
        if left == 0 { 0 } else { deeper().unwrap() + 1 }
    }
    on(no_retake(1), |runtime| {
        assert_eq!(run(runtime, async { depth(10) }), 10);
        assert!(runtime.metrics().worker_handoff_count(0) > 0);
    });
}

#[test]
fn gmp_block_on_inside_a_current_thread_task_uses_the_default_runtime() {
    on(one_thread(), |runtime| {
        let id = run(runtime, async {
            gmp::block_on(async {
                sleep(Duration::from_millis(1)).await;
                gmp::spawn(async { Handle::current().id() }).await.unwrap()
            })
        });
        assert_ne!(id, runtime.handle().id());
    });
}
