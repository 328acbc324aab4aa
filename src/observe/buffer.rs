//! A runtime's events that its timeline's writer has not taken yet.
//!
//! # Invariants
//! - Every record but a gap has been paid for from the recording's room. When there is no room, an
//!   event is dropped, and a gap covers its time. No two gaps follow each other in a buffer.
//! - The beginning of a span pays for its end, so both are kept or neither is.
//! - A thread adds to a buffer only under its lock, and only for a recording that it then sees on.
//!   The writer empties the buffers after it has switched the recording off, so it leaves nothing.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::{Event, Span, thread};
use crate::primitive::lock;

/// Threads share one only if their numbers are a multiple of this apart.
const BUFFERS: usize = 256;

/// Records that a buffer takes room for at a time, so that threads seldom meet on the count.
const ROOM_AT_A_TIME: usize = 256;

pub(crate) struct Record {
    pub(crate) at: Instant,
    /// The number of its thread.
    pub(crate) thread: u32,
    pub(crate) entry: Entry,
}

pub(crate) enum Entry {
    Event(Event),
    /// With the task's name, and the P that counts this span among its polls.
    Begin(Span, Option<Arc<str>>, Option<usize>),
    End,
    /// So many events have been dropped, from the record's time until that one.
    Gap(u64, Instant),
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) records: Vec<Record>,
    /// The threads that have added those, by their numbers.
    pub(crate) threads: Vec<(u32, Thread)>,
    /// Room that it has taken and not used.
    pub(crate) room: usize,
}

#[derive(Default)]
pub(crate) struct Buffers {
    /// Tells the recording that is on from earlier ones, or is zero.
    pub(super) recording: AtomicU64,
    /// How many more of its records may wait in memory.
    pub(crate) room: CachePadded<AtomicUsize>,
    /// They take no memory before the first event.
    all: OnceLock<Vec<CachePadded<Mutex<Buffer>>>>,
}

impl Buffers {
    fn all(&self) -> &[CachePadded<Mutex<Buffer>>] {
        let new = || (0..BUFFERS).map(|_| CachePadded::default()).collect();
        self.all.get_or_init(new)
    }

    /// Keeps `entry`, at the price of room for `cost` records, if a recording is on. If it is given
    /// one, it has to be that. Returns the recording that has the entry.
    pub(super) fn push(&self, entry: Entry, cost: usize, only: Option<u64>) -> Option<u64> {
        let thread = thread::number();
        let mut buffer = lock(&self.all()[thread as usize % BUFFERS]);
        let recording = self.recording.load(Relaxed);
        if recording == 0 || only.is_some_and(|it| it != recording) {
            return None;
        }
        let at = Instant::now();
        if buffer.room < cost {
            let take = |room: usize| room.checked_sub(ROOM_AT_A_TIME);
            if self.room.fetch_update(Relaxed, Relaxed, take).is_err() {
                let entry = Entry::Gap(1, at);
                match buffer.records.last_mut().map(|it| &mut it.entry) {
                    Some(Entry::Gap(events, until)) => (*events, *until) = (*events + 1, at),
                    _ => buffer.records.push(Record { at, thread, entry }),
                }
                return None;
            }
            buffer.room += ROOM_AT_A_TIME;
        }
        buffer.room -= cost;
        if buffer.threads.iter().all(|it| it.0 != thread) {
            buffer.threads.push((thread, std::thread::current()));
        }
        buffer.records.push(Record { at, thread, entry });
        Some(recording)
    }

    /// Empties each buffer in turn.
    pub(crate) fn take(&self) -> impl Iterator<Item = Buffer> {
        self.all().iter().map(|it| mem::take(&mut *lock(it)))
    }
}
