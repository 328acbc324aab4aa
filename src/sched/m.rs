//! An M: an OS thread, the mailbox that it sleeps on, and how Ms are made and joined.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, Thread, ThreadId};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::closures::Closure;
use super::idle::Sleeper;
use super::p::HeldP;
use super::{Sched, context, g0};
use crate::netpoll::Netpoller;
use crate::sys::ThreadProbe;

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
    thread: OnceLock<Thread>,
    pub(super) probe: OnceLock<ThreadProbe>,
    /// Raised by sysmon when a time slice is old. The poll's next operation then yields.
    pub(super) preempt: CachePadded<AtomicBool>,
    /// This thread must not retire.
    pub(super) kept: AtomicBool,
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
        self.thread
            .get()
            .expect("set before an M is recruited")
            .unpark();
    }

    pub(super) fn wait_for_job(&self) -> Job {
        loop {
            match self.take_job() {
                Some(job) => return job,
                None => thread::park(),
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
        if let Some(sleeper) = self.idle.recruit() {
            return Ok(Recruit::from_sleeper(sleeper, self));
        }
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
        let own: Arc<M> = m.clone();
        let thread: Thread = self.spawn_thread(builder, move |sched| {
            own.thread.get_or_init(thread::current);
            own.probe.get_or_init(ThreadProbe::of_current_thread);
            g0::run(sched, own);
        })?;
        m.thread.get_or_init(|| thread);
        Ok(Recruit { m, sleeps_in: None })
    }

    pub(super) fn spawn_thread(
        self: &Arc<Self>,
        builder: thread::Builder,
        main: impl FnOnce(&Arc<Sched>) + Send + 'static,
    ) -> io::Result<Thread> {
        let sched: Arc<Sched> = self.clone();
        let mut roster: MutexGuard<'_, Roster> = lock(&self.threads.roster);
        let handle: JoinHandle<()> = builder.spawn(move || {
            let _abort: AbortOnPanic = AbortOnPanic;
            main(&sched);
            let mut roster: MutexGuard<'_, Roster> = lock(&sched.threads.roster);
            roster.running -= 1;
            if !sched.lifecycle.is_closed() {
                // Nobody would join it for a long time, and its stack would stay mapped.
                roster.handles.remove(&thread::current().id());
            }
            sched.threads.one_ended.notify_all();
        })?;
        let thread: Thread = handle.thread().clone();
        roster.running += 1;
        roster.handles.insert(thread.id(), handle);
        Ok(thread)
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

/// Keeps this thread from retiring, if it is an M. Linux sends a child its parent-death signal
/// when the *thread* that started it ends.
#[cfg_attr(not(all(unix, feature = "process")), allow(dead_code))]
pub(crate) fn keep_current_thread() {
    context::with_g0(|g0| g0.inspect(|g0| g0.m.kept.store(true, Relaxed)).is_some());
}
