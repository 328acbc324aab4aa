//! The work of an awaited dump: it picks tasks, asks them, and looks at the threads that are busy.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::ask::{Asker, Subject};
use super::busy;
use super::deadlock::{self, Deadlock};
use super::group::{self, Seen, TaskGroup, TaskKind, TaskState, Wait};
use crate::inspect::suspect::Suspect;
use crate::inspect::{Background, StallKind};
use crate::observe::waits::{Actor, ON, Reason, WaitKind, coarse};
use crate::observe::{Span, Work, thread};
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
            missing: stack::MISSING,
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
        survey.add_busy(&mut seen, busy);
        let is_unexplained = |it: &(&Seen, bool)| it.1 && it.0.state != TaskState::Running;
        survey.silent = seen.iter().zip(is_silent).filter(is_unexplained).count();
        seen.retain(|task| task.weight > 0.0);
        survey.groups = group::group(seen);
        Some(survey)
    }

    /// The roots, all the tasks of the smaller spawn sites, and then a random part of the others.
    fn pick(&mut self, sched: &Sched) -> Vec<(Subject, Seen)> {
        let mut sites: HashMap<usize, Vec<(GRef, TaskKind)>> = HashMap::new();
        let alive = sched.visit_all_gs(|g, work| {
            let site = sites.entry(ptr::from_ref(g.meta().site).addr());
            site.or_default().push((g, TaskKind::of(work)));
        });
        let mut sites = Vec::from_iter(sites.into_values());
        sites.sort_by_key(Vec::len);
        let sizes = Vec::from_iter(sites.iter().map(Vec::len));
        let (listed, quota) = (sizes.iter().sum::<usize>(), quota(&sizes, MOST_TASKS));
        let asked = sizes.iter().map(|&size| size.min(quota)).sum();
        self.not_started = alive.saturating_sub(listed);
        self.sample = (asked < listed).then_some((asked, listed));

        let mut picked = Vec::new();
        for thread in thread::all() {
            let roots = lock(&thread.roots).clone();
            for root in roots.into_iter().filter(|it| it.runtime == sched.id.get()) {
                let seen = Seen::running(TaskKind::Root, root.site, None, root.actor);
                picked.push((Subject::Root(root), seen));
            }
        }
        for mut gs in sites {
            let weight = (gs.len() as f64 / quota as f64).max(1.0);
            crate::random::generator().shuffle(&mut gs);
            for (g, kind) in gs.into_iter().take(quota) {
                let (id, site) = (g.meta().id, g.meta().site);
                let seen = Seen::running(kind, site, Some(id), Actor::task(id));
                picked.push((Subject::G(g), Seen { weight, ..seen }));
            }
        }
        let with_state = |(subject, mut seen): (Subject, Seen)| {
            (seen.state, seen.age) = (subject.state()?, subject.parts().0.age());
            Some((subject, seen))
        };
        picked.into_iter().filter_map(with_state).collect()
    }

    /// Gives each busy thread's stack to its task. A closure or a first poll is in no list yet.
    fn add_busy(&mut self, seen: &mut Vec<Seen>, busy: Vec<Suspect>) {
        let places: HashMap<_, _> = seen.iter().map(|it| (it.actor, it.id)).zip(0..).collect();
        for thread in busy {
            let Span { work, task, site } = thread.reading.span;
            let actor = busy::actor(&thread);
            let index = places.get(&(actor, task)).copied().unwrap_or_else(|| {
                let is_first_poll = task.is_some() && work != Work::Closure;
                self.not_started = self.not_started.saturating_sub(is_first_poll.into());
                seen.push(Seen::running(TaskKind::of(work), site, task, actor));
                seen.len() - 1
            });
            (seen[index].state, seen[index].waits) = (TaskState::Running, Vec::new());
            match thread.reported.map(|it| (it.kind, it.stack)) {
                Some((kind, Ok(stack))) => {
                    let reason = Reason::from(match kind {
                        StallKind::Computing => WaitKind::Computation,
                        _ if stack.std_lock().is_some() => WaitKind::StdLock,
                        _ => WaitKind::BlockingCall,
                    });
                    seen[index].waits.push(Wait { stack, reason });
                }
                Some((_, Err(why))) => self.missing = self.missing.or(why),
                None => {}
            }
        }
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

/// The most tasks that one site may have picked, if all together are to have about `most`. The
/// sizes are in rising order.
fn quota(sizes: &[usize], mut most: usize) -> usize {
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
        assert_eq!(quota(&[2, 38, 60], 100), usize::MAX);
        assert_eq!(quota(&[2, 18, 500, 1_000_000], 100), 40);
        assert_eq!(quota(&[5; 1000], 100), 1);
    }
}
