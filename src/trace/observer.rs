//! The scheduler's one way into this module, and the switches that turn it on.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::recording::Recording;
use super::track::{self, Entered, Hub};
use super::{Background, Event, Listener, Output, Span, lock, stalls};

/// Listens to one runtime.
#[derive(Default)]
pub(crate) struct Observer {
    /// A timeline is being recorded.
    wants_events: AtomicBool,
    /// That, or stalls are being watched for.
    wants_spans: AtomicBool,
    hub: Arc<Hub>,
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

/// The listeners' side.
impl Observer {
    fn switch(&self, records: bool) {
        let is_open: bool = !self.hub.closed.load(Relaxed);
        let watches: bool = self.hub.watcher.get().is_some();
        self.wants_events.store(is_open && records, Relaxed);
        self.wants_spans
            .store(is_open && (records || watches), Relaxed);
    }

    /// Starts the thread that looks for stalls. It is called at most once.
    pub(crate) fn watch_stalls(&self, listeners: Vec<Listener>) -> io::Result<Background> {
        let hub: Arc<Hub> = self.hub.clone();
        let watch = move |thread: &Background| stalls::watch(&hub, &listeners, thread);
        let watcher: Background = Background::spawn("gmp-stalls", watch)?;
        self.hub.watcher.get_or_init(|| watcher.clone());
        let recording: MutexGuard<'_, Option<Recording>> = lock(&self.recording);
        self.switch(recording.is_some());
        Ok(watcher)
    }

    /// Calls `output` only if a recording can start, so that a refusal empties no file.
    pub(crate) fn start_recording(
        &self,
        procs: usize,
        output: impl FnOnce() -> io::Result<Output>,
    ) -> io::Result<()> {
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
        *recording = Some(Recording::start(&self.hub, output()?, procs)?);
        self.switch(true);
        Ok(())
    }

    /// Blocks until the file is complete.
    pub(crate) fn stop_recording(&self) -> io::Result<()> {
        self.stop_writer()
            .inspect(|writer| _ = writer.wait(Duration::MAX));
        // Another thread may have finished that one and started the next.
        let ended: Option<Recording> =
            lock(&self.recording).take_if(|recording| recording.writer.wait(Duration::ZERO));
        ended.map_or(Ok(()), Recording::outcome)
    }

    fn stop_writer(&self) -> Option<Background> {
        let recording: MutexGuard<'_, Option<Recording>> = lock(&self.recording);
        self.switch(false);
        recording
            .as_ref()
            .map(|it| it.writer.clone())
            .inspect(Background::stop)
    }

    /// Stops listening for good, and waits for the file no longer than `limit`.
    pub(crate) fn close(&self, limit: Duration) {
        self.hub.closed.store(true, Relaxed);
        self.stop_writer().inspect(|writer| _ = writer.wait(limit));
    }
}
