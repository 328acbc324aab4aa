//! An awaited dump as text: what `cargo gmp tasks` prints.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::deadlock::{Deadlock, DeadlockKind};
use super::group::{TaskGroup, TaskKind, TaskState, Wait};
use super::survey::Survey;
use crate::inspect::short_site;
use crate::observe::waits::{Hold, WaitKind};

/// Groups, and tasks of one deadlock, beyond this many are only counted.
const MOST_SHOWN: usize = 200;

impl Display for Survey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let count = |groups: &[TaskGroup]| groups.iter().map(TaskGroup::count).sum::<usize>();
        let all = count(&self.groups) + self.not_started + self.waiting_closures;
        let deadlocks = self.deadlocks.iter().map(Deadlock::count).sum();
        write!(f, "{}", counted(all, "task"))?;
        if deadlocks > 0 {
            write!(f, ", {}", counted(deadlocks, "deadlock"))?;
        }
        (self.deadlocks.iter()).try_for_each(|it| write!(f, "\n\n{it}"))?;
        let (shown, left) = self.groups.split_at(self.groups.len().min(MOST_SHOWN));
        shown.iter().try_for_each(|it| write!(f, "\n\n{it}"))?;
        for (count, noun, rest) in [
            (count(left), "task", "in smaller groups"),
            (self.not_started, "task", "not started"),
            (self.waiting_closures, "blocking call", "not started"),
        ] {
            if count > 0 {
                write!(f, "\n\n{}: {rest}", counted(count, noun))?;
            }
        }
        if let Some((picked, all)) = self.sample {
            write!(
                f,
                "\n\nNote: This is a sample of {picked} of {all} tasks. A count with ~ is an \
                 estimate, and a deadlock among the tasks of such a line may be missed."
            )?;
        }
        if self.silent > 0 {
            let why = "nothing runs their runtime or LocalSet, or its threads are all taken";
            let tasks = counted(self.silent, "task");
            write!(f, "\n\nNote: {tasks} could not be asked: {why}.")?;
        }
        if let Some(why) = self.missing {
            write!(f, "\n\nNote: Stacks are missing, because {why}.")?;
        }
        let waits = self.groups.iter().flat_map(TaskGroup::waits);
        let advice = BTreeSet::from_iter(waits.filter_map(|it| it.stack.advice()));
        (advice.iter()).try_for_each(|it| write!(f, "\n\nNote: {it}."))
    }
}

impl Display for TaskGroup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.members.len() != self.count() {
            f.write_str("~")?;
        }
        write!(f, "{}", counted(self.count(), self.noun()))?;
        if let (1, Some(id)) = (self.count(), self.ids().next()) {
            write!(f, " (id {id})")?;
        }
        self.names().try_for_each(|name| write!(f, " {name:?}"))?;
        let first = self.waits().first().map(Wait::kind);
        f.write_str(match (self.state(), self.kind()) {
            (TaskState::Running, TaskKind::Blocking) => ": running",
            (TaskState::Running, _) => ": in a poll",
            (TaskState::Runnable, _) => ": waiting for a thread",
            (TaskState::Waiting, _) => ": waiting",
        })?;
        f.write_str(&self.time())?;
        match (first, self.state()) {
            (Some(kind), TaskState::Running) => write!(f, ", in {}", words(kind))?,
            (Some(kind), _) => write!(f, " on {}", words(kind))?,
            (None, _) => {}
        }
        self.write_stacks(f)
    }
}

impl TaskGroup {
    fn noun(&self) -> &'static str {
        match self.kind() {
            TaskKind::Task => "task",
            TaskKind::Local => "LocalSet task",
            TaskKind::Root => "root future",
            TaskKind::Blocking => "blocking call",
        }
    }

    /// For a group of one.
    fn title(&self) -> String {
        match (self.ids().next(), self.names().next()) {
            (None, _) => "the root future".to_owned(),
            (Some(id), None) => format!("task {id}"),
            (Some(id), Some(name)) => format!("task {id} {name:?}"),
        }
    }

    /// How long they have waited, to follow a verb.
    fn time(&self) -> String {
        let ends = |it: RangeInclusive<Duration>| [*it.start(), *it.end()].map(rough);
        match self.waited().map(ends) {
            None => String::new(),
            Some([least, most]) if least == most => format!(" for {most}"),
            Some([least, most]) => format!(" for {least} to {most}"),
        }
    }

    fn write_stacks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_own = |wait: &Wait| wait.stack.own_frames().next().is_some();
        for (index, wait) in self.waits().iter().enumerate() {
            if index > 0 {
                write!(f, "\n  and on {}", words(wait.kind()))?;
            }
            if let Some(lock) = wait.stack.std_lock() {
                write!(f, "\n    waits for the std lock at {lock:#x}")?;
            }
            // Beside a wait in the program's own code, one that is all a library's takes one line.
            let lines = match has_own(wait) || !has_own(&self.waits()[0]) {
                true => wait.stack.lines(),
                false => Vec::from_iter(wait.stack.summary()),
            };
            (lines.iter()).try_for_each(|line| write!(f, "\n    {line}"))?;
        }
        let site = short_site(self.members[0].site);
        match self.kind() {
            TaskKind::Root => write!(f, "\n  run by block_on at {site}"),
            _ => write!(f, "\n  spawned at {site}"),
        }
    }
}

impl Display for Deadlock {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tasks = self.tasks();
        f.write_str(["Possible deadlock", "Deadlock"][usize::from(self.is_certain())])?;
        match self.kind() {
            DeadlockKind::Cycle => write!(f, ": a cycle of {}", counted(tasks.len(), "task"))?,
            DeadlockKind::ForgottenFuture => {
                f.write_str(": a lock was granted to a future that its task no longer polls")?;
            }
        }
        if self.count() > 1 {
            write!(f, " (and {} more like it)", self.count() - 1)?;
        }
        for (index, task) in tasks.iter().enumerate().take(MOST_SHOWN) {
            write!(f, "\n  {} has waited{}", task.title(), task.time())?;
            let next = tasks[(index + 1) % tasks.len()].title();
            match (self.holds.get(index), task.waits().first()) {
                (Some(Hold::Joined), _) => write!(f, " on the JoinHandle of {next}")?,
                (Some(Hold::Guard), _) => write!(f, " on a lock that {next} holds")?,
                (Some(Hold::OwnedGuard), _) => {
                    write!(f, " on a lock that {next} holds, or has passed on")?;
                }
                (Some(Hold::Granted), _) => write!(f, " on a lock that is granted to {next}")?,
                (None, Some(wait)) => write!(f, " on {} instead", words(wait.kind()))?,
                (None, None) => {}
            }
            task.write_stacks(f)?;
        }
        for &(index, kind) in self.ways_out.iter().take(MOST_SHOWN) {
            let title = tasks[index].title();
            write!(f, "\n  It may end when {title} hears from {}.", words(kind))?;
        }
        Ok(())
    }
}

fn words(kind: WaitKind) -> &'static str {
    match kind {
        WaitKind::Lock => "a lock",
        WaitKind::Task => "a JoinHandle",
        WaitKind::Channel => "a channel",
        WaitKind::Semaphore => "a semaphore",
        WaitKind::Notification => "a notification",
        WaitKind::Socket => "a socket",
        WaitKind::File => "a file",
        WaitKind::Signal => "a signal",
        WaitKind::Process => "a child process",
        WaitKind::Timer => "a timer",
        WaitKind::Turn => "its next turn",
        WaitKind::Other => "a future that is not gmp's",
        WaitKind::StdLock => "a wait for a std lock",
        WaitKind::BlockingCall => "a call that sleeps",
        WaitKind::Computation => "a computation",
    }
}

fn rough(time: Duration) -> String {
    match time.as_secs() {
        0 => "under 1 s".to_owned(),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
