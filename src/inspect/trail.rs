//! Follows the thread of one long span from look to look, and keeps its latest stacks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::stack::Stack;
use crate::observe::{Reading, ThreadRecord};
use crate::sys::stack::{Missing, Sampler, StackSignal};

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

pub(super) struct Trail {
    pub(super) thread: Arc<ThreadRecord>,
    pub(super) reading: Reading,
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
    pub(super) fn new(thread: Arc<ThreadRecord>, reading: Reading) -> Trail {
        Trail {
            thread,
            reading,
            asleep_with: None,
            arrived: None,
            sleeping: None,
            computing: None,
            signal: None,
            tries: 0,
            missing: None,
        }
    }

    /// Is the thread still in the span?
    pub(super) fn goes_on(&self) -> bool {
        self.thread.slot.read() == Some(self.reading)
    }

    pub(super) fn follow(&mut self, sampler: &mut Sampler) {
        self.tries = self.tries.saturating_add(1);
        self.collect(sampler);
        if let Err(why) = self.try_follow(sampler) {
            self.missing = Some(why);
        }
    }

    /// Takes the stack that the signal has yielded. It is of this span, even if that has ended since.
    pub(super) fn collect(&mut self, sampler: &mut Sampler) {
        let Some((signal, deadline)) = &self.signal else {
            return;
        };
        let is_overdue = self.thread.probe.cpu_time() >= *deadline;
        if let Some(((), sample)) = sampler.collect(signal).pop() {
            (self.computing, self.signal) = (Some(Stack::new(sample)), None);
        } else if is_overdue {
            self.signal = None;
        }
    }

    fn try_follow(&mut self, sampler: &mut Sampler) -> Result<(), Missing> {
        let (now, probe) = (Moment::now(&self.thread), &self.thread.probe);
        // A thread that has not run has not moved.
        if now.cpu.is_some() && now.cpu == self.asleep_with {
            return Ok(());
        }
        match sampler.sleeping(probe)? {
            Some(_) if probe.cpu_time() != now.cpu || !self.goes_on() => {}
            Some(sample) => {
                if self.place().is_none_or(|before| before.sample != sample) {
                    self.arrived = Some(now);
                    self.sleeping = Some(Stack::new(sample));
                }
                self.asleep_with = now.cpu;
            }
            None if self.asleep_with.is_some() || self.arrived.is_none() => {
                (self.asleep_with, self.arrived) = (None, Some(now));
                if self.signal.is_none() {
                    let (thread, reading) = (self.thread.clone(), Some(self.reading));
                    let goes_on = move || (thread.slot.read() == reading).then_some(());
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

    pub(super) fn is_asleep(&self) -> bool {
        self.asleep_with.is_some()
    }

    /// When the thread came to where it is, if that is not `place`. `None` stands for awake.
    pub(super) fn left(&self, place: Option<&Arc<Stack>>) -> Option<Moment> {
        let stays = self.place().map(|it| &it.sample) == place.map(|it| &it.sample);
        self.arrived.filter(|_| !stays)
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
        self.place()?.sample.futex
    }
}
