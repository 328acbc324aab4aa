use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::mpsc;
use std::{fs, thread};

use gmp::runtime::{Builder, Runtime, RuntimeMetrics};
use gmp::task::{self, LocalSet, yield_now};
use serde_json::Value;
use tempfile::TempDir;

use super::{AWKWARD, events, events_so_far, gate};
use crate::sched::tools::wait_until;
use crate::support::watchdog;

fn traced(builder: &mut Builder) -> (Runtime, PathBuf, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let (runtime, path) = (builder.build().unwrap(), folder.path().join("out.json"));
    runtime.handle().start_trace(&path).unwrap();
    (runtime, path, folder)
}

fn count(events: &[Value], wanted: impl Fn(&Value) -> bool) -> u64 {
    events.iter().filter(|event| wanted(event)).count() as u64
}

fn lane<'a>(events: &'a [Value], name: &str) -> &'a Value {
    let named = |it: &&Value| it["name"] == "thread_name" && it["args"]["name"] == name;
    &events.iter().find(named).unwrap()["tid"]
}

/// A time in nanoseconds.
fn nanos(micros: &Value) -> u64 {
    (micros.as_f64().unwrap() * 1000.0).round() as u64
}

/// Each slice with its start and end, whether it was written in one piece or two.
fn slices(events: &[Value]) -> Vec<(&Value, u64, u64)> {
    let mut open: HashMap<String, Vec<&Value>> = HashMap::new();
    let mut slices = Vec::new();
    for event in events {
        let stack = open.entry(event["tid"].to_string()).or_default();
        match event["ph"].as_str().unwrap() {
            "X" => {
                let start = nanos(&event["ts"]);
                slices.push((event, start, start + nanos(&event["dur"])));
            }
            "B" => stack.push(event),
            "E" => {
                let begun = stack.pop().unwrap();
                slices.push((begun, nanos(&begun["ts"]), nanos(&event["ts"])));
            }
            _ => {}
        }
    }
    assert!(open.values().all(Vec::is_empty));
    slices
}

/// Checks what viewers rely on: slices nest, and each arrow runs forward to the task that it woke.
fn assert_well_formed(events: &[Value]) {
    let mut slices = slices(events);
    slices.sort_by_key(|&(it, start, end)| (it["tid"].as_u64(), start, u64::MAX - end));
    let mut around: Vec<(&Value, u64)> = Vec::new();
    for &(slice, start, end) in &slices {
        around.retain(|&(outer, until)| outer["tid"] == slice["tid"] && until > start);
        assert!(start <= end && around.iter().all(|&(_, until)| end <= until));
        assert!(slice["cat"] != "hold" || around.is_empty(), "{slice}");
        around.push((slice, end));
    }
    let mut tails: HashMap<Option<u64>, &Value> = (events.iter())
        .filter(|event| event["flow_out"] == true)
        .map(|wake| (wake["bind_id"].as_u64(), wake))
        .collect();
    for head in events.iter().filter(|event| event["flow_in"] == true) {
        let tail = tails.remove(&head["bind_id"].as_u64()).unwrap();
        assert_eq!(tail["args"]["task"], head["args"]["task"]);
        assert!(nanos(&tail["ts"]) <= nanos(&head["ts"]));
    }
}

fn dropped(events: &[Value]) -> u64 {
    let last = events.last().unwrap();
    assert_eq!(last["name"], "dropped");
    last["args"]["events"].as_u64().unwrap()
}

/// Polls, steals, overflows, handoffs and retakes.
fn counters(metrics: &RuntimeMetrics, p: usize) -> [u64; 5] {
    [
        metrics.worker_poll_count(p),
        metrics.worker_steal_operations(p),
        metrics.worker_overflow_count(p),
        metrics.worker_handoff_count(p),
        metrics.worker_retake_count(p),
    ]
}

fn counted(events: &[Value], p: usize) -> [u64; 5] {
    let tid = lane(events, &format!("P{p}"));
    let marks = |name| {
        count(events, |it| {
            it["ph"] == "i" && it["name"] == name && it["tid"] == *tid
        })
    };
    let polls = count(events, |it| it["args"]["p"] == p && it["cat"] != "blocking");
    [
        polls,
        marks("steal"),
        marks("overflow"),
        marks("handoff"),
        marks("retake"),
    ]
}

#[test]
fn a_trace_counts_what_the_metrics_count() {
    watchdog(|| {
        // A runtime learns from one round, and then needs no handoff and no retake in the next.
        let (runtime, metrics, path, _folder) = loop {
            let (runtime, path, folder) = traced(Builder::new_multi_thread().worker_threads(2));
            let round = runtime.spawn(async {
                let mut tasks: Vec<_> = (0..600).map(|_| gmp::spawn(yield_now())).collect();
                tasks.extend((0..20).map(|_| task::spawn_blocking(|| {})));
                task::block_in_place(|| {});
                // Three that block until all have started: on two Ps, that takes a retake.
                let all_three = std::sync::Arc::new(std::sync::Barrier::new(3));
                for barrier in std::iter::repeat_n(all_three, 3) {
                    tasks.push(gmp::spawn(async move { _ = barrier.wait() }));
                }
                futures::future::try_join_all(tasks).await.unwrap();
            });
            runtime.block_on(round).unwrap();
            let metrics = runtime.metrics();
            if (0..5).all(|at| counters(&metrics, 0)[at] + counters(&metrics, 1)[at] > 0) {
                break (runtime, metrics, path, folder);
            }
        };
        drop(runtime);
        let events = events(&path);
        assert_eq!(dropped(&events), 0);
        for p in 0..2 {
            assert_eq!(counted(&events, p), counters(&metrics, p));
        }
        assert_well_formed(&events);
        let is_poll = |it: &Value| it["cat"] == "poll" || it["cat"] == "blocking";
        assert_eq!(count(&events, |it| is_poll(it) && it["flow_in"] != true), 0);
    });
}

#[test]
fn so_does_the_trace_of_one_thread_where_local_tasks_nest_in_the_root() {
    let (runtime, path, _folder) = traced(&mut Builder::new_current_thread());
    LocalSet::new().block_on(&runtime, async {
        let (shared, local) = (gmp::spawn(yield_now()), task::spawn_local(yield_now()));
        gmp::try_join!(shared, local).unwrap();
    });
    runtime.handle().stop_trace().unwrap();
    let events = events(&path);
    assert_eq!(counted(&events, 0), [2, 0, 0, 0, 0]);
    assert_eq!(counters(&runtime.metrics(), 0), [2, 0, 0, 0, 0]);
    assert_eq!(count(&events, |it| it["cat"] == "local"), 2);
    assert!(count(&events, |it| it["cat"] == "root") >= 2);
    assert_well_formed(&events);
}

#[test]
fn a_stuck_task_is_in_the_file_at_once_and_its_p_moves_to_another_m() {
    let mut builder = super::stalls::one_worker();
    let thread_name = AWKWARD.replace('\0', "");
    let (runtime, path, _folder) = traced(builder.thread_name(&thread_name));
    let (_open, wait) = gate();
    let (ran, has_run) = mpsc::channel();
    let stuck = async {
        gmp::spawn(async move { ran.send(()) });
        wait();
    };
    let named = task::Builder::new().name(AWKWARD);
    let (line, _) = (line!(), named.spawn_on(stuck, runtime.handle()));
    has_run.recv().unwrap();
    wait_until(|| count(&events_so_far(&path), |it| it["name"] == AWKWARD) == 1);
    runtime.handle().stop_trace().unwrap();

    let events = events(&path);
    assert_well_formed(&events);
    let slices = slices(&events);
    let (poll, start, end) = *slices.iter().find(|it| it.0["name"] == AWKWARD).unwrap();
    let site = poll["args"]["site"].as_str().unwrap();
    assert!(site.starts_with(&format!("{}:{line}:", file!())), "{site}");
    let holders: Vec<&Value> = (slices.iter())
        .filter(|&&(it, from, to)| it["cat"] == "hold" && from < end && to > start)
        .map(|it| lane(&events, &format!("M{} {thread_name}", it.0["args"]["m"])))
        .collect();
    assert!(*holders[0] == poll["tid"] && *holders[1] != poll["tid"]);
}

#[test]
fn a_trace_can_start_and_stop_again_and_again_under_load() {
    let (runtime, path, _folder) = traced(Builder::new_multi_thread().worker_threads(2));
    for _ in 0..3 {
        runtime.spawn(async {
            loop {
                task::block_in_place(|| thread::sleep(std::time::Duration::from_micros(100)));
                gmp::spawn(yield_now()).await.ok();
            }
        });
    }
    let handle = runtime.handle();
    for _ in 0..10 {
        runtime.block_on(runtime.spawn(yield_now())).unwrap();
        handle.stop_trace().unwrap();
        let events = events(&path);
        assert!(count(&events, |it| it["cat"] == "poll") >= 2);
        assert_well_formed(&events);
        // Or else each trace would last as long as it takes to free the one before.
        drop(events);
        handle.start_trace(&path).unwrap();
    }
}

#[test]
fn a_trace_that_cannot_start_says_why_and_harms_no_file() {
    let (runtime, path, folder) = traced(&mut Builder::new_current_thread());
    let (handle, other) = (runtime.handle().clone(), folder.path().join("other"));
    fs::write(&other, "kept").unwrap();
    assert_eq!(
        handle.start_trace(&other).unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );

    let second = Builder::new_current_thread().build().unwrap();
    let error = second
        .handle()
        .start_trace(folder.path().join("no/such"))
        .unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("such"));
    if cfg!(unix) {
        let error = second.handle().start_trace(&path).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ResourceBusy);
    }
    second.handle().stop_trace().unwrap();

    drop(runtime);
    handle.stop_trace().unwrap();
    assert!(
        handle
            .start_trace(&other)
            .unwrap_err()
            .to_string()
            .contains("shut down")
    );
    assert_eq!(fs::read_to_string(other).unwrap(), "kept");
    assert_eq!(events(&path)[0]["name"], "gmp_trace");
}

#[cfg(unix)]
fn fifo() -> (PathBuf, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    let made = std::process::Command::new("mkfifo").arg(&pipe).status();
    assert!(made.unwrap().success());
    (pipe, folder)
}

/// A runtime with more events for `pipe` than that holds.
#[cfg(unix)]
fn traced_to(pipe: &std::path::Path) -> Runtime {
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.handle().start_trace(pipe).unwrap();
    (0..5000).for_each(|_| runtime.block_on(runtime.spawn(async {})).unwrap());
    runtime
}

#[cfg(unix)]
#[test]
fn a_fifo_that_nobody_opens_or_reads_hangs_neither_the_start_nor_the_end() {
    watchdog(|| {
        let (pipe, _folder) = fifo();
        let stopped = traced_to(&pipe).handle().stop_trace();
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::TimedOut);
        let _unread = fs::File::options()
            .read(true)
            .write(true)
            .open(&pipe)
            .unwrap();
        drop(traced_to(&pipe));
    });
}

#[cfg(unix)]
#[test]
fn a_reader_that_comes_late_to_a_fifo_gets_the_whole_trace() {
    watchdog(|| {
        let (pipe, _folder) = fifo();
        let runtime = traced_to(&pipe);
        let reader = fs::File::open(&pipe).unwrap();
        let dropping = thread::spawn(|| drop(runtime));
        let text = std::io::read_to_string(reader).unwrap();
        dropping.join().unwrap();
        let events: Vec<Value> = serde_json::from_str(&text).unwrap();
        assert_eq!(count(&events, |event| event["cat"] == "poll"), 5000);
    });
}

#[cfg(unix)]
#[test]
fn events_that_cannot_be_written_in_time_are_counted_and_hold_nothing_up() {
    use std::io::{BufRead, BufReader};

    const POLLS: u64 = 300_000;
    watchdog(|| {
        let (pipe, _folder) = fifo();
        let name = pipe.clone();
        let opening = thread::spawn(|| fs::File::open(name).unwrap());
        let runtime = Builder::new_current_thread().build().unwrap();
        runtime.handle().start_trace(&pipe).unwrap();
        let unread = opening.join().unwrap();
        let task = runtime.spawn(async {
            for _ in 1..POLLS {
                yield_now().await;
            }
        });
        runtime.block_on(task).unwrap();
        let dropping = thread::spawn(|| drop(runtime));
        let (mut kept, mut last) = (0, String::new());
        for line in BufReader::new(unread).lines().map(Result::unwrap) {
            kept += u64::from(line.contains("\"cat\":\"poll\"") || line.contains("flow_out"));
            last = if line == "]" { last } else { line };
        }
        dropping.join().unwrap();
        let dropped = dropped(&[serde_json::from_str(&last).unwrap()]);
        // A poll and its wake are two events. The root and the P make a few more.
        assert!(dropped > 0 && (2 * POLLS..2 * POLLS + 10).contains(&(kept + dropped)));
    });
}

#[cfg(unix)]
#[test]
fn a_p_that_moves_while_events_are_dropped_is_shown_under_its_new_m() {
    use std::io::{BufRead, BufReader};

    watchdog(|| {
        let (pipe, _folder) = fifo();
        let runtime = Builder::new_multi_thread().worker_threads(1).build();
        let runtime = runtime.unwrap();
        runtime.handle().start_trace(&pipe).unwrap();
        let ((moved, has_moved), (_open, wait)) = (mpsc::channel(), gate());
        // It never leaves the P idle, so only its polls can tell who has that.
        let heir = async move {
            while moved.send(()).is_ok() {
                thread::sleep(std::time::Duration::from_millis(1));
                yield_now().await;
            }
        };
        runtime.spawn(async {
            for _ in 0..180_000 {
                yield_now().await;
            }
            task::Builder::new().name("heir").spawn(heir).unwrap();
            task::block_in_place(wait);
        });
        has_moved.recv().unwrap();

        let lines = BufReader::new(fs::File::open(&pipe).unwrap()).lines();
        let is_wanted = |line: &String| {
            let parts = ["heir", "\"pid\":1,", "thread_name"];
            parts.iter().any(|it| line.contains(it))
        };
        let parse = |line: String| serde_json::from_str::<Value>(line.trim_end_matches(','));
        let mut events = lines.map(Result::unwrap).filter(is_wanted).flat_map(parse);
        let mut seen: Vec<Value> = Vec::new();
        while count(&seen, |it| it["name"] == "heir") < 2 {
            seen.push(events.next().unwrap());
        }
        thread::scope(|scope| {
            scope.spawn(|| runtime.handle().stop_trace().unwrap());
            seen.extend(events);
        });
        assert!(dropped(&seen) > 0);
        let poll = seen.iter().rfind(|it| it["name"] == "heir").unwrap();
        let (thread, at) = (poll["tid"].clone(), nanos(&poll["ts"]));
        seen.retain(|it| it["name"] != "heir");
        let holders: Vec<&Value> = (slices(&seen).iter())
            .filter(|&&(_, from, to)| (from..=to).contains(&at))
            .map(|it| lane(&seen, &format!("M{} gmp-worker", it.0["args"]["m"])))
            .collect();
        assert_eq!(holders, [&thread]);
    });
}

#[cfg(unix)]
#[test]
fn a_forked_child_does_not_keep_a_finished_traces_file_busy() {
    use std::io::{Read, Write};
    use std::os::unix::{net::UnixStream, process::CommandExt};

    crate::own_process::in_own_process(|| {
        let (runtime, path, _folder) = traced(&mut Builder::new_current_thread());
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        let mut command = std::process::Command::new("true");
        let wait = move || {
            theirs
                .write_all(&[0])
                .and_then(|()| theirs.read_exact(&mut [0]))
        };
        // SAFETY: it only writes to a socket and reads from it.
        unsafe { command.pre_exec(wait) };
        let child = thread::spawn(move || command.status().unwrap());
        ours.read_exact(&mut [0]).unwrap();
        runtime.handle().stop_trace().unwrap();
        let again = runtime.handle().start_trace(&path);
        ours.write_all(&[0]).unwrap();
        child.join().unwrap();
        again.unwrap();
    });
}
