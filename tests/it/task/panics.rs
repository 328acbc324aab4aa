//! A panic stays in its task. Each test's runtime has to go on working, and to shut down.

use std::future::{pending, poll_fn};
use std::panic::panic_any;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use futures::channel::oneshot;
use gmp::task::{JoinError, yield_now};

use crate::sched::tools::*;

fn bomb() -> impl Send {
    OnDrop(|| panic!("in a destructor"))
}

fn text(error: JoinError) -> &'static str {
    *error.into_panic().downcast().unwrap()
}

struct WakerThatPanics;

impl Wake for WakerThatPanics {
    fn wake(self: Arc<Self>) {
        panic!("in a waker");
    }
}

#[test]
fn a_panic_goes_to_the_handle_with_its_payload() {
    on_each_flavor(|runtime| {
        let task = runtime.spawn(async { panic!("say \"oops\"") });
        let id = task.id();
        let error = runtime.block_on(task).unwrap_err();
        assert!(error.is_panic() && !error.is_cancelled());
        let expected = format!(r#"task {id} panicked with message "say \"oops\"""#);
        assert_eq!(error.to_string(), expected);

        let error = runtime
            .block_on(runtime.spawn_blocking(|| panic_any(7_u8)))
            .unwrap_err();
        assert_eq!(error.into_panic().downcast_ref(), Some(&7_u8));
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    });
}

#[test]
fn a_future_that_panics_is_dropped_during_the_unwinding() {
    on_each_flavor(|runtime| {
        let log = Log::new();
        let seen = log.clone();
        let witness = OnDrop(move || seen.push(thread::panicking()));
        let task = runtime.spawn(poll_fn(move |_| -> Poll<()> {
            let _held = &witness;
            panic!("oops")
        }));
        assert_eq!(text(runtime.block_on(task).unwrap_err()), "oops");
        assert_eq!(log.get(), [true]);
    });
}

#[test]
fn a_panic_in_a_futures_destructor_goes_to_the_handle() {
    on_each_flavor(|runtime| {
        for polled in [Poll::Ready(()), Poll::Pending] {
            let bomb = bomb();
            let task = runtime.spawn(poll_fn(move |_| (&bomb, polled).1));
            if polled.is_pending() {
                task.abort();
            }
            assert_eq!(text(runtime.block_on(task).unwrap_err()), "in a destructor");
        }
    });
}

#[test]
fn destructors_that_panic_at_shutdown_do_not_keep_the_others_from_running() {
    for builder in [one_thread(), procs(1)] {
        let alive = Arc::new(());
        let held = alive.clone();
        on(builder, move |runtime| {
            for _ in 0..3 {
                let held = (bomb(), held.clone());
                runtime.block_on(spawn_and_start(async { (pending::<()>().await, held).0 }));
            }
        });
        assert_eq!(Arc::strong_count(&alive), 1);
    }
}

#[test]
fn a_panic_in_the_destructor_of_an_output_or_a_payload_that_nobody_takes_goes_nowhere() {
    on_each_flavor(|runtime| {
        for detach_first in [false, true] {
            for panics in [false, true] {
                let (go, gone) = oneshot::channel();
                let task = runtime.spawn(async move {
                    gone.await.unwrap();
                    if panics { panic_any(bomb()) } else { bomb() }
                });
                let (handle, task) = (task.abort_handle(), (!detach_first).then_some(task));
                go.send(()).unwrap();
                runtime.block_on(async {
                    while !handle.is_finished() {
                        yield_now().await;
                    }
                });
                drop(task);
            }
        }
        assert_eq!(run(runtime, async { 7 }), 7);
    });
}

#[test]
fn a_joiners_waker_that_panics_harms_neither_the_runtime_nor_the_output() {
    on_each_flavor(|runtime| {
        let (go, gone) = oneshot::channel();
        let mut task = runtime.spawn(gone);
        let waker = Waker::from(Arc::new(WakerThatPanics));
        assert!(
            Pin::new(&mut task)
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        go.send(7).unwrap();
        runtime.block_on(polls_until_finished(&task));
        assert_eq!(join(runtime, task), Ok(7));
    });
}

#[test]
fn a_yielding_waker_that_panics_does_not_keep_its_neighbours_asleep() {
    on(procs(1), |runtime| {
        let (wakes, counting) = crate::support::WakeCount::new();
        run(runtime, async {
            for waker in [Waker::from(Arc::new(WakerThatPanics)), counting] {
                assert!(
                    pin!(yield_now())
                        .poll(&mut Context::from_waker(&waker))
                        .is_pending()
                );
            }
        });
        wait_until(|| wakes.get() == 1);
        assert_eq!(run(runtime, async { 7 }), 7);
    });
}
