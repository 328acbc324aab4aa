use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gmp::runtime::{Builder, Dump};
use gmp::sync::oneshot;
use gmp::task::{self, yield_now};

use super::{AWKWARD, gate};
use crate::sched::tools::wait_until;

/// Each site's line, and its waiting, runnable and running tasks.
fn table(dump: &Dump) -> Vec<(u32, [usize; 3])> {
    (dump.sites().iter())
        .inspect(|site| assert_eq!(site.spawned_at().file(), file!()))
        .map(|it| {
            (
                it.spawned_at().line(),
                [it.waiting(), it.runnable(), it.running()],
            )
        })
        .collect()
}

#[test]
fn tasks_are_counted_by_site_and_state() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let mut wakes = Vec::new();
    let waiters = line!() + 4;
    for _ in 0..5 {
        let (wake, woken) = oneshot::channel::<()>();
        wakes.push(wake);
        runtime.spawn(woken);
    }
    let handle = runtime.handle().clone();
    let dumper = line!() + 1;
    let task = runtime.spawn(async move {
        let in_first_poll = handle.dump();
        yield_now().await;
        wakes.truncate(3);
        gmp::spawn(async {});
        (in_first_poll, handle.dump(), wakes)
    });
    let (first, later, wakes) = runtime.block_on(task).unwrap();
    assert_eq!(table(&first), [(waiters, [5, 0, 0]), (dumper, [0, 0, 1])]);
    assert_eq!(table(&later), [(waiters, [3, 2, 0]), (dumper, [0, 0, 1])]);
    assert_eq!((first.not_started(), later.not_started()), (0, 1));
    let text = later.to_string();
    let lines: Vec<Vec<&str>> = (text.lines().map(|it| it.split_whitespace().collect())).collect();
    let site = later.sites()[0].spawned_at().to_string();
    assert_eq!(lines[1], ["5", "3", "2", "0", &site]);
    assert_eq!(lines[3], ["1", "0", "1", "0", "(not", "started)"]);
    drop(wakes);
    runtime.block_on(yield_now());
    assert_eq!(table(&runtime.handle().dump()), []);
}

#[test]
fn a_leak_is_at_the_top_while_other_tasks_come_and_go() {
    const LEAKED: usize = 100_000;
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap();
    let (named, handle) = (task::Builder::new(), runtime.handle());
    let (_open, wait) = gate();
    let (stuck, _) = (line!(), runtime.spawn(async { wait() }));
    let done = Arc::new(AtomicBool::new(false));
    let seen = done.clone();
    runtime.spawn(async move {
        while !seen.load(SeqCst) {
            gmp::spawn(yield_now()).await.unwrap();
        }
    });
    for _ in 0..LEAKED {
        named
            .name(AWKWARD)
            .spawn_on(pending::<()>(), handle)
            .unwrap();
    }
    wait_until(|| (handle.dump().sites().first()).is_some_and(|top| top.waiting() == LEAKED));
    let dump = handle.dump();
    done.store(true, SeqCst);
    assert_eq!(dump.sites()[0].tasks(), LEAKED);
    assert_eq!(dump.sites()[0].names().collect::<Vec<_>>(), [AWKWARD]);
    assert!(table(&dump).contains(&(stuck, [0, 0, 1])), "{dump}");
    let top = dump.to_string().lines().nth(1).unwrap().to_owned();
    assert!(top.ends_with(&format!("{AWKWARD:?}")), "{top}");
}

#[test]
fn threads_are_counted_by_state() {
    let runtime = (Builder::new_multi_thread().worker_threads(2))
        .max_blocking_threads(2)
        .build()
        .unwrap();
    let metrics = runtime.metrics();
    let census = || {
        [
            metrics.num_idle_workers(),
            metrics.num_spinning_threads(),
            crate::support::busy_blocking_threads(&metrics),
            metrics.blocking_queue_depth(),
        ]
    };
    wait_until(|| census() == [2, 0, 0, 0] && metrics.num_idle_threads() == 2);
    let gates = [(); 3].map(|()| {
        let (open, wait) = gate();
        runtime.spawn_blocking(wait);
        open
    });
    let (open, wait) = gate();
    runtime.spawn(async { task::block_in_place(wait) });
    wait_until(|| census() == [2, 0, 3, 1]);
    drop((gates, open));
    // All but the monitor.
    wait_until(|| {
        census() == [2, 0, 0, 0] && metrics.num_idle_threads() == metrics.num_threads() - 1
    });
}
