//! The thread that empties a runtime's buffers into a file.
//!
//! # Events are written in order
//! Each round notes the time, takes every buffer, and writes only the records from before that
//! time. Whatever caused one of those was in its own buffer sooner still, so the round has it too.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::json::{Json, MOST_BYTES};
use super::slices::Timeline;
use crate::inspect::watcher::{self, BACKLOG};
use crate::inspect::{Background, Stall};
use crate::observe::buffer::{Entry, Record};
use crate::observe::waits::ON;
use crate::sched::Sched;

/// The records that may wait in memory. A poll with its wake makes three.
const ROOM: usize = 1 << 19;

/// The pause between two rounds, which is about what a kill loses.
const PAUSE: Duration = Duration::from_millis(20);

/// A poll of twice this is all but sure to get its stack.
const LONG_POLL: Duration = Duration::from_millis(5);

pub(super) struct Writer {
    sched: Arc<Sched>,
    timeline: Timeline,
    watcher: Background,
    /// The long polls that it has found. Each has a stack, whose frames are known.
    long_polls: Receiver<Stall>,
    /// The records that have been taken and not written.
    waiting: Vec<Record>,
}

impl Writer {
    /// The threads keep their events from here on. The writer of any earlier recording has ended.
    pub(super) fn new(sched: &Arc<Sched>, file: Box<dyn Write + Send>) -> io::Result<Writer> {
        // The writer would lose events if it stopped to name a stack.
        let (named, long_polls) = mpsc::sync_channel(BACKLOG);
        let name = move |found: Receiver<Stall>| {
            let has_frames = |it: &Stall| it.stack().is_some_and(|it| !it.frames().is_empty());
            let _gone = (found.iter().filter(has_frames)).try_for_each(|it| named.send(it));
        };
        let watcher = ON.then(|| watcher::start(vec![sched.clone()], LONG_POLL, "gmp-names", name));
        let watcher = watcher.transpose()?.unwrap_or_default();
        let timeline = Timeline::new(Json::new(file, MOST_BYTES), sched.procs());
        sched.observer.has_writer.store(true, Relaxed);
        sched.observer.start_recording(ROOM);
        Ok(Writer {
            sched: sched.clone(),
            timeline,
            watcher,
            long_polls,
            waiting: Vec::new(),
        })
    }

    /// Goes on until it is stopped or the runtime has shut down. Tells whether the file has reached its limit.
    pub(super) fn run(mut self, own: &Background) -> io::Result<bool> {
        loop {
            // Before the round's time, so that the round has the beginnings of their polls.
            let stacks = Vec::from_iter(self.long_polls.try_iter());
            let began = Instant::now();
            self.round(began, stacks)?;
            let is_over = self.timeline.json.is_full || self.sched.observer.closed.load(Relaxed);
            if is_over || !own.pause(PAUSE.saturating_sub(began.elapsed())) {
                break;
            }
        }
        self.stop();
        let end = Instant::now();
        self.round(end, Vec::new())?;
        let timeline = &mut self.timeline;
        self.long_polls.iter().for_each(|it| timeline.add_stack(it));
        let is_full = timeline.json.is_full;
        timeline.json.finish(timeline.nanos(end))?;
        Ok(is_full)
    }

    fn round(&mut self, until: Instant, stacks: Vec<Stall>) -> io::Result<()> {
        self.take_buffers();
        // The sort is stable, so a thread's records keep their order.
        self.waiting.sort_by_key(|it| it.at);
        let due = self.waiting.partition_point(|it| it.at <= until);
        let is_paid = |it: &&Record| !matches!(it.entry, Entry::Gap(..));
        let paid = self.waiting[..due].iter().filter(is_paid).count();
        (self.waiting.drain(..due)).try_for_each(|it| self.timeline.add(it))?;
        self.waiting.shrink_to_fit();
        self.sched.observer.buffers.room.fetch_add(paid, Relaxed);
        (stacks.into_iter()).for_each(|it| self.timeline.add_stack(it));
        self.timeline.json.flush(self.timeline.nanos(until))
    }

    fn take_buffers(&mut self) {
        let buffers = &self.sched.observer.buffers;
        for buffer in buffers.take() {
            buffers.room.fetch_add(buffer.room, Relaxed);
            self.waiting.extend(buffer.records);
            for (number, thread) in buffer.threads {
                self.timeline.introduce(number, &thread);
            }
        }
    }

    fn stop(&mut self) {
        self.sched.observer.stop_recording();
        self.watcher.stop();
        self.take_buffers();
    }
}

impl Drop for Writer {
    /// However it ends, it leaves no record and no watcher behind.
    fn drop(&mut self) {
        self.stop();
        self.sched.observer.has_writer.store(false, Release);
    }
}
