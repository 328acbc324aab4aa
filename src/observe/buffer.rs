//! A thread's events that a timeline's writer has not taken yet.
//!
//! # Invariants
//! - Every record in a buffer has been paid for from its observer's room. When there is no room, an
//!   event is counted and dropped.
//! - The beginning of a span pays for its end, so both are kept or neither is.
//! - A thread makes a buffer only under its lock, and only for a recording that it then sees on. The
//!   writer removes the buffers after it has switched the recording off, so it leaves none.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::Instant;

use super::thread::OwnRecord;
use super::{Event, Observer, Span};
use crate::primitive::lock;

/// Records that a thread takes room for at a time, so that threads seldom meet on the count.
const ROOM_AT_A_TIME: usize = 256;

pub(crate) struct Record {
    pub(crate) at: Instant,
    pub(crate) entry: Entry,
}

pub(crate) enum Entry {
    Event(Event),
    Begin {
        span: Span,
        name: Option<Arc<str>>,
        /// The P that counts this span among its polls.
        p: Option<usize>,
    },
    End,
}

pub(crate) struct Buffer {
    pub(crate) recording: u64,
    pub(crate) thread: Thread,
    pub(crate) records: Vec<Record>,
    /// Room that this thread has taken and not used.
    pub(crate) room: usize,
    pub(crate) dropped: u64,
}

/// Keeps `entry`, at the price of room for `cost` records. Returns the recording that has it.
pub(super) fn push(own: &OwnRecord, observer: &Observer, entry: Entry, cost: usize) -> Option<u64> {
    let mut buffers = lock(&own.record().buffers);
    let recording = observer.recording()?;
    let known = buffers.iter().position(|it| it.recording == recording);
    let index = known.unwrap_or_else(|| {
        buffers.push(Buffer {
            recording,
            thread: thread::current(),
            records: Vec::new(),
            room: 0,
            dropped: 0,
        });
        buffers.len() - 1
    });
    let buffer = &mut buffers[index];
    if buffer.room < cost {
        let take = |room: usize| room.checked_sub(ROOM_AT_A_TIME);
        if observer.room.fetch_update(Relaxed, Relaxed, take).is_err() {
            buffer.dropped += 1;
            return None;
        }
        buffer.room += ROOM_AT_A_TIME;
    }
    buffer.room -= cost;
    let at = Instant::now();
    buffer.records.push(Record { at, entry });
    Some(recording)
}

/// A span whose beginning is in a timeline. Dropping this adds its end.
pub(crate) struct Recorded {
    pub(super) own: OwnRecord,
    pub(super) recording: u64,
}

impl Drop for Recorded {
    fn drop(&mut self) {
        let mut buffers = lock(&self.own.record().buffers);
        if let Some(buffer) = buffers.iter_mut().find(|it| it.recording == self.recording) {
            let (at, entry) = (Instant::now(), Entry::End);
            buffer.records.push(Record { at, entry });
        }
    }
}
