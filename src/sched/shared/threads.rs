//! How a runtime's threads are found, started and joined.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use super::Sched;
use super::meters::SeedFor;
use crate::observe::thread::OwnRecord;
use crate::primitive::lock;
use crate::sched::g::G;
use crate::sched::m::{M, Recruit};
use crate::sys;
use crate::sys::thread::OsThread;

/// The life of an M, which lies in `worker`.
pub(crate) type MainOfM = fn(&Arc<Sched>, Arc<M>);

/// The threads that a runtime has started, and not yet seen end.
pub(crate) struct Threads {
    main_of_m: MainOfM,
    roster: Mutex<Roster>,
    one_ended: Condvar,
}

impl Threads {
    pub(crate) fn new(main_of_m: MainOfM) -> Self {
        Self {
            main_of_m,
            roster: Mutex::default(),
            one_ended: Condvar::new(),
        }
    }
}

#[derive(Default)]
struct Roster {
    running: usize,
    waiters_among_them: usize,
    handles: HashMap<ThreadId, JoinHandle<()>>,
    ms: HashMap<ThreadId, Arc<M>>,
}

/// Which thread starts a new M's thread, and so passes on its priority, CPUs and signal mask.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parent {
    /// The calling one. For an M that has to be the builder's or sysmon.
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
    pub(crate) fn recruit_spare(&self) -> Option<Recruit<'_>> {
        Some(Recruit::from_sleeper(
            self.idle.recruit()?,
            self.netpoller(),
        ))
    }

    /// Finds a spare M, or makes one.
    pub(crate) fn recruit(self: &Arc<Self>) -> io::Result<Recruit<'_>> {
        match self.recruit_spare() {
            Some(recruit) => Ok(recruit),
            None if self.sysmon.thread() == Some(OsThread::current()) => self.new_m(Parent::Caller),
            None => self.new_m(Parent::Sysmon),
        }
    }

    pub(crate) fn new_m(self: &Arc<Self>, parent: Parent) -> io::Result<Recruit<'_>> {
        self.new_thread(parent, self.threads.main_of_m)
    }

    /// It polls no task, so it may inherit from its caller, as on tokio.
    pub(super) fn new_closure_thread(self: &Arc<Self>, main: MainOfM) -> io::Result<Recruit<'_>> {
        self.new_thread(Parent::Caller, main)
    }

    /// Starts a thread that runs the program's code, with its name, stack size and hooks.
    fn new_thread(self: &Arc<Self>, parent: Parent, main: MainOfM) -> io::Result<Recruit<'_>> {
        let name = catch_unwind(AssertUnwindSafe(|| (self.config.thread_name)()))
            .ok()
            .filter(|name| !name.contains('\0'))
            .ok_or_else(|| {
                io::Error::other("`thread_name_fn` panicked, or a thread's name has a NUL in it")
            })?;
        let mut builder = thread::Builder::new().name(name);
        if let Some(bytes) = self.config.stack_size {
            builder = builder.stack_size(bytes);
        }
        let m = Arc::new(M::default());
        let (sched, own) = (self.clone(), m.clone());
        let start = move || {
            sched.spawn_thread(
                |main| builder.spawn(main),
                Some(own.clone()),
                move |sched| {
                    own.vitals
                        .record
                        .get_or_init(|| OwnRecord::get(sched.id.get()).record().clone());
                    own.vitals.naps.attach();
                    let _runtime = super::current::enter(sched);
                    sched
                        .template
                        .run_start_hook(|| sched.config.on_start.call_contained());
                    let _seeded = sched.seed_thread(SeedFor::M);
                    main(sched, own);
                    sched.take_stragglers().into_iter().for_each(G::cancel);
                    sched.config.on_stop.call_contained();
                },
            )
        };
        match parent {
            Parent::Caller => start()?,
            Parent::Sysmon => {
                (self.template).request(Box::new(start), || self.sysmon.wake_now())?
            }
        }
        Ok(Recruit::on_mailbox(m))
    }

    /// Starts one of the runtime's threads that are not Ms.
    pub(crate) fn spawn_quiet_thread(
        self: &Arc<Self>,
        name: &str,
        main: impl FnOnce(&Arc<Sched>) + Send + 'static,
    ) -> io::Result<()> {
        self.spawn_thread(|main| sys::thread::spawn_quiet(name, main), None, main)
    }

    fn spawn_thread(
        self: &Arc<Self>,
        spawn: impl FnOnce(Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>>,
        m: Option<Arc<M>>,
        main: impl FnOnce(&Arc<Sched>) + Send + 'static,
    ) -> io::Result<()> {
        let sched = self.clone();
        let mut roster = lock(&self.threads.roster);
        let handle = spawn(Box::new(move || {
            let _abort = AbortOnPanic;
            main(&sched);
            let id = thread::current().id();
            let mut roster = lock(&sched.threads.roster);
            roster.running -= 1;
            roster.ms.remove(&id);
            if !sched.lifecycle.is_closed() {
                // Detach this thread, or its stack would stay mapped until the shutdown joined it.
                roster.handles.remove(&id);
            }
            // The thread in `join_threads` may itself be an M, and then `running` stays above zero.
            let all_but_one = roster.running <= roster.waiters_among_them;
            drop(roster);
            if all_but_one {
                sched.threads.one_ended.notify_all();
            }
        }))?;
        let id = handle.thread().id();
        roster.running += 1;
        roster.handles.insert(id, handle);
        roster.ms.extend(m.map(|m| (id, m)));
        Ok(())
    }

    /// Every M and closure thread, whatever it is doing.
    pub(crate) fn ms(&self) -> Vec<Arc<M>> {
        lock(&self.threads.roster).ms.values().cloned().collect()
    }

    /// The runtime's threads, sysmon among them.
    pub(crate) fn thread_count(&self) -> usize {
        lock(&self.threads.roster).running
    }

    /// Waits for the runtime's threads to end, but for the calling one.
    pub(crate) fn join_threads(&self, timeout: Option<Duration>) {
        let mut roster = lock(&self.threads.roster);
        let on_own_m = roster.ms.contains_key(&thread::current().id());
        let others_run = |roster: &mut Roster| roster.running > usize::from(on_own_m);
        roster.waiters_among_them = usize::from(on_own_m);
        let ended = &self.threads.one_ended;
        let mut roster = match timeout {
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
        let mut handles = std::mem::take(&mut roster.handles);
        drop(roster);
        if on_own_m {
            handles.remove(&thread::current().id());
        }
        // This waits for their thread-locals to be dropped. A panic there has been reported.
        handles.into_values().for_each(|handle| drop(handle.join()));
    }
}
