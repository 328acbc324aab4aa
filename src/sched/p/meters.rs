//! What is counted of a P only under `--cfg tokio_unstable`.

#![cfg_attr(not(tokio_unstable), allow(dead_code))]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{self, ThreadId};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use crate::observe::Counter;
use crate::observe::histogram::Histogram;

#[derive(Default)]
pub(crate) struct PMeters {
    pub(crate) poll_times: Histogram,
    pub(crate) latencies: Histogram,
    /// The length of the queue on a `current_thread` runtime, which only the driver can reach.
    pub(crate) driver_queue_len: CachePadded<AtomicUsize>,
    /// The thread that holds the P, or held it last.
    pub(crate) thread: AtomicCell<Option<ThreadId>>,
    /// Times that the P has gone idle without a poll since the time before.
    pub(crate) idle_without_polls: Counter,
    polls_when_last_idle: AtomicU64,
}

impl PMeters {
    pub(crate) fn note_holder(&self) {
        thread_local!(static ID: ThreadId = thread::current().id());
        self.thread.store(Some(ID.with(|id| *id)));
    }

    /// For the holder, as the P goes idle.
    pub(super) fn note_idle(&self, polls: u64) {
        let before = self.polls_when_last_idle.load(Relaxed);
        self.polls_when_last_idle.store(polls, Relaxed);
        self.idle_without_polls.add(u64::from(polls == before));
    }
}
