//! Stops giving threads to slow polls before the process runs out of threads, memory or
//! descriptors, and prints a warning the first time that each limit is met.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::observe::print_line;
use crate::sched::m::Recruit;
use crate::sched::shared::Sched;
use crate::sched::slow::queue::Refusal;
use crate::sched::slow::record::Kind;
use crate::sched::slow::tuning::{ALLOWANCE_PER_P, GROWTH_DIVISOR, STUCK};
use crate::sched::tuning::Nanos;
use crate::sys::room::{self, Resource, Shortage};
use crate::sys::thread::spawn_quiet;

/// A limit that has kept a slow poll from getting a thread.
pub(crate) enum Limit {
    MaxThreads,
    Computing,
    Refused(std::io::Error),
    Short(Shortage),
}

/// The last check of the process's room. It holds for a while, and for a few more polls or threads.
struct Check {
    until: Nanos,
    most_detached: usize,
    most_threads: usize,
    shortage: Option<Shortage>,
}

#[derive(Default)]
pub(crate) struct Limits {
    check: Option<Check>,
    /// A poll that sleeps has kept its P for [`STUCK`]. `SlowWatch::steer` reads and clears this.
    pub(crate) sleeper_was_stuck: bool,
}

impl Limits {
    fn shortage(&mut self, sched: &Sched, detached: usize) -> Option<Shortage> {
        let (now, threads) = (sched.clock.nanos(), sched.thread_count());
        let holds = |check: &Check| {
            now < check.until && detached < check.most_detached && threads < check.most_threads
        };
        let step = (detached / GROWTH_DIVISOR).max(sched.procs());
        let check = self.check.take().filter(holds).unwrap_or_else(|| Check {
            until: now + STUCK,
            most_detached: detached + step,
            most_threads: threads + step,
            shortage: room::shortage(step, sched.config.stack_size),
        });
        self.check.insert(check).shortage
    }

    /// Can the process afford one more poll beside the `detached` ones?
    pub(crate) fn has_room(&mut self, sched: &Sched, detached: usize) -> bool {
        // Up to one poll for each P would be under way on tokio too, so only a shortage that
        // forbids a new thread holds those back. Any shortage holds back the rest.
        let is_extra = detached >= sched.procs();
        let shortage = (is_extra || !sched.idle.has_spare_m())
            .then(|| self.shortage(sched, detached))
            .flatten()
            .filter(|shortage| is_extra || shortage.forbids_threads());
        shortage
            .inspect(|&it| warn(sched, Limit::Short(it)))
            .is_none()
    }

    /// May a poll that has kept its P for `held_for` go on without it?
    pub(crate) fn allow_retake(&mut self, sched: &Sched, kind: Kind, held_for: Nanos) -> bool {
        let slow = sched.slow();
        let (verdict, load) = (slow.may_retake(kind, held_for), slow.load());
        drop(slow);
        match verdict {
            Ok(()) => self.sleeper_was_stuck |= kind == Kind::Sleeping && held_for >= STUCK,
            Err(Refusal::Most) => warn(sched, Limit::MaxThreads),
            Err(Refusal::NoGain) if load.all_computing >= ALLOWANCE_PER_P * sched.procs() => {
                warn(sched, Limit::Computing);
            }
            Err(Refusal::NoGain) => {}
        }
        verdict.is_ok() && self.has_room(sched, load.all)
    }
}

pub(crate) fn recruit(sched: &Arc<Sched>) -> Option<Recruit<'_>> {
    (sched
        .recruit()
        .map_err(|error| warn(sched, Limit::Refused(error))))
    .ok()
}

/// Prints a line, the first time in this process that each limit is met.
pub(crate) fn warn(sched: &Sched, limit: Limit) {
    static WARNED: AtomicU8 = AtomicU8::new(0);
    let bit = 1
        << match &limit {
            Limit::MaxThreads => 0,
            Limit::Computing => 1,
            Limit::Refused(_) => 2,
            Limit::Short(shortage) => 3 + shortage.resource as u8,
        };
    if WARNED.fetch_or(bit, Relaxed) & bit == 0 {
        let line = format!(
            "gmp: warning: slow tasks get no more threads, so others may wait: {}",
            explain(sched, limit)
        );
        // A write to stderr can block, and sysmon must not. It writes itself only if the OS
        // refuses a thread for that.
        let for_thread = line.clone();
        if spawn_quiet("gmp-warning", move || print_line(&for_thread)).is_err() {
            print_line(&line);
        }
    }
}

fn explain(sched: &Sched, limit: Limit) -> String {
    match limit {
        Limit::MaxThreads => format!(
            "they have the {} that are allowed. Raise GMP_MAX_RETAKEN_THREADS or \
             `Builder::max_retaken_threads`.",
            sched.config.max_retaken_threads
        ),
        Limit::Computing => format!(
            "{ALLOWANCE_PER_P} for each worker are computing already. If there are cores to spare, \
             raise GMP_MAXPROCS or `Builder::worker_threads`."
        ),
        Limit::Refused(error) => format!(
            "a thread could not be started ({error}). Raise the process's limit on threads or memory."
        ),
        Limit::Short(Shortage { resource, limit }) => {
            let (unit, setting) = match resource {
                Resource::Threads => ("threads", "`ulimit -u`, or the container's pids limit"),
                Resource::AddressSpace => ("bytes of address space", "`ulimit -v`"),
                Resource::Memory => ("bytes of memory", "the container's or the machine's memory"),
                Resource::Descriptors => ("descriptors", "`ulimit -n`"),
            };
            format!("the process is near its limit of {limit} {unit}. Raise {setting}.")
        }
    }
}
