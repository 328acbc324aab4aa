//! Lets `cargo gmp` ask a running process for its tasks, its stalls, a profile or a timeline.
//!
//! The process has one pipe, the *bell*, which lies in the netpoller of each runtime that has one.
//! So until a client rings it costs no thread and no wake-up. A ring is a key of eight bytes, for
//! which the process starts a thread. [`sys::attach`](crate::sys::attach) says who can ring.
//!
//! A ring may be lost, at a limit or for want of a thread. A client repeats it until it is answered.
//! No client can hold up a task or a shutdown. But one client can crowd out others, and so can a
//! forked child that makes no `exec`, since it keeps the pipes.
//!
//! | File | Job |
//! |---|---|
//! | [`client`] | Opens the pipes for one request and its answer. |
//! | [`session`] | Answers it. |
//! | [`profile`] | Takes a CPU profile for it. |

mod client;
mod profile;
mod session;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Poll, Wake, Waker};

use super::environment::warn_once;
use crate::netpoll::{Interest, Kind, Source};
use crate::primitive::lock;
use crate::sched::Sched;
use crate::sys::{PerProcess, attach, variable};

/// What a pipe holds by default. No more is read for one event, so that none can keep a worker.
const MOST_BYTES: u64 = 1 << 16;

struct Bell {
    _label: OwnedFd,
    /// Without a writer, the pipe would be ready for ever.
    _write_end: File,
    read_end: Arc<File>,
}

impl Bell {
    fn open() -> io::Result<Arc<Bell>> {
        let [read_end, write_end] = attach::pipe()?;
        Ok(Arc::new(Bell {
            _label: attach::label("bell", &[&write_end])?,
            _write_end: write_end,
            read_end: Arc::new(read_end),
        }))
    }

    /// The latest rings come first, since those that have waited may be of clients that have gone.
    fn answer(&self) {
        let mut rings = Vec::new();
        let _emptied = (&*self.read_end).take(MOST_BYTES).read_to_end(&mut rings);
        let keys = rings.rchunks(8).filter_map(|it| it.try_into().ok());
        let mut keys = Vec::from_iter(keys.map(u64::from_le_bytes));
        keys.dedup();
        keys.into_iter().for_each(session::start);
    }
}

/// A forked child has its own, since it has none of the threads that would give its parent's permits back.
#[derive(Default)]
struct Process {
    /// It closes with the last runtime that listens to it.
    bell: Weak<Bell>,
    runtimes: Vec<Weak<Sched>>,
    /// The pools of permits, for rings that wait for their request and for requests being answered.
    waiting: Arc<()>,
    sessions: Arc<()>,
}

fn this_process() -> MutexGuard<'static, Process> {
    static PROCESS: PerProcess<Mutex<Process>> = PerProcess::new();
    lock(PROCESS.get())
}

/// Those that have not shut down, the oldest first.
fn runtimes() -> Vec<Arc<Sched>> {
    let all = this_process().runtimes.clone();
    let alive = all.iter().filter_map(Weak::upgrade);
    alive.filter(|sched| !sched.is_closed()).collect()
}

/// A value that is not understood refuses, since whoever set it most likely meant to.
fn allows_attaching() -> bool {
    let value = variable("GMP_ATTACH").unwrap_or_default();
    let allows = value.is_empty() || value == "1";
    if !allows && value != "0" {
        warn_once!(
            "taking GMP_ATTACH={value:?} for 0, which refuses all attaching. \
                 The valid values are 0 and 1."
        );
    }
    allows
}

/// Makes a new runtime one that can be asked. If the OS refuses, the program runs without that.
pub(super) fn offer(sched: &Arc<Sched>) {
    if !allows_attaching() {
        return;
    }
    let mut process = this_process();
    process.runtimes.retain(|it| it.strong_count() > 0);
    process.runtimes.push(Arc::downgrade(sched));
    if !sched.config.io_enabled {
        return;
    }
    let Some(bell) = process.bell.upgrade().or_else(|| Bell::open().ok()) else {
        return;
    };
    process.bell = Arc::downgrade(&bell);
    drop(process);
    let (netpoller, pipe) = (sched.netpoller(), bell.read_end.clone());
    if let Ok(source) = Source::new(netpoller.clone(), pipe, Interest::READABLE, Kind::Own) {
        netpoller.discount_one_source();
        Arc::new(OnRing { source, bell }).wake();
    }
}

/// It is its own source's waker, and so lives until the netpoller shuts down.
struct OnRing {
    source: Source<Arc<File>>,
    bell: Arc<Bell>,
}

impl Wake for OnRing {
    fn wake(self: Arc<Self>) {
        let (waker, mut has_rung) = (Waker::from(self.clone()), false);
        while let Poll::Ready(Ok(event)) = self.source.poll_ready_with(&waker, Interest::READABLE) {
            self.source.clear(event);
            has_rung = true;
        }
        if has_rung {
            self.bell.answer();
        }
    }
}
