//! Tasks that wait at the same place, as an awaited dump gives them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::MOST_NAMES;
use crate::inspect::{Frame, Stack};
use crate::observe::waits::{Actor, Reason, WaitKind};
use crate::observe::{Site, TaskId, Work, names};
use crate::task;

/// Who runs the members of a [`TaskGroup`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskKind {
    /// A task of the runtime.
    Task,
    /// A task of a `LocalSet` that was last polled inside the runtime.
    Local,
    /// The future of a `block_on`, such as `main`.
    Root,
    /// A closure of `spawn_blocking`, or `block_in_place` in a task's first poll.
    Blocking,
}

impl TaskKind {
    pub(super) fn of(work: Work) -> TaskKind {
        match work {
            Work::Poll => TaskKind::Task,
            Work::LocalPoll => TaskKind::Local,
            Work::RootPoll | Work::BlockOn => TaskKind::Root,
            Work::Closure | Work::BlockInPlace => TaskKind::Blocking,
        }
    }
}

/// What the members of a [`TaskGroup`] are doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// They hold a thread, in a poll or a blocking call.
    Running,
    /// They have been woken, and the runtime has not got to them during the dump.
    Runnable,
    /// They wait to be woken.
    Waiting,
}

/// One thing that a task waits on, with the stack at which it does.
#[derive(Clone, Debug)]
pub struct Wait {
    pub(super) stack: Arc<Stack>,
    pub(super) reason: Reason,
}

impl Wait {
    /// What it waits on.
    pub fn kind(&self) -> WaitKind {
        self.reason.kind
    }

    /// The stack, the innermost function first. Frames of gmp, std and the C library are left out.
    pub fn frames(&self) -> &[Frame] {
        self.stack.frames()
    }

    /// Equal for the waits that a reader would not tell apart.
    pub(super) fn key(&self) -> (WaitKind, String) {
        let computes = self.kind() == WaitKind::Computation;
        (self.kind(), self.stack.key(computes))
    }
}

/// One task, root or closure.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    pub(super) kind: TaskKind,
    pub(super) state: TaskState,
    pub(super) id: Option<TaskId>,
    pub(super) actor: Actor,
    pub(super) site: Site,
    pub(super) name: Option<Arc<str>>,
    pub(super) age: Option<Duration>,
    pub(super) waits: Vec<Wait>,
    /// The tasks that it stands for: more than one in a sample, and none if it has ended.
    pub(super) weight: f64,
}

impl Seen {
    pub(super) fn running(kind: TaskKind, site: Site, id: Option<TaskId>, actor: Actor) -> Seen {
        Seen {
            kind,
            state: TaskState::Running,
            id,
            actor,
            site,
            name: id.and_then(names::get),
            age: None,
            waits: Vec::new(),
            weight: 1.0,
        }
    }
}

/// Tasks that one line has spawned, and that wait at the same stacks on the same kinds of thing.
///
/// It displays as a heading and those stacks.
#[derive(Clone, Debug)]
pub struct TaskGroup {
    /// There is at least one. The one that has waited longest is first.
    pub(super) members: Vec<Seen>,
    waits: Vec<Wait>,
}

impl TaskGroup {
    /// How many tasks it has. In a [sample](super::Dump::is_sampled) this may be an estimate.
    pub fn count(&self) -> usize {
        let weights = self.members.iter().map(|it| it.weight);
        weights.sum::<f64>().round() as usize
    }

    /// Who runs them.
    pub fn kind(&self) -> TaskKind {
        self.members[0].kind
    }

    /// What they are doing.
    pub fn state(&self) -> TaskState {
        self.members[0].state
    }

    /// The line of the spawn or the `block_on`. It is always known.
    pub fn spawned_at(&self) -> Option<&'static Location<'static>> {
        Some(self.members[0].site)
    }

    /// The ids of the tasks that were looked at, the longest wait first. A root has none.
    pub fn ids(&self) -> impl Iterator<Item = task::Id> {
        self.members.iter().filter_map(|it| it.id.map(task::Id))
    }

    /// A few different names of its tasks, if they have any.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let mut given = Vec::new();
        let all = self.members.iter().filter_map(|it| it.name.as_deref());
        let is_new = move |name: &_| !given.contains(name) && (given.push(*name), true).1;
        all.filter(is_new).take(MOST_NAMES)
    }

    /// The shortest and the longest time since a member's last poll began, to an eighth of a
    /// second. `None` for a closure, during a first poll, and in a build that takes no stacks.
    pub fn waited(&self) -> Option<RangeInclusive<Duration>> {
        let ages = || self.members.iter().filter_map(|it| it.age);
        Some(ages().min()?..=ages().max()?)
    }

    /// What they wait on: several things in a `select!` or a `join!`. There are none for a future
    /// that keeps no waker, such as `std::future::pending`, nor if stacks could not be had.
    pub fn waits(&self) -> &[Wait] {
        &self.waits
    }
}

/// Those that hold a thread come first, and then the largest.
pub(super) fn group(seen: Vec<Seen>) -> Vec<TaskGroup> {
    // A key is a long text, so it is made once for each stack and then known by a number.
    let (mut by_stack, mut by_key) = (HashMap::new(), HashMap::new());
    let mut number = |wait: &Wait| {
        let known = by_stack.entry((Arc::as_ptr(&wait.stack), wait.kind()));
        *known.or_insert_with(|| {
            let next = by_key.len();
            *by_key.entry(wait.key()).or_insert(next)
        })
    };
    let mut groups = BTreeMap::new();
    for task in seen {
        let mut distinct = Vec::from_iter(task.waits.iter().map(|it| (number(it), it)));
        distinct.sort_by_key(|it| it.0);
        distinct.dedup_by_key(|it| it.0);
        let numbers = Vec::from_iter(distinct.iter().map(|it| it.0));
        let group =
            (groups.entry((task.state, task.kind, task.site, numbers))).or_insert_with(|| {
                let mut waits = Vec::from_iter(distinct.iter().map(|it| it.1.clone()));
                waits.sort_by_key(|it| (Reverse(it.stack.own_frames().count()), it.kind()));
                let members = Vec::new();
                TaskGroup { members, waits }
            });
        group.members.push(task);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    for group in &mut groups {
        group.members.sort_by_key(|it| (Reverse(it.age), it.id));
    }
    groups.sort_by_cached_key(|it| (it.state() != TaskState::Running, Reverse(it.count())));
    groups
}
