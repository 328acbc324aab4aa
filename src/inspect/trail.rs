//! Follows the thread of one long span from look to look, and keeps its latest stacks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::stack::Stack;
use crate::observe::{Reading, ThreadRecord};
use crate::sys::stack::{self, Missing, StackSignal};

/// A signal comes only at a tick of the kernel's that finds the thread running. Among many runnable
/// threads, one can miss the ticks for long. A signal that has not come after this much CPU time
/// never will.
const SIGNAL_PATIENCE: Duration = Duration::from_millis(500);

/// The signal repeats, since its handler gives up if it finds a lock taken.
const SIGNAL_PERIOD: Duration = Duration::from_millis(1);

/// Looks after which a report stops waiting for a thread that never sleeps long enough to be read.
const MOST_TRIES: u32 = 8;

/// A moment, by the wall clock and by the thread's CPU clock.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) at: Instant,
    pub(super) cpu: Option<Duration>,
}

impl Moment {
    pub(super) fn now(thread: &ThreadRecord) -> Moment {
        let (at, cpu) = (Instant::now(), thread.probe.cpu_time());
        Moment { at, cpu }
    }
}

#[derive(Default)]
pub(super) struct Trail {
    /// The thread's CPU time at the last look, if it was asleep then.
    asleep_with: Option<Duration>,
    /// When it was first seen where it is: asleep at that stack, or awake.
    arrived: Option<Moment>,
    sleeping: Option<Arc<Stack>>,
    computing: Option<Arc<Stack>>,
    /// With the thread's CPU time at which it is given up.
    signal: Option<(StackSignal<()>, Option<Duration>)>,
    tries: u32,
    missing: Option<Missing>,
}

impl Trail {
    /// `reading` is the span, and like `thread` is the same in each call.
    pub(super) fn follow(&mut self, thread: &Arc<ThreadRecord>, reading: Reading) {
        self.tries = self.tries.saturating_add(1);
        self.collect(thread);
        if let Err(why) = self.try_follow(thread, Some(reading)) {
            self.missing = Some(why);
        }
    }

    /// Takes the stack that the signal has yielded. It is of this span, even if that has ended since.
    pub(super) fn collect(&mut self, thread: &ThreadRecord) {
        let Some((signal, deadline)) = &self.signal else {
            return;
        };
        let is_overdue = thread.probe.cpu_time() >= *deadline;
        if let Some(((), sample)) = signal.take().pop() {
            (self.computing, self.signal) = (Some(Stack::new(sample, None)), None);
        } else if is_overdue {
            self.signal = None;
        }
    }

    fn try_follow(
        &mut self,
        thread: &Arc<ThreadRecord>,
        span: Option<Reading>,
    ) -> Result<(), Missing> {
        let (now, probe) = (Moment::now(thread), &thread.probe);
        // A thread that has not run has not moved.
        if now.cpu.is_some() && now.cpu == self.asleep_with {
            return Ok(());
        }
        match stack::sleeping(probe)? {
            Some(_) if probe.cpu_time() != now.cpu || thread.slot.read() != span => {}
            Some((sample, futex)) => {
                let stack = Stack::new(sample, futex);
                if self.place() != Some(&stack) {
                    self.arrived = Some(now);
                    self.sleeping = Some(stack);
                }
                self.asleep_with = now.cpu;
            }
            None if self.asleep_with.is_some() || self.arrived.is_none() => {
                (self.asleep_with, self.arrived) = (None, Some(now));
                if self.signal.is_none() {
                    let thread = thread.clone();
                    let goes_on = move || (thread.slot.read() == span).then_some(());
                    // SAFETY: the closure only loads atomics.
                    let signal = unsafe { StackSignal::start(probe, SIGNAL_PERIOD, 1, goes_on) }?;
                    self.signal = Some((signal, probe.cpu_time().map(|it| it + SIGNAL_PATIENCE)));
                }
            }
            None => {}
        }
        Ok(())
    }

    /// The stack at which the thread sleeps, or `None` if it is awake.
    fn place(&self) -> Option<&Arc<Stack>> {
        self.asleep_with.and(self.sleeping.as_ref())
    }

    /// When the thread came to where it is, if that is not `place`. `None` stands for awake.
    pub(super) fn left(&self, place: Option<&Arc<Stack>>) -> Option<Moment> {
        self.arrived.filter(|_| self.place() != place)
    }

    /// The latest stack of that kind, or else why there is none, if that is known.
    pub(super) fn stack(&self, computing: bool) -> Result<Arc<Stack>, Option<Missing>> {
        let latest = if computing {
            &self.computing
        } else {
            &self.sleeping
        };
        latest.clone().ok_or(self.missing)
    }

    /// Is it worth waiting for a stack of that kind?
    pub(super) fn expects(&self, computing: bool) -> bool {
        match computing {
            true => self.signal.is_some() && self.asleep_with.is_none(),
            false => self.sleeping.is_none() && self.missing.is_none() && self.tries < MOST_TRIES,
        }
    }

    /// The futex that the thread sleeps on.
    pub(super) fn futex(&self) -> Option<usize> {
        self.place()?.futex
    }
}
