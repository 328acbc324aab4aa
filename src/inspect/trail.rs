//! Follows the thread of one long poll from look to look, and keeps its latest stacks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::stack::Stack;
use crate::sys::ThreadProbe;
use crate::sys::stack::{Alarm, Missing, Sampler, ThreadRef};

/// An alarm rings at the kernel's next tick, which is at most 10 ms of CPU time away. One that has
/// not rung after this long never will.
const ALARM_PATIENCE: Duration = Duration::from_millis(50);

/// Looks after which a report stops waiting for a thread that never sleeps long enough to be read.
const MOST_TRIES: u32 = 8;

/// A moment, by the wall clock and by the thread's CPU clock.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) at: Instant,
    pub(crate) cpu: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Trail {
    /// The thread's CPU time at the last look, if it was asleep then.
    asleep_with: Option<Duration>,
    /// When it was first seen where it is: asleep at that stack, or awake.
    arrived: Option<Moment>,
    sleeping: Option<Arc<Stack>>,
    computing: Option<Arc<Stack>>,
    /// With the thread's CPU time when it was set.
    alarm: Option<(Alarm, Duration)>,
    tries: u32,
    missing: Option<Missing>,
}

impl Trail {
    /// What it learns is of the poll only if the thread is still in that afterwards.
    pub(crate) fn follow(&mut self, thread: ThreadRef, probe: &ThreadProbe, sampler: &mut Sampler) {
        self.tries = self.tries.saturating_add(1);
        if let Err(why) = self.try_follow(thread, probe, sampler) {
            self.missing = Some(why);
        }
    }

    fn try_follow(
        &mut self,
        thread: ThreadRef,
        probe: &ThreadProbe,
        sampler: &mut Sampler,
    ) -> Result<(), Missing> {
        let (at, cpu) = (Instant::now(), probe.cpu_time());
        if let Some((alarm, set_at)) = &self.alarm {
            let sample = sampler.collect(alarm);
            if sample.is_some() || cpu.is_none_or(|cpu| cpu > *set_at + ALARM_PATIENCE) {
                (self.computing, self.alarm) = (sample.map(Stack::new), None);
            }
        }
        // A thread that has not run has not moved.
        if cpu.is_some() && cpu == self.asleep_with {
            return Ok(());
        }
        match sampler.sleeping(thread)? {
            Some(_) if probe.cpu_time() != cpu => {}
            Some(sample) => {
                if self.place().is_none_or(|before| before.sample != sample) {
                    self.arrived = Some(Moment { at, cpu });
                    self.sleeping = Some(Stack::new(sample));
                }
                self.asleep_with = cpu;
            }
            None if self.asleep_with.is_some() || self.arrived.is_none() => {
                (self.asleep_with, self.arrived) = (None, Some(Moment { at, cpu }));
                if let (None, Some(cpu)) = (&self.alarm, cpu) {
                    self.alarm = Some((sampler.set_alarm(thread)?, cpu));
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

    pub(crate) fn is_asleep(&self) -> bool {
        self.asleep_with.is_some()
    }

    /// When the thread came to where it is, if that is not `place`. `None` stands for awake.
    pub(crate) fn left(&self, place: Option<&Arc<Stack>>) -> Option<Moment> {
        let stays = self.place().map(|it| &it.sample) == place.map(|it| &it.sample);
        self.arrived.filter(|_| !stays)
    }

    /// The latest stack of that kind, or else why there is none, if that is known.
    pub(crate) fn stack(&self, computing: bool) -> Result<Arc<Stack>, Option<Missing>> {
        let latest = if computing {
            &self.computing
        } else {
            &self.sleeping
        };
        latest.clone().ok_or(self.missing)
    }

    /// Is it worth waiting for a stack of that kind?
    pub(crate) fn expects(&self, computing: bool) -> bool {
        match computing {
            true => self.alarm.is_some() && self.asleep_with.is_none(),
            false => self.sleeping.is_none() && self.missing.is_none() && self.tries < MOST_TRIES,
        }
    }

    /// The futex that the thread sleeps on.
    pub(crate) fn futex(&self) -> Option<usize> {
        self.place()?.sample.futex
    }
}
