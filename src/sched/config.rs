//! A runtime's settings, as its builder leaves them.

use std::sync::Arc;
use std::time::Duration;

use super::options::Options;
use crate::first_panic::contain;
use crate::unstable::Unstable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    CurrentThread,
    MultiThread,
}

/// Which polls lose their worker when they are slow without having said so.
///
/// See [`Builder::retake_from`](crate::runtime::Builder::retake_from).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retake {
    /// None do. No more polls than workers are ever in flight, as on tokio.
    Never,
    /// Those that block. Tasks that compute stay on the workers, so these bound the cores in use.
    /// A poll that blocks first and then computes still finishes on its own thread.
    Blocked,
    /// Those that block, and those that compute.
    #[default]
    All,
}

impl Retake {
    /// Does a poll that computes, or else one that blocks, lose its P?
    pub(super) fn covers(self, computes: bool) -> bool {
        self == Retake::All || self == Retake::Blocked && !computes
    }
}

/// A callback that the user may have set.
#[derive(Clone, Default)]
pub(crate) struct Hook(Option<Arc<dyn Fn() + Send + Sync>>);

impl Hook {
    pub(crate) fn new(callback: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Calls the hook on the user's own thread, where a panic can unwind to the caller.
    pub(super) fn call(&self) {
        if let Some(callback) = &self.0 {
            callback();
        }
    }

    /// Calls the hook on an M, and catches its panic, which would otherwise abort the process.
    pub(super) fn call_contained(&self) {
        contain(|| self.call());
    }
}

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) flavor: Flavor,
    pub(crate) name: Option<String>,
    /// The number of Ps at the start.
    pub(crate) procs: usize,
    pub(crate) io_enabled: bool,
    pub(crate) time_enabled: bool,
    pub(crate) start_paused: bool,
    pub(crate) retake: Retake,
    pub(crate) max_retaken_threads: usize,
    /// Nobody has set `procs`, so fewer Ps run while the process may use fewer cores.
    pub(crate) follows_cores: bool,
    /// A test attribute has built it, so it may be explored as if it had several workers.
    #[cfg(feature = "explore")]
    pub(crate) is_for_test: bool,
    /// The thread that a `LocalRuntime` is bound to.
    pub(crate) local_to: Option<std::thread::ThreadId>,

    pub(crate) max_blocking_threads: usize,
    /// The program has set that cap, and so has chosen how many threads its closures touch.
    pub(crate) confines_closures: bool,
    pub(crate) keep_alive: Duration,
    pub(crate) stack_size: Option<usize>,
    pub(crate) thread_name: Arc<dyn Fn() -> String + Send + Sync>,
    pub(crate) on_start: Hook,
    pub(crate) on_stop: Hook,
    pub(crate) on_park: Hook,
    pub(crate) on_unpark: Hook,

    /// Polls between two looks at the global queue. With `None` the scheduler chooses.
    pub(crate) global_queue_interval: Option<u32>,
    pub(crate) event_interval: Option<u32>,
    pub(crate) events_per_wait: usize,
    pub(crate) events_per_busy_look: Option<usize>,

    pub(crate) unstable: Unstable<Options>,
}

impl Config {
    /// Does every G that is spawned or woken go to the ring's tail?
    #[inline]
    pub(super) fn skips_run_next(&self) -> bool {
        self.unstable.get().is_some_and(|it| it.skips_run_next)
    }

    /// The most events to take from the netpoller when not blocking in it.
    pub(super) fn events_per_look(&self) -> usize {
        self.events_per_busy_look.unwrap_or(self.events_per_wait)
    }
}
