//! Asks tasks where they wait, a few at a time, and gives up on those that do not answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::group::{TaskState, Wait};
use crate::inspect::{Background, Stack};
use crate::observe::thread::Root;
use crate::observe::waits::question::{PollRecord, Question, RawWait};
use crate::sched::{GRef, GState};

/// Tasks that are woken together. The program's own work queues behind no more than these.
const BATCH: usize = 128;

const PAUSE: Duration = Duration::from_micros(500);

/// Pauses after which a batch's stragglers no longer hold up the next batch.
const PAUSES_PER_BATCH: u32 = 20;

/// Pauses without any answer, after which the stragglers are given up.
const MOST_PAUSES: u32 = 2000;

/// A granted lock is forgotten only if its task is polled between two polls of a waiter that both
/// see the grant. Within a round tasks are polled in any order, so that takes three rounds.
const ROUNDS: usize = 3;

/// Polls of one task that [`Asker::follow`] listens to in one round.
const MOST_POLLS: usize = 32;

pub(super) enum Subject {
    G(GRef),
    Root(Arc<Root>),
}

impl Subject {
    pub(super) fn parts(&self) -> (&PollRecord, &Waker) {
        match self {
            Subject::G(g) => (&g.meta().record, g.waker()),
            Subject::Root(root) => (&root.record, &root.waker),
        }
    }

    /// `None` if it has ended. Only its thread can tell that a root is being polled.
    pub(super) fn state(&self) -> Option<TaskState> {
        match self {
            Subject::Root(root) => (Arc::strong_count(root) > 1).then_some(TaskState::Waiting),
            Subject::G(g) if g.is_finished() => None,
            Subject::G(g) => Some(match g.meta().state() {
                GState::Waiting => TaskState::Waiting,
                GState::Runnable => TaskState::Runnable,
                GState::Running => TaskState::Running,
            }),
        }
    }

    fn may_answer(&self) -> bool {
        self.state().is_some_and(|it| it != TaskState::Running)
    }
}

pub(super) struct Asker {
    /// The caller's. Once it is stopped, no more answers are waited for.
    thread: Background,
    deadline: Instant,
    /// Tasks that wait at one place share a stack, so that it is kept and named once.
    stacks: HashMap<Arc<[usize]>, Arc<Stack>>,
}

impl Asker {
    pub(super) fn new(thread: &Background, limit: Duration) -> Asker {
        Asker {
            thread: thread.clone(),
            deadline: Instant::now() + limit,
            stacks: HashMap::new(),
        }
    }

    /// The waits of each subject's next poll, or `None` if that has not come in time.
    pub(super) fn ask(&mut self, subjects: &[&Subject]) -> Vec<Option<Vec<Wait>>> {
        let mut answers = vec![None; subjects.len()];
        let mut unasked = subjects.iter().copied().enumerate();
        let mut open: Vec<(usize, Question<'_>)> = Vec::new();
        let (mut batch_start, mut since_batch, mut since_answer) = (0, 0, 0);
        while Instant::now() < self.deadline && !self.thread.is_stopped() {
            let batch_is_over = since_batch >= PAUSES_PER_BATCH
                || open.last().is_none_or(|&(index, _)| index < batch_start);
            if batch_is_over && unasked.len() > 0 {
                (batch_start, since_batch) = (subjects.len() - unasked.len(), 0);
                let batch = unasked.by_ref().take(BATCH);
                open.extend(batch.map(|(index, it)| (index, Question::ask(it.parts(), 1))));
                since_answer = 0;
            } else if batch_is_over
                && (since_answer >= MOST_PAUSES
                    || !open.iter().any(|&(index, _)| subjects[index].may_answer()))
            {
                break;
            }
            self.thread.pause(PAUSE);
            (since_batch, since_answer) = (since_batch + 1, since_answer + 1);
            for (index, question) in std::mem::take(&mut open) {
                if question.answered() > 0 {
                    answers[index] = self.waits(question).pop();
                    since_answer = 0;
                } else if subjects[index].state().is_some() {
                    question.repeat();
                    open.push((index, question));
                }
            }
        }
        answers
    }

    /// The waits of each subject's polls during [`ROUNDS`] rounds. In each round every subject
    /// makes a whole poll, and one that fails to has no waits.
    pub(super) fn follow(&mut self, subjects: &[&Subject]) -> Vec<Vec<Vec<Wait>>> {
        let questions = Vec::from_iter(subjects.iter().map(|it| Question::ask(it.parts(), 0)));
        let mut followed = Vec::from_iter(0..subjects.len());
        let mut begun = vec![0; subjects.len()];
        for _ in 0..ROUNDS {
            for &index in &followed {
                begun[index] = questions[index].renew(MOST_POLLS);
            }
            // A poll that began before the round does not count: what it saw of a lock may be older.
            let has_answered = |&index: &usize| questions[index].answered() > begun[index];
            let is_due = |&index: &usize| {
                questions[index].repeat();
                !has_answered(&index) && subjects[index].state().is_some()
            };
            for _ in 0..MOST_PAUSES {
                if !followed.iter().any(is_due) || !self.thread.pause(PAUSE) {
                    break;
                }
            }
            followed.retain(has_answered);
        }
        let answers = |(index, question)| match followed.binary_search(&index) {
            Ok(_) => self.waits(question),
            Err(_) => Vec::new(),
        };
        questions.into_iter().enumerate().map(answers).collect()
    }

    fn waits(&mut self, question: Question<'_>) -> Vec<Vec<Wait>> {
        let mut wait = |RawWait { addresses, reason }| {
            let known = self.stacks.entry(addresses);
            let stack = known
                .or_insert_with_key(|it| Stack::new(it.clone(), None))
                .clone();
            Wait { stack, reason }
        };
        let polls = question.into_answers().into_iter();
        (polls.map(|waits| waits.into_iter().map(&mut wait).collect())).collect()
    }
}

#[cfg(all(test, not(loom), feature = "stacks", not(gmp_no_stacks)))]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::panic::Location;
    use std::sync::mpsc;
    use std::task::Wake;
    use std::thread;

    use super::*;
    use crate::observe::waits::Actor;

    /// Tells the polling thread which root to poll, or with `None` to end.
    struct Wakes(usize, mpsc::Sender<Option<usize>>);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.1.send(Some(self.0)).unwrap();
        }
    }

    /// The order in which two roots answer, if the one that was polled last always goes first.
    /// `None` if the machine was too busy for them to answer in time.
    fn order_of_answers() -> Option<Vec<usize>> {
        let (wake, woken) = mpsc::channel();
        let roots = [0, 1].map(|index| {
            Arc::new(Root {
                runtime: 0,
                site: Location::caller(),
                actor: Actor(0),
                waker: Waker::from(Arc::new(Wakes(index, wake.clone()))),
                record: PollRecord::new(),
            })
        });
        let subjects = roots.clone().map(Subject::Root);
        thread::scope(|scope| {
            let asker = scope.spawn(|| {
                let answers =
                    Asker::new(&Background::default(), Duration::ZERO).follow(&subjects.each_ref());
                wake.send(None).unwrap();
                answers.iter().all(|polls| !polls.is_empty())
            });
            let mut order: Vec<usize> = Vec::new();
            loop {
                let due = Vec::from_iter(woken.recv().into_iter().chain(woken.try_iter()));
                if due.contains(&None) {
                    return asker.join().unwrap().then_some(order);
                }
                let last = order.last().copied().unwrap_or(0);
                for index in [last, 1 - last] {
                    let Root { record, waker, .. } = &*roots[index];
                    if due.contains(&Some(index)) && !record.begin_poll_unless_asked() {
                        record.answer(waker, |_| order.push(index));
                    }
                }
            }
        })
    }

    #[test]
    fn each_subject_is_polled_between_two_answers_of_every_other() {
        let orders = Vec::from_iter((0..100).filter_map(|_| order_of_answers()));
        assert!(!orders.is_empty());
        for mut order in orders {
            order.dedup();
            assert!(order.len() >= 4, "{order:?}");
        }
    }
}
