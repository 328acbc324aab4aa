//! An M: an OS thread, and the mailbox that it sleeps on.

pub(crate) mod cores;
pub(crate) mod idle;
pub(crate) mod netpoll_sleep;
pub(crate) mod shutdown_hold;
pub(crate) mod spin;
pub(crate) mod sysmon_sleep;
pub(crate) mod template;
pub(crate) mod wait;

use std::sync::Arc;

use self::idle::{Indexed, Sleeper};
use self::shutdown_hold::ShutdownHold;
use crate::netpoll::Netpoller;
use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sched::blocking::queue::Closure;
use crate::sched::p::HeldP;
use crate::sched::p::detached::{Place, SlowG};
use crate::sched::p::vitals::Vitals;

/// What a sleeping M is woken for.
pub(crate) enum Job {
    Run(HeldP, Arrival),
    /// Run a blocking closure, with no P.
    Call(Closure),
    /// Poll a G from the slow queue, with no P.
    Slow(SlowG, Place),
    /// Carry on: with the P that the M has, or else by parking.
    Nothing,
    Exit,
}

/// How a P came to an M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// To search for work. The M is already counted as spinning.
    Spinning,
    Handed,
    /// The watcher has taken it, since sockets are ready.
    ForSockets,
    /// From a poll that has not ended, by a handoff or a retake.
    MidPoll,
}

/// An M as other threads see it.
#[derive(Default)]
pub(crate) struct M {
    mailbox: Mutex<Option<Job>>,
    pub(crate) parker: Parker,
    pub(crate) vitals: Arc<Vitals>,
    pub(crate) shutdown_hold: ShutdownHold,
}

impl M {
    pub(crate) fn take_job(&self) -> Option<Job> {
        self.mailbox.lock().take()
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

    /// For an M whose thread has just been started.
    pub(crate) fn newborn(m: Arc<M>) -> Self {
        Self { m, sleeps_in: None }
    }

    pub(crate) fn send(self, job: Job) {
        *self.m.mailbox.lock() = Some(job);
        if let Some(netpoller) = self.sleeps_in {
            netpoller.interrupt();
        }
        // Unpark a watcher too: it may just have left the netpoller, and now wait on its mailbox.
        self.m.rouse();
    }
}

impl Indexed for HeldP {
    fn index(&self) -> usize {
        self.p.index
    }
}
