//! A report of a task that holds its thread for too long.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::{Finding, Frame, Stage, StallKind, short_site};
use crate::task;

/// A poll that has gone on for too long. See [`Builder::on_stall`](crate::runtime::Builder::on_stall).
///
/// It displays as one line. The alternate form, `{:#}`, adds its stack on further lines.
#[derive(Clone, Debug)]
pub struct Stall(pub(super) Finding);

impl Stall {
    /// The task's id. `None` for the future in a current-thread runtime's `block_on`, which holds
    /// up the tasks but is not one.
    pub fn id(&self) -> Option<task::Id> {
        self.0.task.map(task::Id)
    }

    /// The name that [`task::Builder`] gave it.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Where the task was spawned, or where `block_on` was called.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// How long the poll had lasted when it was reported, at the least.
    pub fn held_for(&self) -> Duration {
        self.0.held_for
    }

    /// Whether its thread sleeps or computes.
    pub fn kind(&self) -> StallKind {
        self.0.kind
    }

    /// The stack at which it was caught, the innermost function first. Frames of gmp, std and the
    /// C library are left out.
    ///
    /// It is empty without the feature `stacks`, on any system but Linux on x86-64, where `/proc`
    /// refuses, and if the poll ended before it was caught. The first call in a process reads the
    /// binary's debug information, which can take a second, so do not make it in async code.
    pub fn frames(&self) -> &[Frame] {
        self.0.stack().map_or(&[], |stack| stack.frames())
    }

    /// Whether this poll has been reported before, in the same place. Leave these out when counting stalls.
    pub fn is_repeat(&self) -> bool {
        self.0.stage != Stage::First
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.id(), self.name()) {
            (Some(id), Some(name)) => write!(f, "task {id} {name:?} spawned at ")?,
            (Some(id), None) => write!(f, "task {id} spawned at ")?,
            (None, _) => f.write_str("the future in `block_on` at ")?,
        }
        let verb: &str = match self.0.stage {
            Stage::Ended => "held",
            Stage::First | Stage::Repeat => "has held",
        };
        let (site, millis) = (short_site(self.0.site), self.held_for().as_millis());
        write!(f, "{site} {verb} its thread for {millis} ms")?;
        f.write_str(match self.kind() {
            StallKind::Sleeping => ", sleeping",
            StallKind::Computing => ", computing",
            StallKind::Unknown => "",
        })?;
        let Some(stack) = self.0.stack().filter(|_| f.alternate()) else {
            return Ok(());
        };
        match (stack.std_lock(), self.0.waiters) {
            (None, _) => {}
            (Some(lock), 1) => write!(f, "\n    waits for the std lock at {lock:#x}")?,
            (Some(lock), all) => {
                write!(
                    f,
                    "\n    waits for the std lock at {lock:#x}, as one of {all} threads"
                )?;
            }
        }
        (stack.lines().iter()).try_for_each(|line| write!(f, "\n    {line}"))
    }
}
