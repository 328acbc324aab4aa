//! How many Ps a runtime gets.

use std::ffi::OsString;
use std::io;

use crate::sched::MAX_PROCS;
use crate::sys;

/// Refuses a count that no runtime can have, in the name of the `setting` that it came from.
pub(super) fn check(setting: &str, procs: usize) -> io::Result<usize> {
    if (1..=MAX_PROCS).contains(&procs) {
        Ok(procs)
    } else {
        Err(invalid(setting, &procs))
    }
}

fn invalid(setting: &str, value: &dyn std::fmt::Debug) -> io::Error {
    let message: String =
        format!("{setting} must be a whole number from 1 to {MAX_PROCS}, but it is {value:?}");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

const GMP_MAXPROCS: &str = "GMP_MAXPROCS";

/// A count that somebody has set.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub(super) procs: usize,
    setting: &'static str,
}

impl Asked {
    /// On tokio one worker never overlaps two polls, and programs rely on that. `GMP_MAXPROCS`
    /// only bounds the cores, as Go's variable does.
    pub(super) fn means_one_poll_at_a_time(self) -> bool {
        self.procs == 1 && self.setting != GMP_MAXPROCS
    }
}

/// The builder's count, or else the environment's.
pub(super) fn asked_for(by_builder: Option<usize>) -> io::Result<Option<Asked>> {
    if let Some(procs) = by_builder {
        let setting = "worker_threads";
        return check(setting, procs).map(|procs| Some(Asked { procs, setting }));
    }
    let set: Option<(&str, OsString)> = [GMP_MAXPROCS, "TOKIO_WORKER_THREADS"]
        .into_iter()
        .find_map(|name| Some((name, sys::variable(name)?)));
    let Some((setting, value)) = set else {
        return Ok(None);
    };
    let procs: Option<usize> = value.to_str().and_then(|text| text.trim().parse().ok());
    procs
        .and_then(|procs| check(setting, procs).ok())
        .map(|procs| Some(Asked { procs, setting }))
        .ok_or_else(|| invalid(setting, &value))
}
