//! The scheduler's one way into this module, and the switches that turn it on.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::track::{self, Entered, Hub};
use super::{Event, Span};
use crate::inspect::Background;
use crate::inspect::timeline::{Output, Recording};
use crate::inspect::watcher::{self, Listener};
use crate::primitive::lock;

/// Listens to one runtime.
#[derive(Default)]
pub(crate) struct Observer {
    /// A timeline is being recorded.
    wants_events: AtomicBool,
    /// That, or stalls are being watched for.
    wants_spans: AtomicBool,
    hub: Arc<Hub>,
    watches: AtomicIsize,
    /// Its lock also guards changes to the two flags.
    recording: Mutex<Option<Recording>>,
}

impl Observer {
    #[inline]
    pub(crate) fn wants_events(&self) -> bool {
        self.wants_events.load(Relaxed)
    }

    #[inline]
    pub(crate) fn wants_spans(&self) -> bool {
        self.wants_spans.load(Relaxed)
    }

    /// Runs no user code and waits for no I/O, so it may be called under a lock.
    #[inline]
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if self.wants_events() {
            self.record(event());
        }
    }

    #[cold]
    #[inline(never)]
    fn record(&self, event: Event) {
        track::record(&self.hub, event);
    }

    /// Begins a span, which lasts as long as the result. Ask [`Self::wants_spans`] first.
    #[cold]
    pub(crate) fn enter(&self, span: Span) -> Option<Entered> {
        track::enter(&self.hub, span)
    }
}

/// Stalls are watched for until this is dropped.
pub(crate) struct Watch {
    pub(crate) thread: Background,
    owner: Arc<dyn AsRef<Observer> + Send + Sync>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.thread.stop();
        (*self.owner).as_ref().count_watches(-1);
    }
}

/// The listeners' side.
impl Observer {
    /// The caller holds the lock of `recording`.
    fn switch(&self, records: bool) {
        let is_open: bool = !self.hub.closed.load(Relaxed);
        let watches: bool = self.watches.load(Relaxed) > 0;
        self.wants_events.store(is_open && records, Relaxed);
        self.wants_spans
            .store(is_open && (records || watches), Relaxed);
    }

    fn count_watches(&self, change: isize) {
        let _recording = lock(&self.recording);
        self.watches.fetch_add(change, Relaxed);
        self.switch(self.wants_events());
    }

    /// Starts a thread that looks for stalls. `owner` keeps this observer alive.
    pub(crate) fn watch_stalls(
        owner: Arc<impl AsRef<Observer> + Send + Sync + 'static>,
        listeners: Vec<Listener>,
    ) -> io::Result<Watch> {
        let observer = (*owner).as_ref();
        let thread = watcher::start(&observer.hub, listeners)?;
        observer.count_watches(1);
        Ok(Watch { thread, owner })
    }

    /// Calls `output` only if a recording can start, so that a refusal empties no file. Returns
    /// the thread that writes it.
    pub(crate) fn start_recording(
        &self,
        procs: usize,
        output: impl FnOnce() -> io::Result<Output>,
    ) -> io::Result<Background> {
        let mut recording: MutexGuard<'_, Option<Recording>> = lock(&self.recording);
        if self.hub.closed.load(Relaxed) {
            return Err(io::Error::other(
                "cannot trace a runtime that has shut down",
            ));
        }
        if recording.is_some() {
            let why: &str = "this runtime has a trace already; call `stop_trace` first";
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
        }
        let started = recording.insert(Recording::start(&self.hub, output()?, procs)?);
        self.switch(true);
        Ok(started.writer.clone())
    }

    /// Ends the recording of a client's `writer`, or else the program's own, and blocks until that
    /// is complete.
    pub(crate) fn stop_recording(&self, writer: Option<&Background>) -> io::Result<()> {
        let is_it = |it: &Recording| writer.map_or(!it.is_for_client, |own| own.is(&it.writer));
        let Some(writer) = self.stop_writer(is_it) else {
            return Ok(());
        };
        writer.wait(Duration::MAX);
        // Another thread may have finished that one and started the next.
        let ended = lock(&self.recording).take_if(|it| it.writer.is(&writer));
        ended.map_or(Ok(()), Recording::outcome)
    }

    fn stop_writer(&self, is_it: impl Fn(&Recording) -> bool) -> Option<Background> {
        let recording = lock(&self.recording);
        let writer = recording.as_ref().filter(|it| is_it(it))?.writer.clone();
        self.switch(false);
        writer.stop();
        Some(writer)
    }

    /// Stops listening for good. It waits for a file no longer than `limit`, and never for a client.
    pub(crate) fn close(&self, limit: Duration) {
        self.hub.closed.store(true, Relaxed);
        self.count_watches(0);
        self.stop_writer(|it| it.is_for_client);
        if let Some(writer) = self.stop_writer(|it| !it.is_for_client) {
            writer.wait(limit);
        }
    }
}
