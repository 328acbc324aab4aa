//! Gives blocking closures to Ms that have no P.

use std::io;
use std::sync::Arc;

use super::Sched;
use crate::sched::blocking::queue::Closure;
use crate::sched::chaos;
use crate::sched::config::Flavor;
use crate::sched::g::G;
use crate::sched::m::Job;

/// A closure that will not run. The caller cancels it.
pub(crate) enum Refused {
    ShutDown(G),
    /// The OS has refused a thread, and no closure has one that will become free. After the new
    /// closure come any that had counted on its thread.
    NoThread(Vec<G>, io::Error),
}

impl Sched {
    /// Like `send_closure`, while the spawner is still there to be told of a refusal.
    pub(crate) fn send_new_closure(self: &Arc<Self>, closure: Closure) -> Result<(), Refused> {
        chaos::race_window();
        let error = match self.recruit() {
            Ok(recruit) => {
                recruit.send(Job::Call(closure));
                return Ok(());
            }
            Err(error) => error,
        };
        let Some(closure) = self.closures.put_back_or_give_up(closure) else {
            self.sysmon.wake_now();
            return Ok(());
        };
        // Others may have begun to wait for this one's end.
        self.retry_waiting_closures();
        let mut gs = vec![closure.g];
        if self.config.flavor == Flavor::CurrentThread {
            // No sysmon would ask the OS again.
            gs.extend(self.closures.give_up_waiting().into_iter().map(|it| it.g));
        }
        Err(Refused::NoThread(gs, error))
    }

    /// Gives an admitted closure to an M with no P. False if it has to wait for one: the next
    /// closure to end then passes its M on, and meanwhile sysmon keeps asking the OS.
    pub(crate) fn send_closure(self: &Arc<Self>, closure: Closure) -> bool {
        let Ok(recruit) = self.recruit() else {
            self.closures.put_back(closure);
            self.sysmon.wake_now();
            return false;
        };
        recruit.send(Job::Call(closure));
        true
    }

    pub(crate) fn retry_waiting_closures(self: &Arc<Self>) {
        while self
            .closures
            .admit_waiting()
            .is_some_and(|closure| self.send_closure(closure))
        {}
    }
}
