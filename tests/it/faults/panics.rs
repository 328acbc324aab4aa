//! Panics in the places where there is no task to blame them on.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use gmp::io::AsyncWriteExt;
use gmp::runtime::{Builder, Runtime};
use gmp::sync::oneshot;
use gmp::task::{spawn_blocking, yield_now};

use super::{Gate, builder, each_builder, echo_client, runtime, still_serves, until};
use crate::support::{panic_message, watchdog};

/// Counts the bombs that have gone off.
#[derive(Clone, Default)]
struct Blasts(Arc<AtomicUsize>);

impl Blasts {
    fn set_off(&self) {
        self.0.fetch_add(1, SeqCst);
        std::panic::resume_unwind(Box::new("bang"));
    }

    fn bomb(&self) -> Bomb {
        Bomb(self.clone())
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }

    async fn reach(&self, count: usize) {
        while self.count() < count {
            gmp::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

struct Bomb(Blasts);

impl Drop for Bomb {
    fn drop(&mut self) {
        self.0.set_off();
    }
}

/// A future that answers `poll` each time, and panics when it is dropped.
fn mined(bomb: Bomb, poll: Poll<()>) -> impl Future<Output = ()> {
    poll_fn(move |_| {
        let _held = &bomb;
        poll
    })
}

/// Afterwards the runtime has to be as good as before.
fn survives(test: impl AsyncFn(&Blasts) + Send + 'static) {
    watchdog(move || {
        for mut builder in each_builder() {
            builder.build().unwrap().block_on(async {
                test(&Blasts::default()).await;
                still_serves().await;
            });
        }
    });
}

#[test]
fn a_futures_destructor_panics_into_its_join_handle() {
    survives(async |blasts| {
        let done = gmp::spawn(mined(blasts.bomb(), Poll::Ready(())));
        assert!(done.await.unwrap_err().is_panic());

        let aborted = gmp::spawn(mined(blasts.bomb(), Poll::Pending));
        yield_now().await;
        aborted.abort();
        assert!(aborted.await.unwrap_err().is_panic());
        assert_eq!(blasts.count(), 2);
    });
}

#[test]
fn destructors_that_panic_at_shutdown_keep_no_other_from_running() {
    watchdog(|| {
        for mut builder in each_builder() {
            let (runtime, blasts) = (builder.build().unwrap(), Blasts::default());
            let plant =
                || (0..50).for_each(|_| drop(runtime.spawn(mined(blasts.bomb(), Poll::Pending))));
            plant();
            runtime.block_on(still_serves());
            plant();
            let handle = runtime.handle().clone();
            drop(runtime);
            assert_eq!(blasts.count(), 100);

            let bomb = blasts.bomb();
            drop(handle.spawn_blocking(move || drop(bomb)));
            drop(handle.spawn(mined(blasts.bomb(), Poll::Pending)));
            assert_eq!(blasts.count(), 102);
        }
    });
}

#[test]
fn an_output_that_nobody_takes_may_panic_when_it_is_dropped() {
    survives(async |blasts| {
        let (bomb, (go, wait)) = (blasts.bomb(), oneshot::channel());
        drop(gmp::spawn(async { wait.await.map(|()| bomb) }));
        go.send(()).unwrap();

        let bomb = blasts.bomb();
        drop(spawn_blocking(|| bomb));

        let finished = gmp::spawn(std::future::ready(blasts.bomb()));
        while !finished.is_finished() {
            yield_now().await;
        }
        drop(finished);

        let payload = blasts.bomb();
        drop(gmp::spawn(async {
            std::panic::resume_unwind(Box::new(payload))
        }));
        blasts.reach(4).await;
    });
}

impl Wake for Blasts {
    fn wake(self: Arc<Self>) {
        self.set_off();
    }
}

/// Leaves a waker with `future` that panics when it is woken.
fn poll_with_bad_waker(future: Pin<&mut impl Future>, blasts: &Blasts) {
    let waker = Waker::from(Arc::new(blasts.clone()));
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn a_waker_that_panics_on_a_worker_costs_its_neighbours_nothing() {
    watchdog(|| {
        let (runtime, blasts, gate) = (runtime(1), Blasts::default(), Gate::default());
        runtime.block_on(async {
            let mut timer = pin!(gmp::time::sleep(Duration::from_secs(3600)));
            poll_with_bad_waker(timer.as_mut(), &blasts);
            let soon = gmp::time::Instant::now() + Duration::from_millis(100);
            timer.as_mut().reset(soon);
            gmp::time::sleep_until(soon).await;
            blasts.reach(1).await;

            let (reader, mut writer) = echo_client().await.unwrap().into_split();
            let (mut readable, neighbour) = (pin!(reader.readable()), reader.readable());
            poll_with_bad_waker(readable.as_mut(), &blasts);
            gmp::try_join!(neighbour, writer.write_u8(1)).unwrap();
            blasts.reach(2).await;

            let mut task = gmp::spawn(pending::<()>());
            poll_with_bad_waker(Pin::new(&mut task), &blasts);
            task.abort();
            let mut closure = spawn_blocking(gate.closure());
            poll_with_bad_waker(Pin::new(&mut closure), &blasts);
            gate.open();
            blasts.reach(4).await;
            assert!(task.await.unwrap_err().is_cancelled());
            closure.await.unwrap();

            let mut set = gmp::task::JoinSet::new();
            let member = set.spawn(pending::<()>());
            poll_with_bad_waker(pin!(set.join_next()), &blasts);
            member.abort();
            blasts.reach(5).await;
            assert!(set.join_next().await.unwrap().unwrap_err().is_cancelled());
            still_serves().await;
        });
    });
}

#[test]
fn on_one_thread_a_wakers_panic_comes_out_of_block_on_and_the_runtime_lives() {
    watchdog(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let message = panic_message(|| {
            runtime.block_on(async {
                let (reader, mut writer) = echo_client().await.unwrap().into_split();
                let mut readable = pin!(reader.readable());
                poll_with_bad_waker(readable.as_mut(), &Blasts::default());
                writer.write_u8(1).await.unwrap();
                pending::<()>().await
            })
        });
        assert_eq!(message, "bang");
        runtime.block_on(still_serves());
    });
}

#[test]
fn a_waker_that_panics_at_shutdown_does_not_stop_it() {
    watchdog(|| {
        for mut builder in each_builder() {
            let (runtime, blasts) = (builder.build().unwrap(), Blasts::default());
            let (mut timer, listener) = runtime.block_on(async {
                let listener = gmp::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
                let mut timer = Box::pin(gmp::time::sleep(Duration::from_secs(3600)));
                poll_with_bad_waker(timer.as_mut(), &blasts);
                (timer, listener)
            });
            let mut accept = pin!(listener.accept());
            poll_with_bad_waker(accept.as_mut(), &blasts);
            drop(runtime);
            assert_eq!(blasts.count(), 2);
            assert!(futures::executor::block_on(accept).is_err());
            panic_message(|| futures::executor::block_on(&mut timer));
        }
    });
}

#[test]
fn hooks_that_panic_cost_no_thread_and_no_task() {
    watchdog(|| {
        let [start, stop, park, unpark] = [(); 4].map(|()| Blasts::default());
        let hook = |blasts: &Blasts| {
            let blasts = blasts.clone();
            move || blasts.set_off()
        };
        let runtime: Runtime = builder(2)
            .on_thread_start(hook(&start))
            .on_thread_stop(hook(&stop))
            .on_thread_park(hook(&park))
            .on_thread_unpark(hook(&unpark))
            .build()
            .unwrap();
        until(|| park.count() >= 2);
        runtime.block_on(still_serves());
        runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
        drop(runtime);
        assert!(start.count() >= 3 && unpark.count() > 0);
        assert_eq!(start.count(), stop.count());
    });
}

#[test]
fn a_thread_name_that_panics_is_a_refused_thread() {
    watchdog(|| {
        let (names, gate) = (AtomicUsize::new(0), Gate::default());
        let name = move || match names.fetch_add(1, SeqCst) {
            1..4 => std::panic::resume_unwind(Box::new("no name")),
            _ => "worker".to_owned(),
        };
        let runtime = builder(1).thread_name_fn(name).build().unwrap();
        runtime.spawn(gate.task());
        until(|| gate.arrived() == 1);
        runtime.block_on(still_serves());
        gate.open();
    });
}
