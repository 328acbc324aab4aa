//! Runs a program on both sides. Each run has a process of its own, so a hang or a crash is one
//! more line of its log.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::{env, fs, io, panic};

use crate::log::{self, Log, PROCESS};
use crate::program::Program;
use crate::{on_gmp, on_tokio};

/// A difference counts only if gmp differs from tokio in so many more runs of tokio, which also
/// agree with each other. gmp gets no second try.
const CONFIRMATIONS: usize = 4;

const ENDED_WELL: &str = "ended";

pub enum Verdict {
    Same,
    /// tokio has no one answer, for this reason.
    Unsteady(String),
    Differs(String),
}

/// Runs a program with a folder for its files, and the file to log to.
type Side = fn(&'static Program, &Path, fs::File);

/// With a number of `schedules`, gmp runs under each of its explorer's seeds up to that.
pub fn sides(program: &Program, schedules: Option<u64>, hang_seconds: u32) -> Verdict {
    let run = |side: Side, schedule| {
        run(side, program, schedule, hang_seconds).expect("cannot run a program")
    };
    let tokio = run(on_tokio::run, None);
    if tokio.lane(PROCESS) != [ENDED_WELL] {
        return Verdict::Unsteady(format!("tokio has {}", tokio.lane(PROCESS).concat()));
    }
    let first_difference = (1..=schedules.unwrap_or(1)).find_map(|schedule| {
        let schedule = schedules.and(Some(schedule));
        let gmp = run(on_gmp::run, schedule);
        let under = schedule.map_or_else(String::new, |it| format!("Under schedule {it}:\n"));
        Some((under + &tokio.difference(&gmp)?, gmp))
    });
    let Some((difference, gmp)) = first_difference else {
        return Verdict::Same;
    };
    for _ in 0..CONFIRMATIONS {
        let again = run(on_tokio::run, None);
        if again.difference(&gmp).is_none() || tokio.difference(&again).is_some() {
            return Verdict::Unsteady("tokio differs from itself".into());
        }
    }
    Verdict::Differs(difference)
}

fn run(side: Side, program: &Program, schedule: Option<u64>, hang_seconds: u32) -> io::Result<Log> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("log");
    let file = fs::File::options().append(true).create(true).open(&path)?;
    let status = in_child(hang_seconds, || {
        // Programs panic on purpose, and log it.
        panic::set_hook(Box::new(|_| {}));
        if let Some(seed) = schedule {
            // SAFETY: the child has one thread.
            unsafe {
                env::set_var("GMP_EXPLORE", format!("seed={seed}"));
                env::set_var("GMP_EXPLORE_DIR", folder.path());
            }
        }
        side(Box::leak(Box::new(program.clone())), folder.path(), file);
    })?;
    if schedule.is_some() && !folder.path().join("record").exists() {
        return Err(io::Error::other("gmp is built without `explore`"));
    }
    let end = match status.signal() {
        Some(libc::SIGALRM) => "hung".into(),
        _ if status.success() => ENDED_WELL.into(),
        _ => format!("crashed with {status}"),
    };
    let text = fs::read_to_string(path)? + &log::line(PROCESS, &end);
    Ok(Log::parse(&text))
}

/// Runs `work` in a copy of this process, which `SIGALRM` ends after `seconds`.
fn in_child(seconds: u32, work: impl FnOnce()) -> io::Result<ExitStatus> {
    // SAFETY: this process has one thread, so the child finds no lock held.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: the call touches no memory.
        unsafe { libc::alarm(seconds) };
        let panicked = panic::catch_unwind(panic::AssertUnwindSafe(work)).is_err();
        // SAFETY: the same. It skips the destructors of what the parent owns.
        unsafe { libc::_exit(panicked.into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    if child < 0 || unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(ExitStatus::from_raw(status))
}
