//! How long sysmon pauses between its looks, and when it sleeps until it is needed.

use std::time::Duration;

use crate::sched::tuning::{
    SYSMON_PAUSE_LIGHT, SYSMON_PAUSE_MAX, SYSMON_PAUSE_MIN, SYSMON_QUIET_LOOKS,
};

/// What a look has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    /// Nothing has run since the last look.
    Quiet,
    /// Something has, but every P is idle again.
    Light,
    Busy,
    Acted,
}

/// How soon sysmon looks again.
pub(crate) struct Rhythm {
    pause: Duration,
    quiet_looks: u32,
}

impl Rhythm {
    pub(crate) fn new() -> Self {
        Self {
            pause: SYSMON_PAUSE_MAX,
            quiet_looks: 0,
        }
    }

    /// `None` if it is to sleep until it is needed.
    pub(crate) fn pause_after(&mut self, outcome: Outcome) -> Option<Duration> {
        self.pause = match outcome {
            Outcome::Acted => SYSMON_PAUSE_MIN,
            // The poll in progress may have begun a long pause ago.
            Outcome::Busy if self.pause > SYSMON_PAUSE_MAX => SYSMON_PAUSE_MAX / 4,
            Outcome::Busy => (2 * self.pause).min(SYSMON_PAUSE_MAX),
            Outcome::Quiet | Outcome::Light => (2 * self.pause).min(SYSMON_PAUSE_LIGHT),
        };
        let quiet_looks = match outcome {
            Outcome::Quiet => self.quiet_looks + 1,
            Outcome::Light | Outcome::Busy | Outcome::Acted => 0,
        };
        self.quiet_looks = quiet_looks % SYSMON_QUIET_LOOKS;
        (quiet_looks < SYSMON_QUIET_LOOKS).then_some(self.pause)
    }
}
