use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gmp::runtime::{Builder, RuntimeFlavor, TaskMeta};
use gmp::task::{self, Id, LocalSet};

use super::{Log, with_each_builder};
use crate::support::panic_message;

/// Logs a letter for each hook: `s`pawn, `b`efore a poll, `a`fter it, and `e`nd.
fn log_all(builder: &mut Builder) -> Log<(Id, char)> {
    let log = Log::new();
    let hook = |letter| {
        let log = log.share();
        move |task: &TaskMeta<'_>| {
            assert_eq!(task.spawned_at().file(), file!());
            log.push((task.id(), letter));
        }
    };
    (builder
        .on_task_spawn(hook('s'))
        .on_task_terminate(hook('e')))
    .on_before_task_poll(hook('b'))
    .on_after_task_poll(hook('a'));
    log
}

#[test]
fn the_hooks_follow_each_task_to_its_end_however_that_comes() {
    with_each_builder(|builder| {
        let log = log_all(builder);
        let runtime = builder.build().unwrap();
        let left_behind = runtime.spawn(pending::<()>());
        let mut tasks = [
            runtime.spawn(pending()),
            runtime.spawn(task::yield_now()),
            runtime.spawn(async { panic!("meant") }),
            runtime.spawn_blocking(|| ()),
        ];
        let set = LocalSet::new();
        let mut local = set.spawn_local(async {});
        set.block_on(&runtime, async {
            for task in &mut tasks[1..] {
                _ = task.await;
            }
            tasks[0].abort();
            _ = gmp::join!(&mut tasks[0], &mut local);
        });
        let handle = runtime.handle().clone();
        drop(runtime);
        let refused = handle.spawn(async {});

        let log = log.take();
        let of = |id| String::from_iter(log.iter().filter(|it| it.0 == id).map(|it| it.1));
        let histories = tasks.map(|task| of(task.id()));
        assert_eq!(histories, ["sbabea", "sbabea", "sbea", "e"]);
        assert_eq!(
            [left_behind, local, refused].map(|it| of(it.id())),
            ["sbae", "", ""]
        );
    });
}

#[test]
fn a_hook_may_spawn() {
    with_each_builder(|builder| {
        let (done, spawned) = gmp::sync::mpsc::unbounded_channel();
        let once = || {
            let (is_first, done) = (AtomicBool::new(true), done.clone());
            move |_: &TaskMeta<'_>| {
                if is_first.swap(false, SeqCst) {
                    let done = done.clone();
                    gmp::spawn(async move { done.send(()) });
                }
            }
        };
        (builder.on_task_spawn(once()).on_task_terminate(once()))
            .on_before_task_poll(once())
            .on_after_task_poll(once());
        builder.build().unwrap().block_on(async {
            let mut spawned = spawned;
            gmp::spawn(async {});
            for _ in 0..4 {
                assert_eq!(spawned.recv().await, Some(()));
            }
        });
    });
}

#[test]
fn a_panic_in_a_poll_hook_or_the_last_hook_costs_no_task() {
    with_each_builder(|builder| {
        let runtime = (builder.on_before_task_poll(|_| panic!("before")))
            .on_after_task_poll(|_| panic!("after"))
            .on_task_terminate(|_| panic!("end"))
            .build()
            .unwrap();
        let mut task = runtime.spawn(async { 7 });
        if runtime.handle().runtime_flavor() == RuntimeFlavor::CurrentThread {
            assert_eq!(panic_message(|| runtime.block_on(&mut task)), "before");
        }
        assert_eq!(runtime.block_on(task).unwrap(), 7);
    });
}

#[test]
fn a_panic_in_the_spawn_hook_is_the_spawners_and_drops_the_future() {
    with_each_builder(|builder| {
        let runtime = builder.on_task_spawn(|_| panic!("no")).build().unwrap();
        let (sender, receiver) = gmp::sync::oneshot::channel::<()>();
        assert_eq!(
            panic_message(|| runtime.spawn(async { sender.send(()) })),
            "no"
        );
        assert!(runtime.block_on(receiver).is_err());
        assert_eq!(runtime.metrics().spawned_tasks_count(), 0);
    });
}

#[cfg(feature = "schedule-latency")]
#[test]
fn a_latency_runs_from_the_latest_wake_to_the_poll() {
    use std::time::{Duration, Instant};
    const HELD_UP: Duration = Duration::from_millis(5);
    with_each_builder(|builder| {
        let log = Log::new();
        let writer = log.share();
        let runtime = (builder.enable_metrics_schedule_latency_histogram())
            .on_after_task_poll(move |task| writer.push((task.id(), task.schedule_latency())))
            .build()
            .unwrap();
        let (id, woken) = runtime
            .block_on(runtime.spawn(async {
                let (wake, wait) = gmp::sync::oneshot::channel();
                let (start, started) = gmp::sync::oneshot::channel();
                let waiter = gmp::spawn(async { start.send(()).map(|()| wait).unwrap().await });
                started.await.unwrap();
                std::thread::sleep(HELD_UP);
                let woken = Instant::now();
                wake.send(()).unwrap();
                std::thread::sleep(HELD_UP);
                let id = waiter.id();
                waiter.await.unwrap().unwrap();
                (id, woken.elapsed())
            }))
            .unwrap();
        let metrics = runtime.metrics();
        drop(runtime);
        let log = log.take();
        let latency = log.iter().rfind(|it| it.0 == id).unwrap().1.unwrap();
        assert!((HELD_UP..=woken).contains(&latency), "{latency:?}");
        let counts = Vec::from_iter(
            (0..10).map(|it| metrics.schedule_latency_histogram_bucket_count(0, it)),
        );
        assert_eq!(counts.iter().sum::<u64>(), log.len() as u64);
        assert!(counts[9] >= 1);
    });
}
