//! Callbacks for the events of each task's life.

use std::panic::Location;
use std::sync::Arc;

use crate::runtime::Builder;
use crate::sched::{TaskFacts, TaskHook};
use crate::task::Id;

/// The task that a hook is called for.
///
/// ```
/// let runtime = gmp::runtime::Builder::new_current_thread()
///     .on_task_spawn(|task| println!("{} starts at {}", task.id(), task.spawned_at()))
///     .build()?;
/// runtime.spawn(async {});
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct TaskMeta<'a>(&'a TaskFacts);

impl TaskMeta<'_> {
    /// The id that the task's `JoinHandle` has too.
    pub fn id(&self) -> Id {
        Id(self.0.id)
    }

    /// The file, line and column of the spawn.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// How long the task was ready before this poll began.
    ///
    /// Only the two poll hooks get a value, and only after
    /// [`track_task_schedule_latency`](Builder::track_task_schedule_latency).
    #[cfg(feature = "schedule-latency")]
    pub fn schedule_latency(&self) -> Option<std::time::Duration> {
        self.0.latency
    }
}

fn hook(f: impl Fn(&TaskMeta<'_>) + Send + Sync + 'static) -> Option<TaskHook> {
    Some(Arc::new(move |facts| f(&TaskMeta(facts))))
}

/// Task hooks, which need `--cfg tokio_unstable`. A runtime has one of each kind, so a second call
/// replaces the first. None of them hears of the tasks of a `LocalSet`.
impl Builder {
    /// Calls `f` inside each spawn, before the task can run. If `f` panics, so does the spawn.
    pub fn on_task_spawn<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.set_option(|options| options.on_spawn = hook(f))
    }

    /// Calls `f` before each poll of a task, on the thread that makes it.
    ///
    /// A panic in `f` costs no task its poll. On a current-thread runtime it then comes out of
    /// `block_on`.
    pub fn on_before_task_poll<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.set_option(|options| options.before_poll = hook(f))
    }

    /// Like [`on_before_task_poll`](Self::on_before_task_poll), after each poll.
    pub fn on_after_task_poll<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.set_option(|options| options.after_poll = hook(f))
    }

    /// Calls `f` when a task has ended, in whichever way, and its future has been dropped. A panic
    /// in `f` goes no further.
    ///
    /// As on tokio, this hook alone is called for blocking closures too.
    pub fn on_task_terminate<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.set_option(|options| options.on_end = hook(f))
    }
}
