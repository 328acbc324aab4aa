//! The workloads. Nothing in this folder knows which runtime `rt` is.

mod blocking;
mod footprint;
mod harness;
mod net;
mod stalls;
mod sync;
mod tasks;
mod timers;

use super::rt;
use crate::workload::{Kind, Unit, Workload};

pub const ALL: &[Workload] = &[
    Workload {
        name: "spawn-task",
        titles: &["Spawn and join 10,000 at a time, from a task"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::spawn_from_task,
    },
    Workload {
        name: "spawn-root",
        titles: &["The same from the root future"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::spawn_from_root,
    },
    Workload {
        name: "spawn-thread",
        titles: &["Detached spawns from a plain thread"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::spawn_from_thread,
    },
    Workload {
        name: "chain",
        titles: &["A chain: each task spawns the next"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::chain,
    },
    Workload {
        name: "skynet",
        titles: &["Skynet: a tree with a million leaf tasks"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::skynet,
    },
    Workload {
        name: "yield",
        titles: &["200 tasks that yield"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::yielders,
    },
    Workload {
        name: "ping-pong",
        titles: &["Ping-pong over two channels of capacity 1"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: sync::ping_pong,
    },
    Workload {
        name: "mpsc",
        titles: &["64 senders into one mpsc of 1,024"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: sync::fan_in,
    },
    Workload {
        name: "mutex",
        titles: &["64 tasks on one Mutex"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: sync::mutex,
    },
    Workload {
        name: "timeout",
        titles: &["Arm and cancel a timeout"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: timers::timeouts,
    },
    Workload {
        name: "sleepers",
        titles: &["100,000 tasks that sleep 50 to 100 ms (CPU)"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: timers::sleepers,
    },
    Workload {
        name: "blocking-empty",
        titles: &["An empty spawn_blocking, awaited"],
        kind: Kind::Blocking,
        unit: Unit::Nanoseconds,
        run: blocking::empty,
    },
    Workload {
        name: "blocking-256",
        titles: &["256 blocking calls of 10 ms at once"],
        kind: Kind::Blocking,
        unit: Unit::Nanoseconds,
        run: blocking::burst,
    },
    Workload {
        name: "fs-read",
        titles: &["fs::read of 4 KiB"],
        kind: Kind::Blocking,
        unit: Unit::Nanoseconds,
        run: blocking::read_file,
    },
    Workload {
        name: "echo-single",
        titles: &["TCP echo, 1 connection"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: |setup| net::echo(setup, 1, 20_000),
    },
    Workload {
        name: "echo-64",
        titles: &["TCP echo, 64 connections"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: |setup| net::echo(setup, 64, 600),
    },
    Workload {
        name: "fork-join",
        titles: &["A fork-join tree with 50 µs leaves"],
        kind: Kind::Throughput,
        unit: Unit::Nanoseconds,
        run: tasks::fork_join,
    },
    Workload {
        name: "stall-block",
        titles: &[
            "p99 timer delay while tasks block 200 ms",
            "p99 echo delay while tasks block 200 ms",
        ],
        kind: Kind::Cost,
        unit: Unit::Nanoseconds,
        run: |setup| stalls::delays(setup, std::thread::sleep),
    },
    Workload {
        name: "stall-compute",
        titles: &[
            "p99 timer delay while tasks compute 200 ms",
            "p99 echo delay while tasks compute 200 ms",
        ],
        kind: Kind::Cost,
        unit: Unit::Nanoseconds,
        run: |setup| stalls::delays(setup, harness::compute),
    },
    Workload {
        name: "lateness",
        titles: &["Median lateness of a 100 µs sleep"],
        kind: Kind::Cost,
        unit: Unit::Nanoseconds,
        run: timers::lateness,
    },
    Workload {
        name: "memory",
        titles: &["Memory for each of a million parked tasks"],
        kind: Kind::Cost,
        unit: Unit::Bytes,
        run: footprint::parked_tasks,
    },
    Workload {
        name: "idle",
        titles: &["Wake-ups of an idle runtime"],
        kind: Kind::Cost,
        unit: Unit::PerSecond,
        run: footprint::idle_wake_ups,
    },
];
