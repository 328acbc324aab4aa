//! The thread that empties the threads' buffers into a file.
//!
//! # Events are written in order
//! Each round notes the time, takes every buffer, and writes only the records from before that
//! time. Whatever caused one of those was in its own buffer sooner still, so the round has it too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::Output;
use super::json::{Json, MOST_BYTES};
use super::long_polls::LongPolls;
use super::slices::Timeline;
use crate::inspect::{Background, Finding};
use crate::observe::buffer::Record;
use crate::observe::thread;
use crate::observe::waits::ON;
use crate::primitive::lock;
use crate::sched::Sched;

/// The records that may wait in memory. A poll with its wake makes three.
const ROOM: usize = 1 << 19;

/// The pause between two rounds, which is about what a kill loses.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Writer {
    sched: Arc<Sched>,
    /// Which of a thread's buffers is this one's.
    recording: u64,
    timeline: Timeline,
    long_polls: Option<LongPolls>,
    /// For each thread, the records that have been taken and not written.
    waiting: BTreeMap<u32, VecDeque<Record>>,
    dropped: u64,
}

impl Writer {
    /// The threads keep their events from here on. The writer of any earlier recording has ended.
    pub(super) fn new(sched: &Arc<Sched>, output: Output) -> io::Result<Writer> {
        Ok(Writer {
            long_polls: ON.then(|| LongPolls::start(sched)).transpose()?,
            timeline: Timeline::new(Json::new(output, MOST_BYTES), sched.procs()),
            recording: sched.observer.start_recording(ROOM),
            sched: sched.clone(),
            waiting: BTreeMap::new(),
            dropped: 0,
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.timeline.is_full()
    }

    pub(super) fn run(&mut self, own: &Background) -> io::Result<()> {
        loop {
            // Before the round's time, so that the round has the beginnings of their polls.
            let stacks = Vec::from_iter(self.long_polls.iter().flat_map(|it| it.named.try_iter()));
            let began = Instant::now();
            self.round(began, &stacks)?;
            if self.is_full() || !own.pause(PAUSE.saturating_sub(began.elapsed())) {
                break;
            }
        }
        self.stop();
        let end = Instant::now();
        self.round(end, &[])?;
        let stacks = self.long_polls.take().map(LongPolls::finish);
        for finding in stacks.iter().flatten() {
            self.timeline.add_stack(finding);
        }
        self.timeline.finish(end)
    }

    fn round(&mut self, until: Instant, stacks: &[Finding]) -> io::Result<()> {
        let ended = self.take_buffers(false);
        let next = |thread: u32, records: &VecDeque<Record>| {
            let first = records.front().filter(|first| first.at <= until);
            first.map(|first| Reverse((first.at, thread)))
        };
        let heads = self
            .waiting
            .iter()
            .filter_map(|(&thread, records)| next(thread, records));
        let (mut heads, mut written) = (BinaryHeap::from_iter(heads), 0);
        while let Some(Reverse((_, thread))) = heads.pop() {
            let records = self.waiting.entry(thread).or_default();
            let record = records.pop_front().expect("it was seen at the front");
            heads.extend(next(thread, records));
            self.timeline.add(thread, record)?;
            written += 1;
        }
        self.waiting.retain(|_, records| !records.is_empty());
        self.waiting.values_mut().for_each(VecDeque::shrink_to_fit);
        self.sched.observer.room.fetch_add(written, Relaxed);
        stacks.iter().for_each(|it| self.timeline.add_stack(it));
        ended.into_iter().for_each(|it| self.timeline.forget(it));
        self.timeline.flush(until, self.dropped)
    }

    /// Returns the threads of which nothing more will be heard.
    fn take_buffers(&mut self, for_good: bool) -> Vec<u32> {
        let mut ended = self.timeline.threads();
        for thread in thread::all() {
            let mut buffers = lock(&thread.buffers);
            let Some(index) = buffers.iter().position(|it| it.recording == self.recording) else {
                continue;
            };
            let buffer = &mut buffers[index];
            let (records, name) = (mem::take(&mut buffer.records), buffer.thread.clone());
            self.sched
                .observer
                .room
                .fetch_add(mem::take(&mut buffer.room), Relaxed);
            self.dropped += mem::take(&mut buffer.dropped);
            if for_good || thread.has_ended() {
                buffers.swap_remove(index);
            }
            drop(buffers);
            ended.retain(|&number| number != thread.number);
            if !records.is_empty() {
                self.timeline.introduce(thread.number, name.name());
                self.waiting
                    .entry(thread.number)
                    .or_default()
                    .extend(records);
            }
        }
        ended.retain(|number| !self.waiting.contains_key(number));
        ended
    }

    fn stop(&mut self) {
        self.sched.observer.stop_recording();
        self.take_buffers(true);
    }
}

impl Drop for Writer {
    /// However it ends, it leaves no buffer behind.
    fn drop(&mut self) {
        self.stop();
    }
}
