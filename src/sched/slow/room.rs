//! Stops giving threads to slow polls before the process runs out of threads, memory or
//! descriptors, and prints a warning the first time that each limit is met.

use std::io;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::observe::print_line;
use crate::sched::config::Config;
use crate::sys::room::{self, Resource, Shortage};
use crate::sys::thread::spawn_quiet;

/// The polls without a P grow by an eighth, or by one for each P, between two checks of the room.
pub(crate) fn step(polls: usize, procs: usize) -> usize {
    (polls / 8).max(procs)
}

/// What the process can afford.
#[derive(Clone, Copy, Default)]
pub(crate) struct Room {
    /// The most polls that may go on without a P.
    pub(crate) ceiling: usize,
    shortage: Option<Shortage>,
}

impl Room {
    /// Asks the OS, while so many `polls` go on without a P.
    pub(crate) fn check(config: &Config, polls: usize, procs: usize) -> Room {
        let step = step(polls, procs);
        let shortage = room::shortage(step, config.stack_size);
        // One poll for each P would be under way on tokio too.
        let ceiling = match shortage {
            Some(_) => polls.saturating_sub(step).max(procs),
            None => polls.max(procs) + step,
        };
        Room {
            ceiling: ceiling.min(config.max_retaken_threads),
            shortage,
        }
    }

    pub(crate) fn allows_new_threads(self) -> bool {
        !self.shortage.is_some_and(Shortage::forbids_threads)
    }

    /// Quick tasks that run free can fill the memory with work for slow ones.
    pub(crate) fn is_short_of_memory(self) -> bool {
        self.shortage
            .is_some_and(|it| it.resource == Resource::Memory)
    }

    /// The limit that keeps one more poll from going on beside so many `polls`, if one does.
    pub(crate) fn refusal(self, config: &Config, polls: usize) -> Option<Refusal> {
        let most = config.max_retaken_threads;
        (polls >= most)
            .then_some(Refusal::MaxThreads(most))
            .or(self.shortage.map(Refusal::Short))
    }
}

/// A limit that has kept a slow poll from getting a thread.
pub(crate) enum Refusal {
    MaxThreads(usize),
    Os(io::Error),
    Short(Shortage),
}

impl Refusal {
    /// Prints a line, the first time in this process that each limit is met.
    pub(crate) fn warn(self) {
        static WARNED: AtomicU8 = AtomicU8::new(0);
        let number = match &self {
            Refusal::MaxThreads(_) => 0,
            Refusal::Os(_) => 1,
            Refusal::Short(shortage) => 2 + shortage.resource as u8,
        };
        if WARNED.fetch_or(1 << number, Relaxed) >> number & 1 == 0 {
            let line = format!(
                "gmp: warning: slow tasks get no more threads, so others may wait: {}",
                self.explain()
            );
            // A write to stderr can block, and sysmon must not. It writes itself only if the OS
            // refuses a thread for that.
            let for_thread = line.clone();
            if spawn_quiet("gmp-warning", move || print_line(&for_thread)).is_err() {
                print_line(&line);
            }
        }
    }

    fn explain(self) -> String {
        match self {
            Refusal::MaxThreads(most) => format!(
                "they have the {most} that are allowed. Raise GMP_MAX_RETAKEN_THREADS or \
                 `Builder::max_retaken_threads`."
            ),
            Refusal::Os(error) => format!(
                "a thread could not be started ({error}). Raise the process's limit on threads or memory."
            ),
            Refusal::Short(Shortage { resource, limit }) => {
                let (unit, setting) = match resource {
                    Resource::Threads => ("threads", "`ulimit -u`, or the container's pids limit"),
                    Resource::AddressSpace => ("bytes of address space", "`ulimit -v`"),
                    Resource::Memory => {
                        ("bytes of memory", "the container's or the machine's memory")
                    }
                    Resource::Descriptors => ("descriptors", "`ulimit -n`"),
                };
                format!("the process is near its limit of {limit} {unit}. Raise {setting}.")
            }
        }
    }
}
