//! The settings for retakes that a builder was not given.

use std::io;

use crate::sched::Retake;
use crate::sys;

/// As many as `max_blocking_threads` allows by default.
pub(super) const DEFAULT_MAX_THREADS: usize = 512;

pub(super) fn from_environment() -> io::Result<Option<Retake>> {
    let parse = |text: &str| match text {
        "never" => Some(Retake::Never),
        "blocked" => Some(Retake::Blocked),
        "all" => Some(Retake::All),
        _ => None,
    };
    read("GMP_RETAKE", "never, blocked or all", parse)
}

pub(super) fn max_threads_from_environment() -> io::Result<usize> {
    let set = read("GMP_MAX_RETAKEN_THREADS", "a whole number", |text| {
        text.parse().ok()
    })?;
    Ok(set.unwrap_or(DEFAULT_MAX_THREADS))
}

/// `None` if the variable is not set, or is empty.
fn read<T>(name: &str, valid: &str, parse: impl Fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    let Some(value) = sys::variable(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let parsed = parse(value.to_string_lossy().trim()).map(Some);
    parsed.ok_or_else(|| {
        let message = format!("{name} must be {valid}, but it is {value:?}");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
