//! What sysmon remembers of a P. It never times a poll: it sees that a counter has not moved.

use std::time::Duration;

use crate::sched::p::ownership::Epoch;
use crate::sched::p::status::Status;

/// A counter of the holder's, and when sysmon first saw it at that value.
#[derive(Clone, Copy, Default)]
struct Reading {
    value: u64,
    since: u64,
}

impl Reading {
    /// For how long the counter has stood still. `None` if it has moved since the last look.
    fn update(&mut self, value: u64, now: u64, same_epoch: bool) -> Option<Duration> {
        if same_epoch && value == self.value {
            return Some(Duration::from_nanos(now - self.since));
        }
        *self = Reading { value, since: now };
        None
    }
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) epoch: Epoch,
    polls: Reading,
    event_checks: Reading,
    calls: Reading,
    /// The holder's CPU time when its poll was first seen twice.
    pub(crate) cpu_at_start: Option<u64>,
    /// Its CPU time at the last look, and for how long the poll had been seen then.
    pub(crate) last_cpu: Option<(u64, u64)>,
}

/// For how long a P's holder has been in one poll, in one call, and so on. Each is `None` if that
/// has changed since the last look.
pub(crate) struct Standstill {
    pub(crate) poll: Option<Duration>,
    pub(crate) call: Option<Duration>,
    pub(crate) since_event_check: Option<Duration>,
    /// When the poll was first seen.
    pub(crate) began: u64,
    /// [`Status::progress`] at this look.
    pub(crate) progress: u64,
}

impl Seen {
    /// The CPU time that the poll in progress has been seen to use.
    pub(crate) fn cpu_used(&self) -> u64 {
        let span = self.last_cpu.zip(self.cpu_at_start);
        span.map_or(0, |((last, _), start)| last.saturating_sub(start))
    }

    pub(crate) fn update(
        &mut self,
        epoch: Epoch,
        progress: u64,
        status: &Status,
        now: u64,
    ) -> Standstill {
        let same = std::mem::replace(&mut self.epoch, epoch) == epoch;
        Standstill {
            poll: self.polls.update(progress, now, same),
            call: self.calls.update(status.calls.get(), now, same),
            since_event_check: self
                .event_checks
                .update(status.event_checks.get(), now, same),
            began: self.polls.since,
            progress: self.polls.value,
        }
    }
}
