//! Lets `cargo gmp` ask a running process for its tasks, its stalls or a timeline.
//!
//! The process has one listening socket, which lies in the netpoller of each runtime that has one.
//! So until somebody connects it costs no thread and no wake-up. Whichever thread finds the
//! connection only checks its user, and starts a thread for the rest.

mod session;

use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Wake, Waker};

use super::environment;
use crate::netpoll::{Interest, Kind, Source};
use crate::sched::Sched;
use crate::sys::{PerProcess, door};

/// Connections that are taken for one event, so that a flood of them cannot keep a worker.
const MOST_AT_ONCE: usize = 64;

#[derive(Default)]
struct Process {
    /// It closes with the last runtime that listens to it.
    listener: Weak<UnixListener>,
    runtimes: Vec<Weak<Sched>>,
}

fn this_process() -> MutexGuard<'static, Process> {
    static PROCESS: PerProcess<Mutex<Process>> = PerProcess::new();
    PROCESS.get().lock().unwrap_or_else(PoisonError::into_inner)
}

/// Those that have not shut down, the oldest first.
fn runtimes() -> Vec<Arc<Sched>> {
    let all = this_process().runtimes.clone();
    let alive = all.iter().filter_map(Weak::upgrade);
    alive.filter(|sched| !sched.is_closed()).collect()
}

/// Makes a new runtime one that can be asked. If the OS refuses, the program runs without that.
pub(super) fn offer(sched: &Arc<Sched>) {
    if !environment::allows_attaching() {
        return;
    }
    let mut process = this_process();
    process.runtimes.retain(|it| it.strong_count() > 0);
    process.runtimes.push(Arc::downgrade(sched));
    if !sched.config.io_enabled {
        return;
    }
    let Some(listener) = (process.listener.upgrade()).or_else(|| door::open().ok().map(Arc::new))
    else {
        return;
    };
    process.listener = Arc::downgrade(&listener);
    drop(process);
    let netpoller = sched.netpoller();
    if let Ok(source) = Source::new(netpoller.clone(), listener, Interest::READABLE, Kind::Own) {
        netpoller.discount_one_source();
        Arc::new(Door(source)).wake();
    }
}

/// It is its own source's waker, and so lives until the netpoller shuts down.
struct Door(Source<Arc<UnixListener>>);

impl Wake for Door {
    fn wake(self: Arc<Self>) {
        let (waker, mut room) = (Waker::from(self.clone()), MOST_AT_ONCE);
        while let Poll::Ready(Ok(event)) = self.0.poll_ready_with(&waker, Interest::READABLE) {
            let waiting = self.0.get_ref().incoming().map_while(Result::ok);
            room -= waiting.take(room).map(session::start).count();
            self.0.clear(event);
        }
    }
}
