//! Who runs a blocking closure.
//!
//! One from a site that is new or has run long goes straight to an M with no P. One from a short
//! site is run by an M that keeps its P. That is the M that spawned it, when its poll ends, or
//! failing that any other.
//!
//! Closures stay out of the run queues, so they start in order, and sysmon can rescue them without
//! touching any async G.

use std::io;
use std::sync::Arc;

use super::chaos;
use super::closure_queue::{Admission, Placed, Route};
use super::g::G;
use super::m::Job;
use super::sites::SiteKey;
use super::{Flavor, Sched, context};
use crate::trace::Event;

/// A G that makes one blocking call.
pub(super) struct Closure {
    pub(super) g: G,
    pub(super) site: SiteKey,
}

/// A closure that will not run. The caller cancels it.
pub(crate) enum Refused {
    ShutDown(G),
    /// The OS has refused a thread, and no other closure has one that will become free.
    NoThread(G, io::Error),
}

impl Sched {
    /// Accepts a G whose one poll is a blocking call.
    pub(crate) fn launch_closure(self: &Arc<Self>, g: G) -> Result<(), Refused> {
        self.observer.emit(|| Event::Wake(g.meta().id));
        let closure: Closure = Closure {
            site: self.sites.key(g.meta().site),
            g,
        };
        // The shutdown drops the tasks, and their destructors may have files to flush.
        let privileged = context::is_dropping_a_task() && !self.lifecycle.is_over();
        match self
            .closures
            .admit(closure, privileged, |closure| self.route(closure))
        {
            Admission::Admitted(placed) => {
                if let Some(closure) = self.announce(placed) {
                    return self.send_new_closure(closure);
                }
            }
            Admission::Waits { room: true } => self.retry_waiting_closures(),
            Admission::Waits { room: false } => {}
            Admission::Closed(closure) => return Err(Refused::ShutDown(closure.g)),
        }
        Ok(())
    }

    fn route(&self, closure: &Closure) -> Route {
        if self.config.flavor == Flavor::CurrentThread || !self.sites.is_short(closure.site) {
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

    /// Tells whoever is to run a ready closure. Returns one that wants a thread instead.
    fn announce(&self, placed: Placed<Closure>) -> Option<Closure> {
        match placed {
            Placed::Promised => context::with_g0(|g0| {
                g0.expect("the route was chosen on an M")
                    .owes_closure
                    .set(true)
            }),
            Placed::Offered => self.fence_and_notify(),
            Placed::WantsThread(closure) => return Some(closure),
        }
        None
    }

    /// Starts a closure that has waited and is now admitted.
    pub(super) fn start_closure(self: &Arc<Self>, closure: Closure) {
        let placed: Placed<Closure> = self.closures.place(closure, |closure| self.route(closure));
        if let Some(closure) = self.announce(placed) {
            self.send_closure(closure);
        }
    }

    /// Like `send_closure`, while the spawner is still there to be told of a refusal.
    fn send_new_closure(self: &Arc<Self>, closure: Closure) -> Result<(), Refused> {
        chaos::race_window();
        let error: io::Error = match self.recruit() {
            Ok(recruit) => {
                recruit.send(Job::Call(closure));
                return Ok(());
            }
            Err(error) => error,
        };
        let Some(closure) = self.closures.put_back_or_give_up(closure) else {
            self.sysmon.wake();
            return Ok(());
        };
        // Others may have begun to wait for this one's end.
        self.retry_waiting_closures();
        Err(Refused::NoThread(closure.g, error))
    }

    /// Gives an admitted closure to an M with no P. False if it has to wait for one: the next
    /// closure to end then passes its M on, and meanwhile sysmon keeps asking the OS.
    pub(super) fn send_closure(self: &Arc<Self>, closure: Closure) -> bool {
        let Ok(recruit) = self.recruit() else {
            self.closures.put_back(closure);
            self.sysmon.wake();
            return false;
        };
        recruit.send(Job::Call(closure));
        true
    }

    pub(super) fn retry_waiting_closures(self: &Arc<Self>) {
        while self
            .closures
            .admit_next(0)
            .is_some_and(|closure| self.send_closure(closure))
        {}
    }
}
