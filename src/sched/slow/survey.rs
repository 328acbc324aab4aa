//! What the OS tells of the threads of detached polls.
//!
//! Each answer takes microseconds, so a survey is made with the queue unlocked, and decisions are
//! made from it afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use super::vitals::Vitals;
use crate::sched::tuning::Nanos;
use crate::sys::Wait;

struct Reading {
    /// `None` if the thread is awake.
    wait: Option<Wait>,
    cpu_time: Nanos,
}

/// A reading for each poll, by its key in the queue.
pub(crate) struct Survey(HashMap<usize, Reading>);

impl Survey {
    pub(crate) fn of(threads: Vec<(usize, Arc<Vitals>)>) -> Survey {
        let read = |thread: &Vitals| Reading {
            wait: thread.probe().and_then(|probe| probe.wait()),
            cpu_time: thread.cpu_time().unwrap_or(0),
        };
        Survey(threads.iter().map(|(key, it)| (*key, read(it))).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn cpu_time(&self, key: usize) -> Option<Nanos> {
        Some(self.0.get(&key)?.cpu_time)
    }

    /// The keys of the polls that sleep.
    pub(super) fn asleep(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|(&key, it)| it.wait.map(|_| key))
    }

    fn waits(&self) -> impl Iterator<Item = Wait> {
        self.0.values().filter_map(|it| it.wait)
    }

    /// Is this poll known to sleep, and for no lock that another waits for?
    pub(super) fn waits_alone(&self, key: usize) -> bool {
        match self.0.get(&key).and_then(|it| it.wait) {
            Some(Wait::Other) => true,
            Some(own @ Wait::Lock(_)) => self.waits().filter(|&wait| wait == own).count() == 1,
            Some(Wait::Unknown) | None => false,
        }
    }

    /// Do half of the sleepers wait for one lock? Also true if the OS does not tell.
    pub(super) fn share_a_lock(&self) -> bool {
        let mut waiters = HashMap::<Option<usize>, usize>::new();
        for wait in self.waits() {
            match wait {
                Wait::Lock(address) => *waiters.entry(Some(address)).or_default() += 1,
                Wait::Unknown => *waiters.entry(None).or_default() += 1,
                Wait::Other => {}
            }
        }
        let sleepers = self.waits().count();
        waiters
            .into_values()
            .any(|count| count > 1 && 2 * count >= sleepers)
    }
}
