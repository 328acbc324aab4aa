//! An M: an OS thread, the mailbox that it sleeps on, and how Ms are made and joined.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::closures::Closure;
use super::idle::Sleeper;
use super::lifecycle::ShutdownHold;
use super::p::HeldP;
use super::slice::Slice;
use super::{Sched, context, g0};
use crate::netpoll::Netpoller;
use crate::parker::Parker;
use crate::sys::{self, ThreadProbe};

/// What a sleeping M is woken for.
pub(super) enum Job {
    Run(HeldP, Arrival),
    /// Run a blocking closure, with no P.
    Call(Closure),
    /// Carry on: with the P that the M has, or else by parking.
    Nothing,
    Exit,
}

/// How a P came to an M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival {
    /// To search for work. The M is already counted as spinning.
    Spinning,
    Handed,
    /// From a poll that has not ended, by a handoff or a retake.
    MidPoll,
}

/// An M as other threads see it.
#[derive(Default)]
pub(super) struct M {
    mailbox: Mutex<Option<Job>>,
    pub(super) parker: Parker,
    pub(super) probe: OnceLock<ThreadProbe>,
    pub(super) slice: CachePadded<Slice>,
    pub(super) shutdown_hold: ShutdownHold,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl M {
    pub(super) fn take_job(&self) -> Option<Job> {
        lock(&self.mailbox).take()
    }

    pub(super) fn has_job(&self) -> bool {
        lock(&self.mailbox).is_some()
    }

    /// Ends the M's sleep on its mailbox, or else its next one.
    pub(super) fn rouse(&self) {
        self.parker.unpark();
    }

    pub(super) fn wait_for_job(&self) -> Job {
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
pub(super) struct Recruit<'a> {
    m: Arc<M>,
    sleeps_in: Option<&'a Netpoller>,
}

impl<'a> Recruit<'a> {
    pub(super) fn from_sleeper(sleeper: Sleeper<M>, sched: &'a Sched) -> Self {
        Self {
            m: sleeper.m,
            sleeps_in: sleeper.was_watcher.then(|| &**sched.netpoller()),
        }
    }

    pub(super) fn send(self, job: Job) {
        *lock(&self.m.mailbox) = Some(job);
        if let Some(netpoller) = self.sleeps_in {
            netpoller.interrupt();
        }
        // The watcher too: it may have left the netpoller by itself just now.
        self.m.rouse();
    }
}

/// The threads that a runtime has started, and not yet seen end.
#[derive(Default)]
pub(super) struct Threads {
    roster: Mutex<Roster>,
    one_ended: Condvar,
}

#[derive(Default)]
struct Roster {
    running: usize,
    handles: HashMap<ThreadId, JoinHandle<()>>,
    ms: HashMap<ThreadId, Arc<M>>,
}

/// The thread that creates a new M's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parent {
    /// The calling one, which has to be the builder's or sysmon.
    Caller,
    Sysmon,
}

/// A panic in the scheduler would strand a P and its Gs, which is worse than to stop.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

impl Sched {
    /// Finds a spare M, or makes one.
    pub(super) fn recruit(self: &Arc<Self>) -> io::Result<Recruit<'_>> {
        match self.idle.recruit() {
            Some(sleeper) => Ok(Recruit::from_sleeper(sleeper, self)),
            None if self.sysmon.is_current_thread() => self.new_m(Parent::Caller),
            None => self.new_m(Parent::Sysmon),
        }
    }

    pub(super) fn new_m(self: &Arc<Self>, parent: Parent) -> io::Result<Recruit<'_>> {
        let name: String = catch_unwind(AssertUnwindSafe(|| (self.config.thread_name)()))
            .ok()
            .filter(|name| !name.contains('\0'))
            .ok_or_else(|| {
                io::Error::other("`thread_name_fn` panicked, or a thread's name has a NUL in it")
            })?;
        let mut builder: thread::Builder = thread::Builder::new().name(name);
        if let Some(bytes) = self.config.stack_size {
            builder = builder.stack_size(bytes);
        }
        let m: Arc<M> = Arc::default();
        let (sched, own) = (self.clone(), m.clone());
        let start = move || {
            sched.spawn_thread(
                |main| builder.spawn(main),
                Some(own.clone()),
                move |sched| {
                    own.probe.get_or_init(ThreadProbe::of_current_thread);
                    g0::run(sched, own);
                },
            )
        };
        match parent {
            Parent::Caller => start()?,
            Parent::Sysmon => {
                (self.template).request(Box::new(start), || self.sysmon.wake_now())?
            }
        }
        Ok(Recruit { m, sleeps_in: None })
    }

    /// Starts one of the runtime's threads that are not Ms.
    pub(super) fn spawn_quiet_thread(
        self: &Arc<Self>,
        name: &str,
        main: fn(&Arc<Sched>),
    ) -> io::Result<()> {
        self.spawn_thread(|main| sys::thread::spawn_quiet(name, main), None, main)
    }

    fn spawn_thread(
        self: &Arc<Self>,
        spawn: impl FnOnce(Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>>,
        m: Option<Arc<M>>,
        main: impl FnOnce(&Arc<Sched>) + Send + 'static,
    ) -> io::Result<()> {
        let sched: Arc<Sched> = self.clone();
        let mut roster: MutexGuard<'_, Roster> = lock(&self.threads.roster);
        let handle: JoinHandle<()> = spawn(Box::new(move || {
            let _abort: AbortOnPanic = AbortOnPanic;
            main(&sched);
            let id = thread::current().id();
            let mut roster: MutexGuard<'_, Roster> = lock(&sched.threads.roster);
            roster.running -= 1;
            roster.ms.remove(&id);
            if !sched.lifecycle.is_closed() {
                // Nobody would join it for a long time, and its stack would stay mapped.
                roster.handles.remove(&id);
            }
            sched.threads.one_ended.notify_all();
        }))?;
        let id = handle.thread().id();
        roster.running += 1;
        roster.handles.insert(id, handle);
        roster.ms.extend(m.map(|m| (id, m)));
        Ok(())
    }

    /// Every M, whatever it is doing.
    pub(super) fn ms(&self) -> Vec<Arc<M>> {
        lock(&self.threads.roster).ms.values().cloned().collect()
    }

    /// The runtime's threads, sysmon among them.
    pub(crate) fn thread_count(&self) -> usize {
        lock(&self.threads.roster).running
    }

    /// Waits for the runtime's threads to end, all but the calling one. One of the runtime's own
    /// tasks cannot wait for that.
    pub(crate) fn join_threads(&self, timeout: Option<Duration>) {
        let on_own_m: bool = context::with_g0(|g0| g0.is_some_and(|g0| g0.sched.id == self.id));
        // The others are dismissed only when every task has ended, the calling one too.
        if on_own_m && !context::with_g0(|g0| g0.is_some_and(g0::G0::is_in_closure)) {
            return;
        }
        let others_run = |roster: &mut Roster| roster.running > usize::from(on_own_m);
        let roster: MutexGuard<'_, Roster> = lock(&self.threads.roster);
        let ended: &Condvar = &self.threads.one_ended;
        let mut roster: MutexGuard<'_, Roster> = match timeout {
            Some(timeout) => {
                ended
                    .wait_timeout_while(roster, timeout, others_run)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0
            }
            None => ended
                .wait_while(roster, others_run)
                .unwrap_or_else(PoisonError::into_inner),
        };
        if others_run(&mut roster) {
            return;
        }
        let mut handles: HashMap<ThreadId, JoinHandle<()>> = std::mem::take(&mut roster.handles);
        drop(roster);
        if on_own_m {
            handles.remove(&thread::current().id());
        }
        // This waits for their thread-locals to be dropped. A panic there has been reported.
        handles.into_values().for_each(|handle| drop(handle.join()));
    }
}
