//! Blocking closures that have not started: which may, and who is to run them.
//!
//! A closure is *admitted* while fewer than `max_blocking_threads` are, and otherwise *waits* its
//! turn. An admitted closure from a site that is new or has run long goes straight to an M with no
//! P. One from a short site is *ready*, and an M runs it without giving up its P. That is the M
//! that spawned it, when its poll ends. Failing that, the closure is *offered* to all of them.
//!
//! Closures stay out of the run queues, so they start in order, and sysmon can rescue them without
//! touching any async G.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::chaos;
use super::g::G;
use super::m::Job;
use super::sites::{SiteKey, Sites};
use super::{Flavor, Sched, context};
use crate::primitive::{Mutex, MutexGuard};
use crate::trace::Event;

/// A G that makes one blocking call.
pub(super) struct Closure {
    pub(super) g: G,
    pub(super) site: SiteKey,
    /// It runs even if the runtime shuts down while it waits.
    mandatory: bool,
}

/// A closure that will not run. The caller cancels it.
pub(crate) enum Refused {
    ShutDown(G),
    /// The OS has refused a thread, and no other closure has one that will become free.
    NoThread(G, io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    OwnM,
    AnyP,
    NoP,
}

#[derive(Default)]
struct Queues {
    ready: VecDeque<Closure>,
    waiting: VecDeque<Closure>,
    /// The closures that are ready or running.
    admitted: usize,
    /// Those that were ever taken from `ready`.
    started: u64,
    closed: bool,
}

pub(super) struct Closures {
    queues: CachePadded<Mutex<Queues>>,
    /// How many of the ready closures no M has promised to run. Changes under the lock.
    offered: CachePadded<AtomicUsize>,
    cap: usize,
    pub(super) sites: Sites,
}

/// What sysmon needs to know.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Backlog {
    /// Names the first ready closure, if there is one.
    pub(super) first_ready: Option<u64>,
    /// A closure waits although there is room for it, because the OS has refused a thread.
    pub(super) wants_thread: bool,
}

impl Closures {
    pub(super) fn new(cap: usize) -> Self {
        Self {
            queues: CachePadded::new(Mutex::new(Queues::default())),
            offered: CachePadded::default(),
            cap,
            sites: Sites::default(),
        }
    }

    #[inline]
    pub(super) fn any_offered(&self) -> bool {
        self.offered.load(Relaxed) > 0
    }

    /// Is no closure ready or running?
    pub(super) fn none_admitted(&self) -> bool {
        self.queues.lock().admitted == 0
    }

    pub(super) fn running_and_waiting(&self) -> (usize, usize) {
        let queues = self.queues.lock();
        (
            queues.admitted - queues.ready.len(),
            queues.ready.len() + queues.waiting.len(),
        )
    }

    pub(super) fn backlog(&self) -> Backlog {
        let queues = self.queues.lock();
        Backlog {
            first_ready: (!queues.ready.is_empty()).then_some(queues.started),
            wants_thread: !queues.waiting.is_empty() && queues.admitted < self.cap,
        }
    }

    /// Takes the first ready closure, for an M that has `promised` to or to meet an offer.
    pub(super) fn take_ready(&self, promised: bool) -> Option<Closure> {
        let mut queues = self.queues.lock();
        let offered: usize = self.offered.load(Relaxed);
        let left: usize = if promised {
            offered
        } else {
            offered.checked_sub(1)?
        };
        let closure: Closure = queues.ready.pop_front()?;
        queues.started += 1;
        if offered > 0 {
            self.offered.store(left.min(queues.ready.len()), Relaxed);
        }
        Some(closure)
    }

    /// Turns an M's promise into an offer. The caller then fences and notifies.
    pub(super) fn break_promise(&self) {
        let queues = self.queues.lock();
        self.offered.store(
            (self.offered.load(Relaxed) + 1).min(queues.ready.len()),
            Relaxed,
        );
    }

    /// Admits the first closure that waits, if there is room after `ended` others have made some.
    pub(super) fn admit_next(&self, ended: usize) -> Option<Closure> {
        let mut queues = self.queues.lock();
        queues.admitted -= ended;
        let next: Closure = (queues.admitted < self.cap).then(|| queues.waiting.pop_front())??;
        queues.admitted += 1;
        Some(next)
    }

    /// Accepts no more. Returns the closures that were over the cap and will never run.
    pub(super) fn close(&self) -> Vec<G> {
        let mut queues = self.queues.lock();
        queues.closed = true;
        let (kept, dropped): (VecDeque<Closure>, VecDeque<Closure>) = queues
            .waiting
            .drain(..)
            .partition(|closure| closure.mandatory);
        queues.waiting = kept;
        dropped.into_iter().map(|closure| closure.g).collect()
    }
}

impl Sched {
    /// Accepts a G whose one poll is a blocking call.
    pub(crate) fn launch_closure(self: &Arc<Self>, g: G, mandatory: bool) -> Result<(), Refused> {
        self.observer.emit(|| Event::Wake(g.meta().id));
        let closures: &Closures = &self.closures;
        let closure: Closure = Closure {
            site: closures.sites.key(g.meta().site),
            g,
            mandatory,
        };
        let mut queues = closures.queues.lock();
        let route: Route = self.route(&queues, &closure);
        if queues.closed {
            return Err(Refused::ShutDown(closure.g));
        }
        if queues.admitted == closures.cap || !queues.waiting.is_empty() {
            queues.waiting.push_back(closure);
            let room: bool = queues.admitted < closures.cap;
            drop(queues);
            if room {
                self.retry_waiting_closures();
            }
            return Ok(());
        }
        queues.admitted += 1;
        if route != Route::NoP {
            self.make_ready(queues, closure, route);
            return Ok(());
        }
        drop(queues);
        chaos::race_window();
        let error: io::Error = match self.recruit() {
            Ok(recruit) => {
                recruit.send(Job::Call(closure));
                return Ok(());
            }
            Err(error) => error,
        };
        let mut queues = closures.queues.lock();
        if queues.admitted == 1 {
            queues.admitted = 0;
            return Err(Refused::NoThread(closure.g, error));
        }
        self.wait_for_thread(queues, closure);
        Ok(())
    }

    /// Decided under the lock, which sysmon takes before it sleeps. So sysmon sees the closure, or
    /// has taken this M's P early enough for that to show here.
    fn route(&self, _locked: &Queues, closure: &Closure) -> Route {
        if self.config.flavor == Flavor::CurrentThread
            || !self.closures.sites.is_short(closure.site)
        {
            return Route::NoP;
        }
        let own_m_is_free: bool = context::with_g0(|g0| {
            g0.is_some_and(|g0| {
                g0.sched.id == self.id
                    && g0.has_p()
                    && g0.call.get().is_none()
                    && !g0.owes_closure.get()
            })
        });
        if own_m_is_free {
            Route::OwnM
        } else {
            Route::AnyP
        }
    }

    fn make_ready(&self, mut queues: MutexGuard<'_, Queues>, closure: Closure, route: Route) {
        queues.ready.push_back(closure);
        if route == Route::OwnM {
            context::with_g0(|g0| {
                g0.expect("the route was chosen on an M")
                    .owes_closure
                    .set(true)
            });
        } else {
            self.closures
                .offered
                .store(self.closures.offered.load(Relaxed) + 1, Relaxed);
            drop(queues);
            self.fence_and_notify();
        }
    }

    /// Starts a closure that has waited and is now admitted.
    pub(super) fn start_closure(self: &Arc<Self>, closure: Closure) {
        let queues = self.closures.queues.lock();
        let route: Route = self.route(&queues, &closure);
        if route == Route::NoP || queues.closed {
            drop(queues);
            self.send_closure(closure);
        } else {
            self.make_ready(queues, closure, route);
        }
    }

    /// Gives an admitted closure to an M with no P. False if it has to wait for one.
    pub(super) fn send_closure(self: &Arc<Self>, closure: Closure) -> bool {
        match self.recruit() {
            Ok(recruit) => {
                recruit.send(Job::Call(closure));
                true
            }
            Err(_) => {
                self.wait_for_thread(self.closures.queues.lock(), closure);
                false
            }
        }
    }

    /// The next closure to end passes its M on, and meanwhile sysmon keeps asking the OS.
    fn wait_for_thread(&self, mut queues: MutexGuard<'_, Queues>, closure: Closure) {
        queues.admitted -= 1;
        queues.waiting.push_front(closure);
        drop(queues);
        self.sysmon.wake();
    }

    pub(super) fn retry_waiting_closures(self: &Arc<Self>) {
        while self
            .closures
            .admit_next(0)
            .is_some_and(|closure| self.send_closure(closure))
        {}
    }
}
