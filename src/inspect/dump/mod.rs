//! A count of a runtime's tasks by the line that spawned them, and if awaited by where they wait.
//!
//! This module is public with `--cfg tokio_unstable` and the feature `taskdump`, for tokio's view of
//! a dump: a backtrace for each operation of each task.

// | File | Job |
// |---|---|
// | `future`, `survey` | The awaited form, and its steps. |
// | `ask`, `root` | Has tasks and roots polled, to learn their stacks. |
// | `busy` | Takes the stacks of the threads that are stuck. |
// | `group`, `deadlock` | What is made of the answers. |
// | `report` | That as text. |
// | `taskdump` | That in tokio's types. |

mod ask;
mod busy;
mod deadlock;
mod future;
mod group;
mod report;
mod root;
pub(super) mod survey;
#[cfg(all(tokio_unstable, feature = "taskdump"))]
mod taskdump;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};

use self::survey::Survey;
use super::OneLine;
use crate::observe::{Site, names};
use crate::runtime::Handle;
use crate::sched::{GState, Sched};

pub use deadlock::{Deadlock, DeadlockKind};
pub use future::DumpFuture;
pub use group::{TaskGroup, TaskKind, TaskState, Wait};
pub(crate) use root::shown_root;
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub use taskdump::{
    Backtrace, BacktraceFrame, BacktraceSymbol, Root, Task, Tasks, Trace, TraceMeta, trace_with,
};

/// Names that a dump keeps for each site.
const MOST_NAMES: usize = 5;

/// The live tasks of a runtime. See [`Handle::dump`].
///
/// It displays as a table of spawn sites. Awaiting it gives a dump that also has
/// [`groups`](Self::groups) and [`deadlocks`](Self::deadlocks), and displays as those.
#[derive(Clone, Debug)]
pub struct Dump {
    sites: Vec<SpawnSite>,
    not_started: usize,
    sched: Origin,
    survey: Option<Arc<Survey>>,
    #[cfg(all(tokio_unstable, feature = "taskdump"))]
    taskdump: taskdump::State,
}

#[derive(Clone, Debug)]
struct Origin(Weak<Sched>);

// As for `Handle`: a panic leaves the runtime usable.
impl UnwindSafe for Origin {}
impl RefUnwindSafe for Origin {}

/// The live tasks that one line of the program has spawned.
#[derive(Clone, Debug)]
pub struct SpawnSite {
    site: Site,
    waiting: usize,
    runnable: usize,
    running: usize,
    names: Vec<Arc<str>>,
}

impl Handle {
    /// Counts the live tasks by the line that spawned them. A leak is at the top.
    ///
    /// The runtime goes on meanwhile, so a task that starts or ends during the call may be counted
    /// or not. Blocking closures and the tasks of a `LocalSet` are left out.
    ///
    /// ```
    /// let runtime = gmp::runtime::Builder::new_current_thread().build()?;
    /// for _ in 0..3 {
    ///     runtime.spawn(std::future::pending::<()>());
    /// }
    /// runtime.block_on(gmp::task::yield_now());
    /// let dump = runtime.handle().dump();
    /// println!("{dump}");
    /// assert_eq!(dump.sites()[0].waiting(), 3);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Awaiting it
    /// `handle.dump().await` also learns where each task waits, and finds deadlocks. For that it
    /// wakes each task once, so the runtime has to be running. It covers the futures of `block_on`,
    /// `LocalSet`s, blocking closures and stuck polls too. Of more than 32,768 tasks it asks a
    /// sample, and it stops asking after 10 seconds. Stacks need the feature `stacks`, and Linux on
    /// x86-64. If the OS refuses it a thread, the result is the plain dump. Dropping the future stops it.
    ///
    /// ```
    /// # gmp::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let (_sender, receiver) = futures::channel::oneshot::channel::<()>();
    /// let task = gmp::spawn(receiver);
    /// gmp::task::yield_now().await;
    /// let dump = gmp::runtime::Handle::current().dump().await;
    /// println!("{dump}");
    /// assert!(dump.groups().iter().any(|group| group.ids().eq([task.id()])));
    /// # });
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn dump(&self) -> Dump {
        let (alive, mut by_line) = (self.sched.alive(), BTreeMap::new());
        self.sched.visit_gs(|site, id, state| {
            // The line comes first, since it is far quicker to compare than a file's name.
            let known = by_line.entry((site.line(), site.column(), site.file()));
            let group = known.or_insert_with(|| SpawnSite::new(site));
            *match state {
                GState::Waiting => &mut group.waiting,
                GState::Runnable => &mut group.runnable,
                GState::Running => &mut group.running,
            } += 1;
            if group.names.len() < MOST_NAMES {
                let new = names::get(id).filter(|it| !group.names.contains(it));
                group.names.extend(new);
            }
        });
        let mut sites = Vec::from_iter(by_line.into_values());
        sites.sort_by_key(|it| (Reverse(it.tasks()), it.site));
        let started: usize = sites.iter().map(SpawnSite::tasks).sum();
        Dump {
            sites,
            not_started: alive.min(self.sched.alive()).saturating_sub(started),
            sched: Origin(Arc::downgrade(&self.sched)),
            survey: None,
            #[cfg(all(tokio_unstable, feature = "taskdump"))]
            taskdump: Default::default(),
        }
    }
}

impl Dump {
    /// The sites that have live tasks, the one with the most first.
    pub fn sites(&self) -> &[SpawnSite] {
        &self.sites
    }

    /// The tasks that wait for their first poll. They are in no site's counts: to list a task
    /// before then would slow every spawn.
    pub fn not_started(&self) -> usize {
        self.not_started
    }

    /// The tasks by where they wait. Those that hold a thread come first, and then the largest
    /// groups. There are none unless the dump was awaited.
    pub fn groups(&self) -> &[TaskGroup] {
        self.survey.as_ref().map_or(&[], |it| &it.groups)
    }

    /// The deadlocks, the certain ones first. There are none unless the dump was awaited.
    pub fn deadlocks(&self) -> &[Deadlock] {
        self.survey.as_ref().map_or(&[], |it| &it.deadlocks)
    }

    /// Whether the groups come from a sample. Only the spawn sites with the most tasks are sampled.
    pub fn is_sampled(&self) -> bool {
        self.survey.as_ref().is_some_and(|it| it.sample.is_some())
    }
}

impl SpawnSite {
    fn new(site: Site) -> SpawnSite {
        SpawnSite {
            site,
            waiting: 0,
            runnable: 0,
            running: 0,
            names: Vec::new(),
        }
    }

    /// The file, line and column of the spawn.
    pub fn spawned_at(&self) -> &'static Location<'static> {
        self.site
    }

    /// Its tasks in all three states.
    pub fn tasks(&self) -> usize {
        self.waiting + self.runnable + self.running
    }

    /// Those that wait to be woken.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Those that have been woken, and wait in a queue.
    pub fn runnable(&self) -> usize {
        self.runnable
    }

    /// Those that are inside a poll.
    pub fn running(&self) -> usize {
        self.running
    }

    /// A few different names of its tasks, if they have any.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(survey) = &self.survey {
            return fmt::Display::fmt(survey, f);
        }
        f.write_str("    tasks   waiting  runnable   running  spawned at")?;
        for site in &self.sites {
            f.write_str("\n")?;
            for count in [site.tasks(), site.waiting, site.runnable, site.running] {
                write!(f, "{count:>9} ")?;
            }
            write!(f, " {}", OneLine(site.site))?;
            site.names().try_for_each(|name| write!(f, " {name:?}"))?;
        }
        match self.not_started {
            0 => Ok(()),
            count => write!(f, "\n{count:>9} {0:>9} {count:>9} {0:>9}  (not started)", 0),
        }
    }
}
