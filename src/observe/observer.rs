//! What a runtime reports to, and the flag that says whether anybody listens.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::task::Waker;

use super::buffer::{Buffers, Entry};
use super::{Counters, Event, Span, names};
use crate::on_drop::OnDrop;
use crate::primitive::lock;

/// A timeline is being recorded.
const RECORDS: u8 = 1;

/// A stall watcher has seen no poll for a while, and wants to be woken by the next.
const WATCHER_SLEEPS: u8 = 2;

#[derive(Default)]
pub(crate) struct Observer {
    flags: AtomicU8,
    pub(crate) buffers: Buffers,
    sleeping_watchers: Mutex<Vec<Waker>>,
    /// The runtime has shut down, so its readers end.
    pub(crate) closed: AtomicBool,
    /// A timeline's writer has the buffers, which it empties once more after its recording.
    pub(crate) has_writer: AtomicBool,
    /// What `inspect` keeps for this runtime. Its type is unknown here, since imports run one way.
    pub(crate) readers: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Observer {
    /// Reports an event: to the counters of the P that the caller holds, and to any timeline. It
    /// runs no user code and waits for no I/O, so it may be called under a lock.
    #[inline(always)]
    pub(crate) fn note<'a>(&self, counters: impl Into<Option<&'a Counters>>, event: Event) {
        if let Some(counters) = counters.into() {
            counters.count(event);
        }
        if event.is_on_timelines() && self.is_recording() {
            self.record(event);
        }
    }

    #[cold]
    #[inline(never)]
    fn record(&self, event: Event) {
        self.buffers.push(Entry::Event(event), 1, None);
    }

    /// The one test that a poll makes. If it is true, the poll calls [`Self::note_span`].
    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.flags.load(Relaxed) != 0
    }

    /// Reports a span that has just begun, on the P that `p` names. Dropping the result ends it.
    #[cold]
    pub(crate) fn note_span(&self, span: Span, p: Option<usize>) -> Option<impl Sized> {
        self.wake_watchers();
        let name = self.is_recording().then(|| names::get(span.task?))?;
        let recording = Some(self.buffers.push(Entry::Begin(span, name, p), 2, None)?);
        Some(OnDrop(move || {
            _ = self.buffers.push(Entry::End, 0, recording)
        }))
    }

    /// For a poll that begins or goes on.
    pub(crate) fn wake_watchers(&self) {
        if self.flags.load(Relaxed) & WATCHER_SLEEPS != 0 {
            let mut sleeping = lock(&self.sleeping_watchers);
            self.flags.fetch_and(!WATCHER_SLEEPS, Relaxed);
            sleeping.drain(..).for_each(Waker::wake);
        }
    }

    pub(crate) fn wake_at_next_poll(&self, watcher: &Waker) {
        let mut sleeping = lock(&self.sleeping_watchers);
        self.flags.fetch_or(WATCHER_SLEEPS, Relaxed);
        if !sleeping.iter().any(|it| it.will_wake(watcher)) {
            sleeping.push(watcher.clone());
        }
    }

    #[inline(always)]
    fn is_recording(&self) -> bool {
        self.buffers.recording.load(Relaxed) != 0
    }

    /// Has the threads keep their events, up to `room` in all. Any earlier recording has stopped.
    pub(crate) fn start_recording(&self, room: usize) {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let recording = STARTED.fetch_add(1, Relaxed) + 1;
        self.buffers.room.store(room, Relaxed);
        self.buffers.recording.store(recording, Relaxed);
        self.flags.fetch_or(RECORDS, Relaxed);
    }

    pub(crate) fn stop_recording(&self) {
        self.flags.fetch_and(!RECORDS, Relaxed);
        self.buffers.recording.store(0, Relaxed);
    }
}
