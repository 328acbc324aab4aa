//! Lets `cargo gmp` ask a running process for its tasks, its stalls or a timeline.
//!
//! The process has one listening socket, which lies in the netpoller of each runtime that has one.
//! So until somebody connects it costs no thread and no wake-up. A runtime's thread that finds a
//! connection only starts the one thread that accepts, so no client can keep a worker.
//!
//! | File | Job |
//! |---|---|
//! | [`accept`] | Lets in the clients that may attach. |
//! | [`session`] | Answers one of them. |

mod accept;
mod session;

use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Poll, Wake, Waker};

use self::accept::Acceptor;
use super::environment;
use crate::netpoll::{Interest, Kind, Source};
use crate::primitive::lock;
use crate::sched::Sched;
use crate::sys::PerProcess;

#[derive(Default)]
struct Process {
    /// Its socket closes with the last runtime that listens to it.
    acceptor: Weak<Acceptor>,
    runtimes: Vec<Weak<Sched>>,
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
    let Some(acceptor) = process.acceptor.upgrade().or_else(|| Acceptor::open().ok()) else {
        return;
    };
    process.acceptor = Arc::downgrade(&acceptor);
    drop(process);
    let (netpoller, listener) = (sched.netpoller(), acceptor.socket.listener.clone());
    if let Ok(source) = Source::new(netpoller.clone(), listener, Interest::READABLE, Kind::Own) {
        netpoller.discount_one_source();
        Arc::new(OnConnection { source, acceptor }).wake();
    }
}

/// It is its own source's waker, and so lives until the netpoller shuts down.
struct OnConnection {
    source: Source<Arc<UnixListener>>,
    acceptor: Arc<Acceptor>,
}

impl Wake for OnConnection {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        while let Poll::Ready(Ok(event)) = self.source.poll_ready_with(&waker, Interest::READABLE) {
            self.source.clear(event);
            self.acceptor.start();
        }
    }
}
