//! An awaited dump in tokio's types: a list of tasks, each with a trace.

mod capture;
mod trace;

use std::future::Future;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};
use std::time::Duration;

pub use capture::{Root, TraceMeta, trace_with};
pub use trace::{Backtrace, BacktraceFrame, BacktraceSymbol, Trace};

use super::group::Seen;
use super::{Dump, DumpFuture, TaskKind, TaskState};
use crate::inspect::Background;
use crate::observe::{leaf, waits};
use crate::runtime::Handle;
use crate::sched::Sched;
use crate::task::Id;

/// The tasks of a dump. See [`Dump::tasks`].
#[derive(Debug)]
pub struct Tasks(Vec<Task>);

impl Tasks {
    /// Each task, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.0.iter()
    }
}

/// One task of a dump.
#[derive(Debug)]
pub struct Task {
    id: Id,
    trace: Trace,
}

impl Task {
    /// The id that the task's `JoinHandle` has too.
    pub fn id(&self) -> Id {
        self.id
    }

    /// Where it waits. That is empty if the task has left its waker nowhere, or the runtime has not
    /// got to it during the dump.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    fn of(seen: &Seen) -> Option<Task> {
        let stacks = seen.waits.iter().map(|it| it.stack.sample.clone());
        let is_listed = seen.kind == TaskKind::Task && seen.state != TaskState::Running;
        Some(Task {
            id: Id(seen.id.filter(|_| is_listed)?),
            trace: Trace::new(stacks.collect()),
        })
    }
}

/// What a [`Dump`] needs in order to be tokio's too. A clone starts afresh.
#[derive(Debug, Default)]
pub(super) struct State {
    awaited: Option<DumpFuture>,
    tasks: OnceLock<Tasks>,
}

impl Clone for State {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Dump {
    /// The runtime's own tasks that were not in a poll, as tokio lists them. There are none unless
    /// the dump has been awaited, and only some if it [is a sample](Self::is_sampled).
    ///
    /// ```
    /// # gmp::block_on(async {
    /// let dump = gmp::runtime::Handle::current().dump().await;
    /// for task in dump.tasks().iter() {
    ///     println!("{}:\n{}", task.id(), task.trace());
    /// }
    /// # });
    /// ```
    pub fn tasks(&self) -> &Tasks {
        self.taskdump.tasks.get_or_init(|| {
            let members = self.groups().iter().flat_map(|group| &group.members);
            let mut tasks = Vec::from_iter(members.filter_map(Task::of));
            tasks.sort_unstable_by_key(Task::id);
            Tasks(tasks)
        })
    }
}

/// tokio's `dump` is an `async fn`, so programs pass its result to what takes only a `Future`.
impl Future for Dump {
    type Output = Dump;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Dump> {
        let awaited = self.taskdump.awaited.take();
        let awaited = awaited.unwrap_or_else(|| DumpFuture::new(Dump::clone(&self)));
        Pin::new(self.taskdump.awaited.insert(awaited)).poll(cx)
    }
}

impl Handle {
    /// Is the poll in progress one that a dump or a capture has caused?
    #[doc(hidden)]
    pub fn is_tracing() -> bool {
        leaf::are_caught() || waits::stand_in::IS_ASKED.get()
    }
}

/// tokio's dump has the tasks that were spawned just before it. A task can be asked only after its
/// first poll, so this waits for those polls, for up to an eighth of a second.
pub(super) fn wait_for_first_polls(sched: &Sched, thread: &Background) {
    for doublings in 0..7 {
        let mut listed = 0;
        if sched.visit_all_gs(|_, _| listed += 1) <= listed {
            return;
        }
        thread.pause(Duration::from_millis(1 << doublings));
    }
}
