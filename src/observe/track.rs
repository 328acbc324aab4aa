//! What one thread does for one runtime: the poll that it is in, and its events not yet written.
//!
//! # Invariants
//! - Every record in a buffer is of the recording that is on, and has been paid for from
//!   [`Hub::room`]. When there is no room, an event is counted and dropped.
//! - The beginning of a span pays for its end, so both are kept or neither is.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::slot::Slot;
use super::{Event, Site, Span, TaskId, Work, names};
use crate::inspect::Background;
use crate::primitive::lock;
use crate::sys::ThreadProbe;
use crate::sys::stack::ThreadRef;

/// Records that a thread takes room for at a time, so that threads seldom meet on the count.
const ROOM_AT_A_TIME: usize = 256;

pub(crate) struct Record {
    pub(crate) at: Instant,
    pub(crate) entry: Entry,
}

pub(crate) enum Entry {
    Event(Event),
    Begin(Span, Option<Arc<str>>),
    End,
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) records: Vec<Record>,
    /// Room that this thread has taken and not used.
    pub(crate) room: usize,
    pub(crate) dropped: u64,
}

/// A thread as the listeners see it.
pub(crate) struct Track {
    /// Counts the runtime's threads, in the order in which they were first heard from.
    pub(crate) number: u64,
    pub(crate) thread: Thread,
    pub(crate) id: ThreadRef,
    pub(crate) probe: ThreadProbe,
    pub(crate) slot: CachePadded<Slot>,
    pub(crate) buffer: Mutex<Buffer>,
    /// The thread has ended, and has written its last record.
    pub(crate) ended: AtomicBool,
}

/// What a runtime's threads share with its listeners.
#[derive(Default)]
pub(crate) struct Hub {
    tracks: Mutex<Vec<Arc<Track>>>,
    numbered: AtomicU64,
    /// Tells the recording that is on from earlier ones, or is zero. A thread reads it under its
    /// buffer's lock, and the writer takes each of those locks after clearing it.
    pub(crate) recording: AtomicU64,
    /// How many more records may wait in memory.
    pub(crate) room: CachePadded<AtomicUsize>,
    /// A stall watcher has seen no poll for a while, and wants to be woken by the next.
    pub(crate) watcher_dozes: AtomicBool,
    pub(crate) watchers: Mutex<Vec<Background>>,
    /// The runtime has shut down.
    pub(crate) closed: AtomicBool,
}

impl Hub {
    pub(crate) fn tracks(&self) -> Vec<Arc<Track>> {
        let mut tracks: MutexGuard<'_, Vec<Arc<Track>>> = lock(&self.tracks);
        tracks.retain(|track| !track.is_spent());
        tracks.clone()
    }

    fn add_track(&self) -> Arc<Track> {
        let track: Arc<Track> = Arc::new(Track {
            number: self.numbered.fetch_add(1, Relaxed),
            thread: thread::current(),
            id: ThreadRef::current(),
            probe: ThreadProbe::of_current_thread(),
            slot: CachePadded::default(),
            buffer: Mutex::default(),
            ended: AtomicBool::new(false),
        });
        let mut tracks: MutexGuard<'_, Vec<Arc<Track>>> = lock(&self.tracks);
        tracks.retain(|track| !track.is_spent());
        tracks.push(track.clone());
        track
    }

    /// Keeps `entry`, at the price of room for `cost` records. Returns the recording that has it.
    fn push(&self, track: &Track, entry: Entry, cost: usize) -> Option<u64> {
        let mut buffer: MutexGuard<'_, Buffer> = lock(&track.buffer);
        let recording: u64 = self.recording.load(Relaxed);
        if recording == 0 {
            return None;
        }
        if buffer.room < cost {
            let take = |room: usize| room.checked_sub(ROOM_AT_A_TIME);
            if self.room.fetch_update(Relaxed, Relaxed, take).is_err() {
                buffer.dropped += 1;
                return None;
            }
            buffer.room += ROOM_AT_A_TIME;
        }
        buffer.room -= cost;
        buffer.records.push(Record {
            at: Instant::now(),
            entry,
        });
        Some(recording)
    }
}

impl Track {
    fn is_spent(&self) -> bool {
        self.ended.load(Relaxed) && {
            let buffer: MutexGuard<'_, Buffer> = lock(&self.buffer);
            buffer.records.is_empty() && buffer.room == 0 && buffer.dropped == 0
        }
    }
}

/// A track as its own thread has it.
struct Own {
    hub: Arc<Hub>,
    track: Arc<Track>,
    /// What the slot holds.
    poll: Cell<Option<(Option<TaskId>, Site)>>,
}

impl Own {
    /// Shows the watcher a poll that begins or goes on, or none. Returns the one before.
    fn publish(&self, poll: Option<(Option<TaskId>, Site)>) -> Option<(Option<TaskId>, Site)> {
        self.track.slot.write(poll);
        let dozes: &AtomicBool = &self.hub.watcher_dozes;
        if poll.is_some() && dozes.load(Relaxed) && dozes.swap(false, Relaxed) {
            lock(&self.hub.watchers).iter().for_each(Background::nudge);
        }
        self.poll.replace(poll)
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        let _after_the_last_record: MutexGuard<'_, Buffer> = lock(&self.track.buffer);
        self.track.ended.store(true, Relaxed);
    }
}

thread_local! {
    /// One for each runtime that this thread has told anything.
    static OWN: RefCell<Vec<Rc<Own>>> = const { RefCell::new(Vec::new()) };
}

/// `None` if the thread is too far into its exit.
fn own(hub: &Arc<Hub>) -> Option<Rc<Own>> {
    let found = OWN.try_with(|all| {
        let mut all = all.borrow_mut();
        if let Some(own) = all.iter().find(|own| Arc::ptr_eq(&own.hub, hub)) {
            return own.clone();
        }
        all.retain(|own| !own.hub.closed.load(Relaxed));
        let track: Arc<Track> = hub.add_track();
        let own: Rc<Own> = Rc::new(Own {
            hub: hub.clone(),
            track,
            poll: Cell::new(None),
        });
        all.push(own.clone());
        own
    });
    found.ok()
}

pub(crate) fn record(hub: &Arc<Hub>, event: Event) {
    if let Some(own) = own(hub) {
        hub.push(&own.track, Entry::Event(event), 1);
    }
}

/// A span that has begun on this thread.
pub(crate) struct Entered {
    own: Rc<Own>,
    outer: Option<(Option<TaskId>, Site)>,
    recorded_in: Option<u64>,
}

pub(crate) fn enter(hub: &Arc<Hub>, mut span: Span) -> Option<Entered> {
    // A root is no task, even if the `block_on` is inside one.
    span.task = span.task.filter(|_| span.work != Work::RootPoll);
    let own: Rc<Own> = own(hub)?;
    let outer: Option<(Option<TaskId>, Site)> =
        own.publish((!span.work.is_announced()).then_some((span.task, span.site)));
    let recorded_in: Option<u64> = match hub.recording.load(Relaxed) {
        0 => None,
        _ => {
            let name: Option<Arc<str>> = span.task.and_then(names::get);
            hub.push(&own.track, Entry::Begin(span, name), 2)
        }
    };
    Some(Entered {
        own,
        outer,
        recorded_in,
    })
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.own.publish(self.outer);
        if let Some(recording) = self.recorded_in {
            let mut buffer: MutexGuard<'_, Buffer> = lock(&self.own.track.buffer);
            if self.own.hub.recording.load(Relaxed) == recording {
                buffer.records.push(Record {
                    at: Instant::now(),
                    entry: Entry::End,
                });
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn a_poll_that_goes_on_after_a_long_call_wakes_the_watcher() {
        let hub = Arc::new(Hub::default());
        let begin = |work| {
            let span = Span {
                work,
                task: None,
                site: Location::caller(),
                p: None,
            };
            enter(&hub, span).unwrap()
        };
        let _poll = begin(Work::Poll);
        let call = begin(Work::BlockInPlace);
        hub.watcher_dozes.store(true, Relaxed);
        drop(call);
        assert!(!hub.watcher_dozes.load(Relaxed));
    }
}
