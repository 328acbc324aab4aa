use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use gmp::runtime::{Builder, RngSeed, UnhandledPanic};
use gmp::task::{self, JoinSet, LocalSet};
use gmp::time::{Instant, sleep};

use super::{Log, workers};
use crate::support::{panic_message, watchdog};

#[test]
fn an_unhandled_panic_ends_the_runtime_before_another_task_runs() {
    watchdog(|| {
        let runtime = (Builder::new_current_thread())
            .unhandled_panic(UnhandledPanic::ShutdownRuntime)
            .build()
            .unwrap();
        let cancelled = runtime.spawn(pending::<()>());
        cancelled.abort();
        assert!(runtime.block_on(cancelled).is_err());

        let waiting = runtime.spawn(pending::<()>());
        let culprit = runtime.spawn(async { panic!("meant") });
        let next = runtime.spawn(async {});
        assert!(panic_message(|| runtime.block_on(culprit)).contains("shut down on unhandled"));
        for task in [waiting, next, runtime.spawn(async {})] {
            assert!(task.now_or_never().unwrap().unwrap_err().is_cancelled());
        }
        assert!(panic_message(|| runtime.block_on(pending::<()>())).contains("unhandled panic"));
    });
    let threaded = || _ = workers(1).unhandled_panic(UnhandledPanic::ShutdownRuntime);
    assert!(panic_message(threaded).contains("new_current_thread"));
}

#[test]
fn an_unhandled_panic_in_a_local_set_ends_only_that_set() {
    watchdog(|| {
        let runtime = workers(1).build().unwrap();
        let mut set = LocalSet::new();
        set.unhandled_panic(UnhandledPanic::ShutdownRuntime);
        set.spawn_local(async { panic!("meant") });
        let next = set.spawn_local(async {});
        for _ in 0..2 {
            let message = panic_message(|| set.block_on(&runtime, pending::<()>()));
            assert!(message.contains("LocalSet is configured to shutdown"));
        }
        assert!(runtime.block_on(next).unwrap_err().is_cancelled());
        assert_eq!(runtime.block_on(runtime.spawn(async { 1 })).unwrap(), 1);
    });
}

#[gmp::test(unhandled_panic = "shutdown_runtime")]
#[should_panic = "shut down on unhandled panic"]
async fn the_attribute_can_ask_for_a_shutdown() {
    _ = gmp::spawn(async { panic!("meant") }).await;
}

async fn toss() -> u64 {
    gmp::select! { () = async {} => 0, () = async {} => 1, () = async {} => 2 }
}

#[test]
fn a_seed_repeats_a_current_thread_runtime_exactly() {
    let history = |seed: &[u8]| {
        let runtime = (Builder::new_current_thread()
            .enable_time()
            .start_paused(true))
        .rng_seed(RngSeed::from_bytes(seed))
        .build()
        .unwrap();
        let log = Log::new();
        for _ in 0..2 {
            runtime.block_on(async {
                let start = Instant::now();
                let walker = |number| {
                    let log = log.share();
                    async move {
                        for _ in 0..20 {
                            sleep(Duration::from_millis(toss().await)).await;
                            log.push((number, start.elapsed()));
                        }
                    }
                };
                JoinSet::from_iter((0..5).map(walker)).join_all().await;
            });
        }
        log.take()
    };
    let first = history(b"a");
    assert_eq!(first, watchdog(move || history(b"a")));
    assert_ne!(first, history(b"b"));
    assert_ne!(first[..100], first[100..]);
}

#[test]
fn a_seed_holds_on_a_worker_and_not_after_block_on() {
    async fn tosses() -> Vec<u64> {
        futures::future::join_all((0..64).map(|_| toss())).await
    }
    let run = || {
        let runtime = workers(1)
            .rng_seed(RngSeed::from_bytes(b""))
            .build()
            .unwrap();
        let on_worker = runtime.block_on(runtime.spawn(tosses())).unwrap();
        (on_worker, futures::executor::block_on(tosses()))
    };
    let [first, second] = watchdog(move || [run(), run()]);
    assert_eq!(first.0, second.0);
    assert_ne!(first.1, second.1);
}

#[test]
fn without_the_lifo_slot_a_worker_runs_tasks_in_the_order_of_their_spawns() {
    watchdog(|| {
        let runtime = workers(1).disable_lifo_slot().build().unwrap();
        let spawner = async {
            JoinSet::from_iter((0..5).map(std::future::ready))
                .join_all()
                .await
        };
        assert_eq!(
            runtime.block_on(runtime.spawn(spawner)).unwrap(),
            [0, 1, 2, 3, 4]
        );
    });
}

#[test]
fn an_alt_timer_that_outlives_its_runtime_has_elapsed() {
    let runtime = Builder::new_multi_thread()
        .enable_alt_timer()
        .build()
        .unwrap();
    let mut timer = runtime.block_on(async { [Box::pin(sleep(Duration::from_secs(3600)))] });
    assert_eq!((&mut timer[0]).now_or_never(), None);
    drop(runtime);
    assert_eq!((&mut timer[0]).now_or_never(), Some(()));
}

#[test]
fn a_set_has_its_named_tasks_of_every_kind() {
    watchdog(|| {
        let (runtime, local) = (workers(1).build().unwrap(), LocalSet::new());
        let handle = runtime.handle();
        local.block_on(&runtime, async {
            let mut set = JoinSet::new();
            set.build_task().name("stuck").spawn(pending()).unwrap();
            set.build_task().spawn_on(async { 1 }, handle).unwrap();
            set.build_task().spawn_local(async { 2 }).unwrap();
            set.build_task()
                .spawn_local_on(async { 4 }, &local)
                .unwrap();
            set.build_task().spawn_blocking(|| 8).unwrap();
            set.build_task().spawn_blocking_on(|| 16, handle).unwrap();
            let mut sum = 0;
            while set.len() > 1 {
                sum += set.join_next().await.unwrap().unwrap();
            }
            assert_eq!(sum, 31);
            let is_named = || (handle.dump().sites().iter()).any(|it| it.names().eq(["stuck"]));
            while !is_named() {
                task::yield_now().await;
            }
        });
    });
}

#[cfg(unix)]
#[gmp::test]
async fn a_callback_can_start_a_commands_process() {
    let mut command = gmp::process::Command::new("sh");
    let child = command.spawn_with(|inner| inner.args(["-c", "exit 3"]).spawn());
    assert_eq!(child.unwrap().wait().await.unwrap().code(), Some(3));
}
