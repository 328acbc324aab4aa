//! An alarm on any system. To set it wakes the sleeper, who goes back to sleep for the delay.

use std::time::{Duration, Instant};

use super::Alarm;
use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sys;

#[derive(Default)]
pub(super) struct ParkerAlarm {
    rings_at: Mutex<Option<Instant>>,
    parker: Parker,
}

impl Alarm for ParkerAlarm {
    fn set(&self, delay: Option<Duration>) {
        let new = delay.map(|delay| sys::now() + delay);
        let old = std::mem::replace(&mut *self.rings_at.lock(), new);
        // A sleeper that wakes at the old time finds the new one then.
        if new.is_some_and(|new| old.is_none_or(|old| new < old)) {
            self.parker.unpark();
        }
    }

    fn wait(&self, limit: Option<Duration>) {
        let ends_at = limit.map(|limit| Instant::now() + limit);
        loop {
            let now = Instant::now();
            let mut rings_at = self.rings_at.lock();
            let rang = rings_at.take_if(|at| *at <= now).is_some();
            let until = rings_at.iter().copied().chain(ends_at).min();
            drop(rings_at);
            match until {
                _ if rang || ends_at.is_some_and(|at| at <= now) => return,
                Some(until) => self.parker.park_timeout(until - now),
                None => self.parker.park(),
            }
        }
    }
}
