//! Asks tasks where they wait, a few at a time, and gives up on those that do not answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::group::{TaskState, Wait};
use crate::sched::{GRef, GState};
use crate::sys::stack::Sample;
use crate::trace::Stack;
use crate::trace::threads::Root;
use crate::waits::question::{Askable, PollRecord, Question, RawWait};

/// Tasks that are woken together. The program's own work queues behind no more than these.
const BATCH: usize = 128;

const PAUSE: Duration = Duration::from_micros(500);

/// Pauses after which a batch's stragglers no longer hold up the next batch.
const PAUSES_PER_BATCH: u32 = 20;

/// Pauses without any answer, after which the stragglers are given up.
const MOST_PAUSES: u32 = 2000;

/// Polls of one task that [`Asker::ask_twice`] listens to.
const MOST_POLLS: usize = 64;

pub(super) enum Subject {
    G(GRef),
    Root(Arc<Root>),
}

impl Askable for Subject {
    fn record(&self) -> &PollRecord {
        match self {
            Subject::G(g) => &g.meta().record,
            Subject::Root(root) => &root.record,
        }
    }

    fn wake(&self) {
        match self {
            Subject::G(g) => g.waker().wake_by_ref(),
            Subject::Root(root) => root.waker.wake_by_ref(),
        }
    }
}

impl Subject {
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
    deadline: Instant,
    /// Tasks that wait at one place share a stack, so that it is kept and named once.
    stacks: HashMap<Arc<[usize]>, Arc<Stack>>,
}

impl Asker {
    pub(super) fn new(limit: Duration) -> Asker {
        Asker {
            deadline: Instant::now() + limit,
            stacks: HashMap::new(),
        }
    }

    /// The waits of each subject's next poll, or `None` if that has not come in time.
    pub(super) fn ask(&mut self, subjects: &[&Subject]) -> Vec<Option<Vec<Wait>>> {
        let mut answers = vec![None; subjects.len()];
        let mut unasked = subjects.iter().copied().enumerate();
        let mut open: Vec<(usize, Question<'_, Subject>)> = Vec::new();
        let (mut batch_start, mut since_batch, mut since_answer) = (0, 0, 0);
        while Instant::now() < self.deadline {
            let batch_is_over = since_batch >= PAUSES_PER_BATCH
                || open.last().is_none_or(|&(index, _)| index < batch_start);
            if batch_is_over && unasked.len() > 0 {
                (batch_start, since_batch) = (subjects.len() - unasked.len(), 0);
                let batch = unasked.by_ref().take(BATCH);
                open.extend(batch.map(|(index, subject)| (index, Question::ask(subject, 1))));
                since_answer = 0;
            } else if batch_is_over
                && (since_answer >= MOST_PAUSES
                    || !open.iter().any(|&(index, _)| subjects[index].may_answer()))
            {
                break;
            }
            thread::sleep(PAUSE);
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

    /// The waits of each subject's polls, with none left out, over a stretch of time in which all
    /// are polled and then all are polled again. A subject that fails to do that has none.
    pub(super) fn ask_twice(&mut self, subjects: &[&Subject]) -> Vec<Vec<Vec<Wait>>> {
        let ask = |&subject| Question::ask(subject, MOST_POLLS);
        let questions: Vec<_> = subjects.iter().map(ask).collect();
        let mut wanted = vec![0; subjects.len()];
        for _round in 0..2 {
            for ((subject, question), wanted) in subjects.iter().zip(&questions).zip(&mut wanted) {
                *wanted = (question.answered() + 1).min(MOST_POLLS);
                subject.wake();
            }
            let is_due = |index: usize| {
                questions[index].repeat();
                questions[index].answered() < wanted[index] && subjects[index].state().is_some()
            };
            let pauses = (0..MOST_PAUSES).take_while(|_| (0..subjects.len()).any(is_due));
            pauses.for_each(|_| thread::sleep(PAUSE));
        }
        let answers = |(question, wanted): (Question<'_, Subject>, usize)| {
            let is_whole = question.answered() >= wanted.max(2);
            Vec::from_iter(self.waits(question).into_iter().filter(|_| is_whole))
        };
        questions.into_iter().zip(wanted).map(answers).collect()
    }

    fn waits(&mut self, question: Question<'_, Subject>) -> Vec<Vec<Wait>> {
        let mut wait = |RawWait { addresses, reason }| {
            let stack = self.stacks.entry(addresses).or_insert_with_key(|it| {
                Stack::new(Sample {
                    addresses: it.clone(),
                    futex: None,
                })
            });
            Wait {
                stack: stack.clone(),
                reason,
            }
        };
        let polls = question.into_answers().into_iter();
        (polls.map(|waits| waits.into_iter().map(&mut wait).collect())).collect()
    }
}
