//! How many Ps a runtime gets.

use std::ffi::OsString;
use std::{env, io};

use crate::sched::MAX_PROCS;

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

/// The count for a builder that was given none, if a variable sets one.
pub(super) fn from_environment() -> io::Result<Option<usize>> {
    let set: Option<(&str, OsString)> = ["GMP_MAXPROCS", "TOKIO_WORKER_THREADS"]
        .into_iter()
        .find_map(|name| Some((name, env::var_os(name)?)));
    let Some((name, value)) = set else {
        return Ok(None);
    };
    let procs: Option<usize> = value.to_str().and_then(|text| text.trim().parse().ok());
    procs
        .and_then(|procs| check(name, procs).ok())
        .map(Some)
        .ok_or_else(|| invalid(name, &value))
}
