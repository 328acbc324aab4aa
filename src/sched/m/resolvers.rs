//! The threads that look up names for a runtime's closures. They run nothing of the program's, so
//! nothing is lost with one that the shutdown leaves behind.
//!
//! A thread is in the idle list, or with the one closure that has taken it. It retires only by
//! taking itself off that list, so no call is sent to one that has gone.

use std::sync::{Arc, Condvar, Mutex};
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
    exit_taken: Condvar,
}

enum Job {
    Call(Box<dyn FnOnce() + Send>),
    Exit,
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

    /// Tells the idle threads to end. The result waits for that, if it is called, for at most the
    /// time that it is given. A forked child does not have these threads, and could not join them.
    pub(crate) fn dismiss(&self) -> impl FnOnce(Option<Duration>) + use<> {
        let idle = mem::take(&mut *lock(&self.0));
        idle.iter().for_each(|it| it.send(Job::Exit));
        move |mut limit| {
            for resolver in idle {
                if limit
                    .as_mut()
                    .is_none_or(|left| resolver.exits_within(left))
                {
                    drop(resolver.thread.join());
                }
            }
        }
    }
}

impl Resolver {
    pub(crate) fn begin(&self, call: impl FnOnce() + Send + 'static) {
        self.send(Job::Call(Box::new(call)));
    }

    /// The thread ends after its call, or without it if that has not begun.
    pub(crate) fn leave_behind(self) {
        self.send(Job::Exit);
    }

    /// Waits for the thread to take its `Exit`, and takes that time off what is `left`.
    fn exits_within(&self, left: &mut Duration) -> bool {
        let (mailbox, began) = (&self.mailbox, Instant::now());
        let is_there = |job: &mut Option<Job>| job.is_some();
        let waited = (mailbox.exit_taken).wait_timeout_while(lock(&mailbox.job), *left, is_there);
        *left = left.saturating_sub(began.elapsed());
        waited.is_ok_and(|(job, _)| job.is_none())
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
            Some(Job::Exit) => return mailbox.exit_taken.notify_all(),
            None if idle_since.elapsed() >= keep_alive && retire() => return,
            None => {}
        }
    }
}
