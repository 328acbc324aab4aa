//! The threads that look up names for a runtime's closures. They run nothing of the program's, so
//! nothing is lost with one that the shutdown leaves behind.
//!
//! A thread is in the idle list, or with the one closure that has taken it. It retires only by
//! taking itself off that list, so no call is sent to one that has gone.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::wait::spin_then_sleep;
use crate::parker::Parker;
use crate::primitive::lock;
use crate::sys::thread::spawn_quiet;

/// With no keep-alive at all, a thread would spin until its closure had put it back.
const SHORTEST_STAY: Duration = Duration::from_millis(1);

/// One runtime's idle threads.
#[derive(Default)]
pub(crate) struct Resolvers(Arc<Idle>);

/// The last one in is the first one out, so that the others can retire.
type Idle = Mutex<Vec<Resolver>>;

pub(crate) struct Resolver {
    mailbox: Arc<Mailbox>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Mailbox {
    job: Mutex<Option<Job>>,
    parker: Parker,
}

enum Job {
    Call(Box<dyn FnOnce() + Send>),
    /// The thread drops the sender as it ends.
    Exit(Option<Sender<()>>),
}

impl Resolvers {
    /// An idle thread, or else a new one, which retires when it has been idle for `keep_alive`.
    pub(crate) fn take(&self, keep_alive: Duration) -> io::Result<Resolver> {
        if let Some(resolver) = lock(&self.0).pop() {
            return Ok(resolver);
        }
        let mailbox = Arc::new(Mailbox::default());
        let (own, idle) = (mailbox.clone(), self.0.clone());
        let main = move || serve(&own, &idle, keep_alive.max(SHORTEST_STAY));
        spawn_quiet("gmp-resolver", main).map(|thread| Resolver { mailbox, thread })
    }

    pub(crate) fn put_back(&self, resolver: Resolver) {
        lock(&self.0).push(resolver);
    }

    /// Tells the idle threads to end. The result waits for that, within a time limit if given one.
    pub(crate) fn dismiss(&self) -> Option<impl FnOnce(Option<Duration>) + use<>> {
        let idle = Some(mem::take(&mut *lock(&self.0))).filter(|it| !it.is_empty())?;
        let (alive, all_ended) = mpsc::channel();
        (idle.iter()).for_each(|it| it.send(Job::Exit(Some(alive.clone()))));
        // A join has no time limit, and a forked child does not have these threads.
        let end_within = move |it| all_ended.recv_timeout(it) != Err(RecvTimeoutError::Timeout);
        Some(move |limit: Option<Duration>| {
            if limit.is_none_or(end_within) {
                idle.into_iter().for_each(|it| drop(it.thread.join()));
            }
        })
    }
}

impl Resolver {
    pub(crate) fn begin(&self, call: impl FnOnce() + Send + 'static) {
        self.send(Job::Call(Box::new(call)));
    }

    /// The thread ends after its call, or without it if that has not begun.
    pub(crate) fn leave_behind(self) {
        self.send(Job::Exit(None));
    }

    fn send(&self, job: Job) {
        *lock(&self.mailbox.job) = Some(job);
        self.mailbox.parker.unpark();
    }
}

fn serve(mailbox: &Arc<Mailbox>, idle: &Idle, keep_alive: Duration) {
    let retire = || {
        let mut idle = lock(idle);
        let at = (idle.iter()).position(|it| Arc::ptr_eq(&it.mailbox, mailbox));
        at.map(|at| idle.remove(at)).is_some()
    };
    loop {
        let (parker, idle_since) = (&mailbox.parker, Instant::now());
        spin_then_sleep(|| parker.has_token(), || parker.park_timeout(keep_alive));
        let job = lock(&mailbox.job).take();
        match job {
            Some(Job::Call(call)) => call(),
            Some(Job::Exit(alive)) => return drop(alive),
            None if idle_since.elapsed() >= keep_alive && retire() => return,
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_wait_with_a_time_limit_joins_the_threads_that_end_within_it() {
        thread_local!(static KEPT: Cell<Option<Arc<()>>> = const { Cell::new(None) });
        for ends_in_time in [true, false] {
            let (resolvers, owners) = (Resolvers::default(), Arc::new(()));
            let ((began, has_begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
            let (resolver, kept) = (resolvers.take(LONG).unwrap(), owners.clone());
            resolver.begin(move || {
                KEPT.set(Some(kept));
                began.send(()).unwrap();
                _ = may_go_on.recv();
            });
            has_begun.recv().unwrap();
            resolvers.put_back(resolver);
            let _holds_it_up = (!ends_in_time).then_some(go_on);
            let limit = if ends_in_time { LONG } else { SHORTEST_STAY };
            resolvers.dismiss().unwrap()(Some(limit));
            assert_eq!(Arc::strong_count(&owners) == 1, ends_in_time);
        }
    }
}
