//! A report of a task that holds its thread for too long.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Frame, Stack, short_site};
use crate::observe::Span;
use crate::sys::stack::Missing;
use crate::task;

/// What the thread of a [`Stall`] is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StallKind {
    /// It waits in the OS: for a lock, a timer, a disk or a blocking socket.
    Sleeping,
    /// It uses a CPU.
    Computing,
    /// The OS does not tell. Only Linux does.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    First,
    Repeat,
    Ended,
}

/// A poll that has gone on for too long. See [`Builder::on_stall`](crate::runtime::Builder::on_stall).
///
/// It displays as one line. The alternate form, `{:#}`, adds its stack on further lines.
#[derive(Clone, Debug)]
pub struct Stall {
    pub(super) span: Span,
    pub(super) name: Option<Arc<str>>,
    /// The number of its thread, and a moment within the poll.
    pub(super) seen: (u32, Instant),
    pub(super) held_for: Duration,
    pub(super) kind: StallKind,
    pub(super) stage: Stage,
    /// Or else why there is none. No reason is known if the poll was too quick to be caught.
    pub(super) stack: Result<Arc<Stack>, Option<Missing>>,
    /// The long polls that sleep on the same futex as this one, itself included.
    pub(super) waiters: usize,
}

impl Stall {
    /// The task's id. `None` for the future in a current-thread runtime's `block_on`, which holds
    /// up the tasks but is not one.
    pub fn id(&self) -> Option<task::Id> {
        self.span.task.map(task::Id)
    }

    /// The name that [`task::Builder`] gave it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Where the task was spawned, or where `block_on` was called.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.span.site
    }

    /// How long the poll had lasted when it was reported, at the least.
    pub fn held_for(&self) -> Duration {
        self.held_for
    }

    /// Whether its thread sleeps or computes.
    pub fn kind(&self) -> StallKind {
        self.kind
    }

    /// The stack at which it was caught, the innermost function first. Frames of gmp, std and the
    /// C library are left out.
    ///
    /// It is empty without the feature `stacks`, on any system but Linux on x86-64, where `/proc`
    /// refuses, and if the poll ended before it was caught. The first call in a process reads the
    /// binary's debug information, which can take a second, so do not make it in async code.
    pub fn frames(&self) -> &[Frame] {
        self.stack().map_or(&[], |stack| stack.frames())
    }

    /// Whether this poll has been reported before, in the same place. Leave these out when counting stalls.
    pub fn is_repeat(&self) -> bool {
        self.stage != Stage::First
    }

    pub(super) fn stack(&self) -> Option<&Stack> {
        self.stack.as_deref().ok()
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.id(), self.name()) {
            (Some(id), Some(name)) => write!(f, "task {id} {name:?} spawned at ")?,
            (Some(id), None) => write!(f, "task {id} spawned at ")?,
            (None, _) => f.write_str("the future in `block_on` at ")?,
        }
        let verb: &str = match self.stage {
            Stage::Ended => "held",
            Stage::First | Stage::Repeat => "has held",
        };
        let (site, millis) = (short_site(self.span.site), self.held_for().as_millis());
        write!(f, "{site} {verb} its thread for {millis} ms")?;
        f.write_str(match self.kind() {
            StallKind::Sleeping => ", sleeping",
            StallKind::Computing => ", computing",
            StallKind::Unknown => "",
        })?;
        let Some(stack) = self.stack().filter(|_| f.alternate()) else {
            return Ok(());
        };
        if let Some(lock) = stack.std_lock() {
            write!(f, "\n    waits for the std lock at {lock:#x}")?;
            if self.waiters > 1 {
                write!(f, ", as one of {} threads", self.waiters)?;
            }
        }
        (stack.lines().iter()).try_for_each(|line| write!(f, "\n    {line}"))
    }
}
