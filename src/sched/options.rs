//! The settings that only the API under `--cfg tokio_unstable` can change.

#![cfg_attr(not(tokio_unstable), allow(dead_code))]

use std::num::NonZero;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::observe::histogram::Scale;

/// What a task hook is told.
#[derive(Clone, Copy)]
pub(crate) struct TaskFacts {
    pub(crate) id: NonZero<u64>,
    pub(crate) site: &'static Location<'static>,
    /// How long the task has waited for this poll, if that is tracked.
    #[cfg_attr(not(feature = "schedule-latency"), allow(dead_code))]
    pub(crate) latency: Option<Duration>,
}

pub(crate) type TaskHook = Arc<dyn Fn(&TaskFacts) + Send + Sync>;

#[derive(Clone, Copy, Default)]
pub(crate) struct HistogramOptions {
    pub(crate) enabled: bool,
    pub(crate) scale: Scale,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) on_spawn: Option<TaskHook>,
    pub(crate) before_poll: Option<TaskHook>,
    pub(crate) after_poll: Option<TaskHook>,
    pub(crate) on_end: Option<TaskHook>,
    pub(crate) on_work_available: Option<Arc<dyn Fn() + Send + Sync>>,
    pub(crate) poll_times: HistogramOptions,
    pub(crate) latencies: HistogramOptions,
    pub(crate) tracks_latency: bool,
    pub(crate) shuts_down_on_panic: bool,
    pub(crate) skips_run_next: bool,
    #[cfg(feature = "time")]
    pub(crate) timers_elapse_at_shutdown: bool,
    pub(crate) seed: Option<u64>,
}
