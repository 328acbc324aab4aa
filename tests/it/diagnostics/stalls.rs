use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use gmp::runtime::{Builder, Retake, Runtime, Stall, StallKind};
use gmp::task::{self, LocalSet};

use super::{AWKWARD, gate};
use crate::sched::tools::wait_until;
use crate::support::{PATIENCE, panic_message, watchdog};

pub fn one_worker() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).retake_from(Retake::All);
    builder
}

pub fn watched(builder: &mut Builder) -> (Runtime, Receiver<Stall>) {
    let (report, reports) = mpsc::channel();
    let builder = builder.on_stall(move |stall| drop(report.send(stall.clone())));
    (builder.build().unwrap(), reports)
}

/// A busy machine can make any poll stall, so a test picks its own.
pub fn next(reports: &Receiver<Stall>, wanted: impl Fn(&Stall) -> bool) -> Stall {
    (std::iter::repeat_with(|| reports.recv_timeout(PATIENCE).unwrap()).find(wanted)).unwrap()
}

fn assert_kind(stall: &Stall, kind: StallKind) {
    let tells = cfg!(target_os = "linux");
    assert_eq!(stall.kind(), if tells { kind } else { StallKind::Unknown });
}

#[test]
fn a_task_that_never_returns_is_reported_while_nothing_else_waits() {
    for retake in [Retake::All, Retake::Never] {
        let (runtime, reports) = watched(one_worker().retake_from(retake));
        let (_open, wait) = gate();
        let (named, handle) = (task::Builder::new().name(AWKWARD), runtime.handle());
        let (line, stuck) = (line!(), named.spawn_on(async { wait() }, handle));
        let stall = reports.recv_timeout(PATIENCE).unwrap();
        assert_eq!(stall.id(), Some(stuck.unwrap().id()));
        assert_eq!(stall.name(), Some(AWKWARD));
        let site = stall.spawned_at();
        assert_eq!((site.file(), site.line()), (file!(), line));
        assert!(stall.held_for() >= Duration::from_millis(10) && !stall.is_repeat());
        assert_kind(&stall, StallKind::Sleeping);
        let text = stall.to_string();
        assert!(text.contains(&format!("{AWKWARD:?} spawned at {site} has held")));
        assert!(!text.contains(char::is_control));
    }
}

#[test]
fn a_task_that_computes_is_told_from_one_that_sleeps() {
    let (runtime, reports) = watched(&mut one_worker());
    let done = Arc::new(AtomicBool::new(false));
    let seen = done.clone();
    runtime.spawn(async move {
        while !seen.load(SeqCst) {
            spin_loop();
        }
    });
    let stall = reports.recv_timeout(PATIENCE);
    done.store(true, SeqCst);
    assert_kind(&stall.unwrap(), StallKind::Computing);
}

#[test]
fn a_task_that_has_lost_its_worker_is_reported_and_again_at_ten_times_as_long() {
    let threshold = Duration::from_millis(30);
    let (runtime, reports) = watched(one_worker().stall_threshold(threshold));
    let (_open, wait) = gate();
    let stuck = runtime.spawn(async {
        gmp::spawn(async {});
        wait();
    });
    wait_until(|| runtime.metrics().num_retaken_threads() == 1);
    let [first, second] = [(); 2].map(|()| next(&reports, |it| it.id() == Some(stuck.id())));
    assert!(!first.is_repeat() && first.held_for() >= threshold);
    assert!(second.is_repeat() && second.held_for() >= 10 * first.held_for());
}

#[test]
fn announced_calls_are_no_stalls_but_what_follows_one_is() {
    let (runtime, reports) = watched(&mut one_worker());
    let [(_closure, a), (in_place, b), (_after, c), (_witness, d)] = [(); 4].map(|()| gate());
    let closure = runtime.spawn_blocking(a);
    let task = runtime.spawn(async {
        task::block_in_place(b);
        c();
    });
    wait_until(|| crate::support::busy_blocking_threads(&runtime.metrics()) == 2);
    // By its second report, both calls have lasted ten thresholds.
    let witness = runtime.spawn(async { d() });
    next(&reports, |stall| {
        assert_ne!(stall.id(), Some(closure.id()));
        assert!(stall.id() != Some(task.id()) || !stall.is_repeat());
        stall.id() == Some(witness.id()) && stall.is_repeat()
    });
    drop(in_place);
    next(&reports, |it| it.id() == Some(task.id()) && it.is_repeat());
}

/// Runs `block` with a call that blocks until a stall at the line that it returns is reported.
fn stall_in(
    mut builder: Builder,
    block: impl FnOnce(&Runtime, Box<dyn FnOnce() + Send>) -> u32 + Send + 'static,
) -> Stall {
    watchdog(move || {
        let (runtime, reports) = watched(&mut builder);
        let (keep, kept) = mpsc::channel();
        let wait = move || keep.send(next(&reports, Stall::is_repeat)).unwrap();
        let line = block(&runtime, Box::new(wait));
        let stall = kept.recv().unwrap();
        assert_eq!(stall.spawned_at().line(), line);
        stall
    })
}

#[test]
fn tasks_that_cannot_move_are_reported_too() {
    let stall = stall_in(Builder::new_current_thread(), |runtime, wait| {
        let (line, task) = (line!(), runtime.spawn(async { wait() }));
        runtime.block_on(task).map(|()| line).unwrap()
    });
    assert!(stall.id().is_some());
    for builder in [Builder::new_current_thread(), one_worker()] {
        stall_in(builder, |runtime, wait| {
            let set = LocalSet::new();
            let (line, task) = (line!(), set.spawn_local(async { wait() }));
            set.block_on(runtime, task).map(|()| line).unwrap()
        });
    }
}

#[test]
fn so_is_a_root_future_that_holds_them_up() {
    let stall = stall_in(Builder::new_current_thread(), |runtime, wait| {
        (line!(), runtime.block_on(async { wait() })).0
    });
    assert_eq!(stall.id(), None);
}

#[test]
fn a_callback_that_panics_or_blocks_stops_neither_retakes_nor_later_reports() {
    watchdog(|| {
        let (report, reports) = mpsc::channel();
        let (release, released) = async_channel::bounded::<()>(1);
        let runtime = one_worker()
            .on_stall(move |stall| {
                report.send(stall.clone()).unwrap();
                released.recv_blocking().unwrap();
            })
            .build()
            .unwrap();
        let [(_first, a), (_second, b)] = [(); 2].map(|()| gate());
        runtime.spawn(async { a() });
        reports.recv().unwrap();
        let second = runtime.spawn(async { b() });
        runtime.block_on(runtime.spawn(async {})).unwrap();
        // From here on, each call panics.
        drop(release);
        next(&reports, |it| {
            it.id() == Some(second.id()) && it.is_repeat()
        });
    });
}

#[test]
fn a_stall_is_found_after_an_idle_spell_and_during_shutdown() {
    let (runtime, reports) = watched(one_worker().stall_threshold(Duration::from_millis(1)));
    // Time for the watcher to doze. The test holds whether it does or not.
    thread::sleep(Duration::from_millis(50));
    let (open, wait) = gate();
    runtime.spawn(async { wait() });
    reports.recv_timeout(PATIENCE).unwrap();
    let dropping = thread::spawn(|| drop(runtime));
    next(&reports, |it| it.held_for() >= Duration::from_millis(100));
    drop(open);
    dropping.join().unwrap();
    // The callback goes with the runtime.
    watchdog(move || reports.iter().for_each(drop));
}

#[test]
fn a_threshold_too_short_to_measure_is_refused() {
    let message = panic_message(|| _ = one_worker().stall_threshold(Duration::ZERO));
    assert!(message.contains("at least 1 ms"), "{message}");
    let (runtime, _reports) = watched(one_worker().stall_threshold(Duration::MAX));
    runtime.block_on(runtime.spawn(async {})).unwrap();
}
