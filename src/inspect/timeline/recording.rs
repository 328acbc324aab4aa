//! The thread that empties the tracks' buffers into a file.
//!
//! # Events are written in order
//! Each round notes the time, takes every buffer, and writes only the records from before that
//! time. Whatever caused one of those was in its own buffer sooner still, so the round has it too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Output;
use super::json::{Json, MOST_BYTES};
use super::long_polls::LongPolls;
use super::slices::Timeline;
use crate::inspect::{Background, Finding};
use crate::observe::print_line;
use crate::observe::track::{Buffer, Hub, Record};
use crate::primitive::lock;

use crate::observe::waits::ON;

/// The records that may wait in memory. A poll with its wake makes three.
const ROOM: usize = 1 << 19;

/// The pause between two rounds, which is about what a kill loses.
const PAUSE: Duration = Duration::from_millis(20);

/// A timeline that has been started.
pub(crate) struct Recording {
    pub(crate) writer: Background,
    /// The program neither waits for such a one, nor hears of its failure.
    pub(crate) is_for_client: bool,
    failure: Arc<Mutex<Option<io::Error>>>,
}

impl Recording {
    /// The writer of any earlier recording has ended.
    pub(crate) fn start(hub: &Arc<Hub>, output: Output, procs: usize) -> io::Result<Recording> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let failure: Arc<Mutex<Option<io::Error>>> = Arc::default();
        let thread = output.writer();
        let is_for_client = matches!(output, Output::Client(_));
        let mut writer: Writer = Writer {
            long_polls: ON.then(|| LongPolls::start(hub)).transpose()?,
            hub: hub.clone(),
            is_for_client,
            timeline: Timeline::new(Json::new(output, MOST_BYTES), procs),
            waiting: BTreeMap::new(),
            dropped: 0,
        };
        hub.room.store(ROOM, Relaxed);
        hub.recording
            .store(STARTED.fetch_add(1, Relaxed) + 1, Relaxed);
        let failed: Arc<Mutex<Option<io::Error>>> = failure.clone();
        let spawned: io::Result<Background> = thread.start("gmp-trace", move |thread| {
            if let Err(error) = writer.run(thread) {
                static WARNED: AtomicBool = AtomicBool::new(false);
                if !is_for_client && !WARNED.swap(true, Relaxed) {
                    print_line(&format!(
                        "gmp: warning: {error}. It ends here, and the program goes on."
                    ));
                }
                *lock(&failed) = Some(error);
            }
        });
        Ok(Recording {
            writer: match is_for_client {
                true => spawned?,
                false => spawned?.finish_at_exit(),
            },
            is_for_client,
            failure,
        })
    }

    /// What has gone wrong, once the writer has ended.
    pub(crate) fn outcome(self) -> io::Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }
}

struct Writer {
    hub: Arc<Hub>,
    is_for_client: bool,
    timeline: Timeline,
    long_polls: Option<LongPolls>,
    /// For each track, the records that have been taken and not written.
    waiting: BTreeMap<u64, VecDeque<Record>>,
    dropped: u64,
}

impl Writer {
    fn run(&mut self, thread: &Background) -> io::Result<()> {
        loop {
            // Before the round's time, so that the round has the beginnings of their polls.
            let stacks = Vec::from_iter(self.long_polls.iter().flat_map(|it| it.named.try_iter()));
            let began: Instant = Instant::now();
            self.round(began, &stacks)?;
            if self.timeline.is_full() || !thread.pause(PAUSE.saturating_sub(began.elapsed())) {
                break;
            }
        }
        self.hub.recording.store(0, Relaxed);
        self.take_buffers();
        let end: Instant = Instant::now();
        self.round(end, &[])?;
        let stacks = self.long_polls.take().map(LongPolls::finish);
        (stacks.iter().flatten()).for_each(|it| self.timeline.add_stack(it));
        if self.timeline.is_full() && !self.is_for_client {
            print_line(
                "gmp: warning: the trace has reached its limit of 1 GiB. It ends here, and the \
                 program goes on.",
            );
        }
        self.timeline.finish(end)
    }

    fn round(&mut self, until: Instant, stacks: &[Finding]) -> io::Result<()> {
        let ended: Vec<u64> = self.take_buffers();
        let next = |track: u64, records: &VecDeque<Record>| {
            let first: Option<&Record> = records.front().filter(|first| first.at <= until);
            first.map(|first| Reverse((first.at, track)))
        };
        let mut heads: BinaryHeap<Reverse<(Instant, u64)>> = (self.waiting.iter())
            .filter_map(|(&track, records)| next(track, records))
            .collect();
        let mut written: usize = 0;
        while let Some(Reverse((_, track))) = heads.pop() {
            let records: &mut VecDeque<Record> = self.waiting.entry(track).or_default();
            let record: Record = records.pop_front().expect("it was seen at the front");
            heads.extend(next(track, records));
            self.timeline.add(track, record)?;
            written += 1;
        }
        self.waiting.retain(|_, records| !records.is_empty());
        self.waiting.values_mut().for_each(VecDeque::shrink_to_fit);
        self.hub.room.fetch_add(written, Relaxed);
        stacks.iter().for_each(|it| self.timeline.add_stack(it));
        ended.into_iter().for_each(|it| self.timeline.forget(it));
        self.timeline.flush(until, self.dropped)
    }

    /// Returns the tracks of which nothing more will be heard.
    fn take_buffers(&mut self) -> Vec<u64> {
        let mut spent: Vec<u64> = self.timeline.tracks();
        for track in self.hub.tracks() {
            let buffer: Buffer = std::mem::take(&mut lock(&track.buffer));
            self.hub.room.fetch_add(buffer.room, Relaxed);
            self.dropped += buffer.dropped;
            spent.retain(|&number| number != track.number);
            if !buffer.records.is_empty() {
                self.timeline.introduce(track.number, track.thread.name());
                let waiting: &mut VecDeque<Record> = self.waiting.entry(track.number).or_default();
                waiting.extend(buffer.records);
            }
        }
        spent.retain(|number| !self.waiting.contains_key(number));
        spent
    }
}

impl Drop for Writer {
    /// However it ends, it leaves the buffers empty for the next recording.
    fn drop(&mut self) {
        self.hub.recording.store(0, Relaxed);
        self.take_buffers();
    }
}
