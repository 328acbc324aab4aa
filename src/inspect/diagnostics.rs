//! Starts and ends what watches a runtime: stall reports, the scheduler's line, and the timeline.
//!
//! Each has a thread only if it was asked for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::environment::{self, DEFAULT_STALL_THRESHOLD, warn_once};
use super::{Background, Stage, Stall, attach, stall_log, timeline, watcher};
use crate::first_panic::contain;
use crate::observe::print_line;
use crate::runtime::Handle;
use crate::sched::{self, P, Sched};
use crate::sys;

/// How long a runtime's drop waits for the last reports. A callback may be slow, or be the one
/// that drops it.
const PATIENCE: Duration = Duration::from_secs(1);

type Callback = Arc<dyn Fn(&Stall) + Send + Sync>;

/// What a builder has been told.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) on_stall: Option<Callback>,
    pub(crate) stall_threshold: Option<Duration>,
}

/// Dropping it tells all the threads to finish.
pub(crate) struct Diagnostics {
    sched: Arc<Sched>,
    threads: Vec<Background>,
}

impl Diagnostics {
    pub(crate) fn new(sched: Arc<Sched>) -> Diagnostics {
        Diagnostics {
            sched,
            threads: Vec::new(),
        }
    }

    /// Fails only if the OS refuses a thread for stall reports or the scheduler's line.
    pub(crate) fn start(&mut self, settings: &Settings) -> io::Result<()> {
        let (sched, keys) = (&self.sched, environment::debug_keys());
        if keys.torn {
            crate::torn::turn_on();
        }
        if let Some(callback) = settings.on_stall.clone() {
            let threshold = settings.stall_threshold.unwrap_or(DEFAULT_STALL_THRESHOLD);
            let call = move |stalls: Receiver<Stall>| {
                for stall in stalls.iter().filter(|it| it.stage != Stage::Ended) {
                    contain(|| callback(&stall));
                }
            };
            let watcher = watcher::start(vec![sched.clone()], threshold, "gmp-on-stall", call)?;
            self.threads.push(watcher);
        }
        if let Some(threshold) = keys.stalls {
            let print = |stalls| stall_log::print(&stalls, print_line);
            let watcher = watcher::start(vec![sched.clone()], threshold, "gmp-stall-log", print)?;
            watcher.finish_at_exit();
            self.threads.push(watcher);
        }
        if let Some(period) = keys.schedtrace {
            let sched = sched.clone();
            let print = move |thread: &Background| print_schedtrace(&sched, period, thread);
            let thread = Background::spawn("gmp-schedtrace", print)?;
            self.threads.push(thread);
        }
        if let Err(error) = environment::trace(|path| timeline::start(sched, path)) {
            warn_once!(
                "{error}. The program runs without one; set GMP_TRACE to a file that it can write."
            );
        }
        attach::offer(sched);
        #[cfg(feature = "explore")]
        super::explored::offer(sched);
        Ok(())
    }

    /// Waits for what is still to be written, but no longer than `limit`.
    pub(crate) fn finish(&self, limit: Option<Duration>) {
        self.threads.iter().for_each(Background::stop);
        let (began, limit) = (sys::now(), limit.unwrap_or(Duration::MAX));
        self.sched.observer.closed.store(true, Relaxed);
        timeline::finish(&self.sched, limit);
        for thread in &self.threads {
            thread.wait(limit.min(PATIENCE).saturating_sub(began.elapsed()));
        }
    }
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        self.finish(Some(Duration::ZERO));
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diagnostics").finish_non_exhaustive()
    }
}

/// The line is Go's, with the runtime's id at the end.
fn print_schedtrace(sched: &Sched, period: Duration, thread: &Background) {
    let began = Instant::now();
    loop {
        let census = sched.census();
        let queues: Vec<String> = (0..sched.workers())
            .map(|index| sched.p(index).map_or(0, P::queue_len).to_string())
            .collect();
        print_line(&format!(
            "SCHED {}ms: gomaxprocs={} idleprocs={} threads={} spinningthreads={} idlethreads={} \
             runqueue={} [{}] runtime={}",
            began.elapsed().as_millis(),
            queues.len(),
            census.idle_ps,
            sched.thread_count(),
            census.spinning_ms,
            census.parked_ms,
            sched.global_queue_len(),
            queues.join(" "),
            sched.id,
        ));
        if !thread.pause(period) {
            return;
        }
    }
}

impl Handle {
    /// Starts to record a timeline in the file at `path`, replacing what is there.
    ///
    /// The file is in the Chrome trace format, which Perfetto and `cargo gmp view` open. It grows
    /// by about 300 bytes for each poll, until [`stop_trace`](Self::stop_trace), the runtime's
    /// drop, the process's exit, or the limit of 1 GiB. On Unix only its owner may read it. Events that come faster than they can be written are dropped,
    /// and counted in the file. `GMP_TRACE=out.json` does the same from the runtime's start.
    ///
    /// If the process is killed, about the last 20 ms are lost. On Unix, `path` may be a FIFO, whose
    /// reader the program does not wait for. After the trace's end, that reader gets 5 s to finish.
    /// A file, FIFO or link of another user's is refused, and so is a file with hard links.
    ///
    /// # Errors
    /// If the file cannot be created or has another trace being written to it, if this runtime's
    /// last trace has not been stopped or `cargo gmp trace` is recording it, or if the runtime has shut down.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("out.json");
    /// let runtime = gmp::runtime::Runtime::new()?;
    /// runtime.handle().start_trace(&path)?;
    /// runtime.block_on(runtime.spawn(async {}))?;
    /// runtime.handle().stop_trace()?;
    /// assert!(std::fs::read_to_string(&path)?.contains(r#""cat":"poll""#));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn start_trace(&self, path: impl AsRef<Path>) -> io::Result<()> {
        timeline::start(&self.sched, path.as_ref())
    }

    /// Ends the timeline, if one was started, and blocks until its file is complete.
    ///
    /// # Errors
    /// If a write has failed, on a full disk for one. The file is then readable up to that point.
    #[track_caller]
    pub fn stop_trace(&self) -> io::Result<()> {
        sched::block_in_place(std::panic::Location::caller(), || {
            timeline::stop(&self.sched)
        })
    }
}
