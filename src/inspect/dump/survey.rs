//! The work of an awaited dump: it picks tasks, asks them, and looks at the threads that are busy.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::ask::{Asker, Subject};
use super::busy::{self, Busy};
use super::deadlock::{self, Deadlock};
use super::group::{self, Seen, TaskGroup, TaskKind, TaskState, Wait};
use crate::inspect::{Background, Stack};
use crate::observe::waits::{Actor, ON, WaitKind, coarse};
use crate::observe::{Site, Span, Work, names, thread};
use crate::primitive::lock;
use crate::sched::{GRef, Sched};
use crate::sys::stack::{self, Missing};

/// About this many tasks are asked, at the most.
const MOST_TASKS: usize = 32_768;

/// The time after which no more tasks are asked.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The time between two tries of a dump that waits for another to end.
const TURN_PAUSE: Duration = Duration::from_millis(5);

/// What an awaited dump adds to a plain one.
#[derive(Debug, Default)]
pub(in crate::inspect) struct Survey {
    pub(super) groups: Vec<TaskGroup>,
    pub(super) deadlocks: Vec<Deadlock>,
    /// How many tasks were picked, and of how many, if that was not all.
    pub(super) sample: Option<(usize, usize)>,
    /// Tasks that were woken, and not polled in time.
    pub(super) silent: usize,
    pub(super) not_started: usize,
    pub(super) waiting_closures: usize,
    pub(super) missing: Option<Missing>,
}

impl Survey {
    /// It blocks, so it needs a thread that the runtime does not. `None` if that is stopped.
    pub(in crate::inspect) fn take(sched: &Sched, thread: &Background) -> Option<Survey> {
        #[cfg(all(tokio_unstable, feature = "taskdump"))]
        super::taskdump::wait_for_first_polls(sched, thread);
        let _turn = wait_for_turn(thread)?;
        coarse::update();
        let mut survey = Survey {
            waiting_closures: sched.census().waiting_closures,
            missing: stack::missing(),
            ..Survey::default()
        };
        let (subjects, mut seen): (Vec<_>, Vec<_>) = survey.pick(sched).into_iter().unzip();
        let subjects = Vec::from_iter(&subjects);
        let mut asker = Asker::new(thread, if ON { TIME_LIMIT } else { Duration::ZERO });
        let answers = asker.ask(&subjects);
        let busy = busy::find(sched.id.get(), thread);
        let mut is_silent = vec![false; seen.len()];
        for (index, answer) in answers.into_iter().enumerate() {
            let task = &mut seen[index];
            match (subjects[index].state(), answer) {
                (None, _) => task.weight = 0.0,
                (_, Some(waits)) => (task.state, task.waits) = (TaskState::Waiting, waits),
                (Some(TaskState::Running), None) => task.state = TaskState::Running,
                (_, None) => is_silent[index] = ON,
            }
        }
        survey.deadlocks = deadlock::find(&seen, |suspects| {
            asker.follow(&Vec::from_iter(suspects.iter().map(|&it| subjects[it])))
        });

        if thread.is_stopped() {
            return None;
        }
        let first_polls = survey.add_busy(&mut seen, busy);
        survey.not_started = survey.not_started.saturating_sub(first_polls);
        let is_unexplained = |it: &(&Seen, bool)| it.1 && it.0.state != TaskState::Running;
        survey.silent = seen.iter().zip(is_silent).filter(is_unexplained).count();
        seen.retain(|task| task.weight > 0.0);
        survey.groups = group::group(seen);
        Some(survey)
    }

    /// All the tasks of the smaller spawn sites, which come first, and a random part of the others.
    fn pick(&mut self, sched: &Sched) -> Vec<(Subject, Seen)> {
        let address = |site: Site| ptr::from_ref(site).addr();
        let mut sites: HashMap<usize, (usize, usize)> = HashMap::new();
        let alive = sched.visit_all_gs(
            |g| Some(address(g.meta().site)),
            |site, _| sites.entry(site).or_default().0 += 1,
        );
        let sizes = Vec::from_iter(sites.values().map(|it| it.0));
        let (listed, quota) = (sizes.iter().sum::<usize>(), quota(sizes, MOST_TASKS));
        self.not_started = alive.saturating_sub(listed);

        let mut picked: Vec<(GRef, bool)> = Vec::new();
        let mut dice = crate::random::generator();
        let mut is_picked = |g: &GRef| {
            let size = sites.get(&address(g.meta().site));
            size.is_some_and(|&(size, _)| dice.usize(..size) < quota)
        };
        sched.visit_all_gs(
            |g| is_picked(g).then(|| g.clone()),
            |g, is_local| picked.push((g, is_local)),
        );
        for (g, _) in &picked {
            sites.entry(address(g.meta().site)).or_default().1 += 1;
        }
        picked.sort_by_cached_key(|(g, _)| sites[&address(g.meta().site)].0);
        let is_sampled = sites.values().any(|it| it.0 > quota);
        self.sample = is_sampled.then_some((picked.len(), listed));

        let roots = thread::all()
            .into_iter()
            .flat_map(|it| lock(&it.roots).clone());
        let roots = roots
            .filter(|root| root.runtime == sched.id.get())
            .map(|root| {
                let seen = Seen {
                    actor: root.actor,
                    ..Seen::running(TaskKind::Root, root.site)
                };
                (Subject::Root(root), seen)
            });
        let gs = picked.into_iter().map(|(g, is_local)| {
            let (id, site) = (g.meta().id, g.meta().site);
            let (size, picks) = sites[&address(site)];
            let kind = [TaskKind::Task, TaskKind::Local][usize::from(is_local)];
            let seen = Seen {
                id: Some(id),
                actor: Actor::task(id),
                name: names::get(id),
                weight: match size > quota {
                    true => size as f64 / picks as f64,
                    false => 1.0,
                },
                ..Seen::running(kind, site)
            };
            (Subject::G(g), seen)
        });
        let with_state = |(subject, mut seen): (Subject, Seen)| {
            (seen.state, seen.age) = (subject.state()?, subject.parts().0.age());
            Some((subject, seen))
        };
        roots.chain(gs).filter_map(with_state).collect()
    }

    /// Gives each busy thread's stack to its task. A closure or a first poll is in no list yet.
    /// Returns the number of those first polls.
    fn add_busy(&mut self, seen: &mut Vec<Seen>, busy: Vec<Busy>) -> usize {
        let mut first_polls = 0;
        let places: HashMap<_, _> = seen.iter().map(|it| (it.actor, it.id)).zip(0..).collect();
        for thread in busy {
            let Span {
                work,
                task: id,
                site,
            } = thread.span;
            let index = places.get(&(thread.actor, id)).copied().unwrap_or_else(|| {
                first_polls += usize::from(id.is_some() && work != Work::Closure);
                seen.push(Seen {
                    id,
                    name: id.and_then(names::get),
                    ..Seen::running(TaskKind::of(work), site)
                });
                seen.len() - 1
            });
            self.missing = self.missing.or(thread.stack.clone().err().flatten());
            let wait = |stack: Arc<Stack>| Wait {
                reason: match thread.computes {
                    true => WaitKind::Computation,
                    false if stack.std_lock().is_some() => WaitKind::StdLock,
                    false => WaitKind::BlockingCall,
                }
                .into(),
                stack,
            };
            seen[index].state = TaskState::Running;
            seen[index].waits = thread.stack.iter().cloned().map(wait).collect();
        }
        first_polls
    }
}

/// Dumps take turns, since a task takes one question at a time. `None` if the thread is stopped.
fn wait_for_turn(thread: &Background) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let mut pause = Duration::ZERO;
    while thread.pause(pause) {
        match TURN.try_lock() {
            Ok(turn) => return Some(turn),
            Err(TryLockError::Poisoned(turn)) => return Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) => pause = TURN_PAUSE,
        }
    }
    None
}

/// The most tasks that one site may have picked, if all together are to have about `most`.
fn quota(mut sizes: Vec<usize>, mut most: usize) -> usize {
    sizes.sort();
    for (index, &size) in sizes.iter().enumerate() {
        let share = most / (sizes.len() - index);
        if size > share {
            return share.max(1);
        }
        most -= size;
    }
    usize::MAX
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn small_sites_are_whole_and_large_ones_share_the_rest() {
        assert_eq!(quota(vec![60, 2, 38], 100), usize::MAX);
        assert_eq!(quota(vec![1_000_000, 2, 18, 500], 100), 40);
        assert_eq!(quota(vec![5; 1000], 100), 1);
    }
}
