//! How long sysmon pauses between its looks.

use std::time::Duration;

use crate::sched::tuning::{SYSMON_PAUSE_MAX, SYSMON_PAUSE_MIN, TURN};

/// What a look has found, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    /// Every P is idle or makes quick polls, so the Ms will keep the alarm from ringing.
    Quiet,
    Busy,
    Acted,
}

pub(crate) struct Rhythm {
    /// `None` after a sleep.
    pause: Option<Duration>,
}

impl Rhythm {
    pub(crate) fn new() -> Self {
        Self { pause: None }
    }

    /// `None` if sysmon is to sleep until its alarm rings.
    pub(crate) fn pause_after(&mut self, outcome: Outcome) -> Option<Duration> {
        self.pause = match (outcome, self.pause) {
            (Outcome::Quiet, _) => None,
            (Outcome::Acted, _) => Some(SYSMON_PAUSE_MIN),
            // The alarm has rung, so the poll in progress may be as old as the alarm already.
            (Outcome::Busy, None) => Some(Duration::from_nanos(TURN)),
            (Outcome::Busy, Some(last)) => Some((2 * last).min(SYSMON_PAUSE_MAX)),
        };
        self.pause
    }
}
