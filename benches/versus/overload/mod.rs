//! Slow polls that keep coming. Nothing in this folder knows which runtime `rt` is.

mod service;
mod tasks;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::rt::{self, runtime::Runtime};
use crate::sustained::{Case, Conditions};
use service::{Request, mixed, saturated};
use tasks::{Guard, burst, one_site, stream};

pub const ALL: &[Case] = &[
    Case::new(
        "kept-compute",
        "32 connections each compute for 30 ms",
        |at| saturated(at, Request::Compute),
    ),
    Case::new("kept-block", "32 connections each block for 20 ms", |at| {
        saturated(at, Request::Block)
    }),
    Case::new(
        "kept-mutex",
        "32 connections each hold one Mutex for 2 ms",
        |at| saturated(at, Request::Lock),
    ),
    Case::new(
        "stream",
        "New tasks compute for 5 to 50 ms on 8 MiB each",
        stream,
    ),
    Case::new(
        "one-site-tenth",
        "One in 10 tasks of one site computes for 10 ms",
        |at| one_site(at, 10),
    ),
    Case::new(
        "one-site-half",
        "Every other task of one site computes for 10 ms",
        |at| one_site(at, 2),
    ),
    Case::new(
        "rare-kept",
        "One request in 100 blocks for 20 ms, on kept connections",
        |at| mixed(at, true),
    ),
    Case::new(
        "rare-new",
        "The same, with a connection for each request",
        |at| mixed(at, false),
    ),
    Case::new(
        "burst-mutex",
        "200 tasks with 2 MiB each wait for a Mutex",
        |at| burst(at, Guard::Mutex),
    ),
    Case::new("burst-rwlock", "The same for an RwLock", |at| {
        burst(at, Guard::RwLock)
    }),
    Case::new("burst-condvar", "The same for a Condvar", |at| {
        burst(at, Guard::Condvar)
    }),
];

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// A runtime that counts the threads that it starts for tasks. None lives long enough to retire.
fn runtime(at: Conditions) -> Runtime {
    let mut builder = rt::runtime::Builder::new_multi_thread();
    builder.on_thread_start(|| _ = THREADS.fetch_add(1, Relaxed));
    (builder.worker_threads(at.procs).enable_all().build()).expect("the runtime starts")
}

fn threads() -> usize {
    THREADS.load(Relaxed)
}
