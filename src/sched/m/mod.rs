//! An M: an OS thread, and the mailbox that it sleeps on.

pub(crate) mod cores;
pub(crate) mod deadlines;
pub(crate) mod idle;
pub(crate) mod netpoll_sleep;
#[cfg(feature = "net")]
pub(crate) mod resolvers;
pub(crate) mod shutdown_hold;
pub(crate) mod spin;
pub(crate) mod sysmon_sleep;
pub(crate) mod template;
pub(crate) mod wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use self::idle::{Indexed, Sleeper};
use self::shutdown_hold::ShutdownHold;
use crate::netpoll::Netpoller;
use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sched::blocking::queue::Closure;
use crate::sched::p::HeldP;
use crate::sched::slow::queue::{Permit, SlowG};
use crate::sched::slow::vitals::Vitals;
use crate::sched::tuning::CHILD_CHECK_MIN;
use crate::sys::thread::has_children;

/// What a sleeping M is woken for.
pub(crate) enum Job {
    Run(Box<HeldP>, Arrival),
    /// Run a blocking closure. Only closure threads are sent this.
    Call(Closure),
    /// Poll a G from the slow queue, with no P.
    Slow(SlowG, Permit),
    /// Park again.
    Nothing,
    Exit,
}

/// How a P came to an M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// To search for work. The M is already counted as spinning.
    Spinning,
    Handed,
    /// The watcher has taken it, since sockets are ready or timers are due.
    Watched,
    /// From a poll that has not ended, by a handoff or a retake.
    MidPoll,
}

/// An M, or a closure thread, as other threads see it.
#[derive(Default)]
pub(crate) struct M {
    mailbox: Mutex<Option<Job>>,
    /// Whether that is full, for a thread that spins and must not take the lock.
    may_have_job: AtomicBool,
    pub(crate) parker: Parker,
    pub(crate) vitals: Arc<Vitals>,
    pub(crate) shutdown_hold: ShutdownHold,
}

impl M {
    pub(crate) fn take_job(&self) -> Option<Job> {
        let mut mailbox = self.mailbox.lock();
        self.may_have_job.store(false, Relaxed);
        mailbox.take()
    }

    /// A hint, which orders nothing.
    pub(crate) fn may_have_job(&self) -> bool {
        self.may_have_job.load(Relaxed)
    }

    pub(crate) fn has_job(&self) -> bool {
        self.mailbox.lock().is_some()
    }

    /// Ends the M's sleep on its mailbox, or else its next one.
    pub(crate) fn rouse(&self) {
        self.parker.unpark();
    }

    pub(crate) fn wait_for_job(&self) -> Job {
        loop {
            match self.take_job() {
                Some(job) => return job,
                None => self.parker.park(),
            }
        }
    }

    /// Waits for a job. After `keep_alive` without one the thread exits, if `retire` lets it.
    pub(crate) fn wait_or_retire(&self, keep_alive: Duration, retire: impl Fn() -> bool) -> Job {
        if let Some(retire_at) = Instant::now().checked_add(keep_alive) {
            while let Some(left) = retire_at.checked_duration_since(Instant::now()) {
                match self.take_job() {
                    Some(job) => return job,
                    None => self.parker.park_timeout(left),
                }
            }
            while !self.has_job() {
                if has_children() {
                    // Linux would send the child its parent-death signal if this thread ended.
                    self.parker.park_timeout(keep_alive.max(CHILD_CHECK_MIN));
                } else if retire() {
                    return Job::Exit;
                } else {
                    // A job is coming, or an idle P needs this M. `resize` rouses it if Ps are cut.
                    self.parker.park();
                }
            }
        }
        self.wait_for_job()
    }
}

/// An M that waits for a job from whoever has this value.
#[must_use = "the M sleeps until it is sent a job"]
pub(crate) struct Recruit<'a> {
    m: Arc<M>,
    sleeps_in: Option<&'a Netpoller>,
}

impl<'a> Recruit<'a> {
    pub(crate) fn from_sleeper(sleeper: Sleeper<M>, netpoller: &'a Netpoller) -> Self {
        Self {
            m: sleeper.m,
            sleeps_in: sleeper.was_watcher.then_some(netpoller),
        }
    }

    /// For a thread that has just been started, or is no watcher.
    pub(crate) fn on_mailbox(m: Arc<M>) -> Self {
        Self { m, sleeps_in: None }
    }

    pub(crate) fn send(self, job: Job) {
        let mut mailbox = self.m.mailbox.lock();
        *mailbox = Some(job);
        self.m.may_have_job.store(true, Relaxed);
        drop(mailbox);
        if let Some(netpoller) = self.sleeps_in {
            netpoller.interrupt();
        }
        // Unpark a watcher too: it may just have left the netpoller, and now wait on its mailbox.
        self.m.rouse();
    }
}

impl Indexed for Box<HeldP> {
    fn index(&self) -> usize {
        self.p.index
    }
}
