//! How a dump asks a task where it waits: it raises a bit that each poll looks at, and wakes it.
//!
//! A poll that is not asked overwrites the bit without a read-modify-write, so it may wipe out a
//! question that comes at that moment. The dump therefore repeats a question until it is answered.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

pub(crate) use super::stand_in::RawWait;
use super::{ON, coarse, stand_in};
use crate::primitive::lock;

const ASKED: u32 = !coarse::MASK;

/// The open questions, by the address of their record.
static OPEN: Mutex<BTreeMap<usize, Arc<Mutex<Answers>>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Answers {
    /// Polls that are still to get a stand-in.
    wanted: usize,
    /// Polls that have got a stand-in, whether or not they have answered.
    begun: usize,
    given: Vec<Vec<RawWait>>,
}

/// When a task's last poll began, and whether its next one is asked.
#[derive(Debug)]
pub(crate) struct PollRecord([AtomicU32; ON as usize]);

impl PollRecord {
    #[inline]
    pub(crate) const fn new() -> PollRecord {
        PollRecord([const { AtomicU32::new(0) }; ON as usize])
    }

    /// Notes that a poll begins, unless it is asked. Then it has to go through [`Self::answer`].
    #[inline(always)]
    pub(crate) fn begin_poll_unless_asked(&self) -> bool {
        self.0.first().is_none_or(|word| {
            let is_plain = word.load(Relaxed) & ASKED == 0;
            if is_plain {
                word.store(coarse::now(), Relaxed);
            }
            is_plain
        })
    }

    /// Makes a poll that is asked. It keeps the time, or each dump would make every wait look new
    /// to the next. Stacks are cut off at the frame in which `waker` lies.
    #[cold]
    #[inline(never)]
    pub(crate) fn answer<R>(&self, waker: &Waker, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        let Some(answers) = self.begin_answer() else {
            return poll(&mut Context::from_waker(waker));
        };
        let (polled, waits) = stand_in::poll(waker, poll);
        lock(&answers).given.push(waits);
        polled
    }

    /// `None` if no more answers are wanted.
    fn begin_answer(&self) -> Option<Arc<Mutex<Answers>>> {
        let shared = lock(&OPEN).get(&self.address()).cloned()?;
        let mut answers = lock(&shared);
        answers.wanted = answers.wanted.checked_sub(1)?;
        answers.begun += 1;
        if answers.wanted == 0 {
            self.lower();
        }
        drop(answers);
        Some(shared)
    }

    /// How long ago the last poll began, not counting those that dumps have caused.
    pub(crate) fn age(&self) -> Option<Duration> {
        Some(coarse::since(self.0.first()?.load(Relaxed) & coarse::MASK))
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn lower(&self) {
        for word in &self.0 {
            word.fetch_and(!ASKED, Relaxed);
        }
    }
}

/// Asks the next polls of one future. Only one may exist for it at a time.
pub(crate) struct Question<'a> {
    record: &'a PollRecord,
    waker: &'a Waker,
    answers: Arc<Mutex<Answers>>,
}

impl<'a> Question<'a> {
    pub(crate) fn ask((record, waker): (&'a PollRecord, &'a Waker), polls: usize) -> Self {
        let answers = Arc::<Mutex<Answers>>::default();
        lock(&answers).wanted = polls;
        lock(&OPEN).insert(record.address(), answers.clone());
        let question = Question {
            record,
            waker,
            answers,
        };
        question.repeat();
        question
    }

    /// Raises the bit and wakes the future, unless the bit is up or enough polls have seen it.
    pub(crate) fn repeat(&self) {
        let answers = lock(&self.answers);
        // The wake is what shows the bit to the poll that follows.
        let raise = |word: &AtomicU32| word.fetch_or(ASKED, Relaxed) & ASKED == 0;
        let was_down = answers.wanted > 0 && self.record.0.iter().any(raise);
        drop(answers);
        if was_down {
            self.waker.wake_by_ref();
        }
    }

    /// Asks the next `polls` polls, and causes one. Returns how many asked polls began earlier.
    pub(crate) fn renew(&self, polls: usize) -> usize {
        let mut answers = lock(&self.answers);
        answers.wanted = polls;
        let begun = answers.begun;
        drop(answers);
        self.repeat();
        self.waker.wake_by_ref();
        begun
    }

    /// The number of polls that have answered.
    pub(crate) fn answered(&self) -> usize {
        lock(&self.answers).given.len()
    }

    /// The waits of each of those.
    pub(crate) fn into_answers(self) -> Vec<Vec<RawWait>> {
        std::mem::take(&mut lock(&self.answers).given)
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        self.record.lower();
        lock(&OPEN).remove(&self.record.address());
    }
}
