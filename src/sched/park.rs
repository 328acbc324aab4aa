//! What an M does when it has no work: give up its P, and sleep until it is needed.

use std::thread;
use std::time::{Duration, Instant};

use super::chaos;
use super::g0::G0;
use super::idle::Bed;
use super::m::{Arrival, Job};
use super::p::HeldP;
use super::tuning::CHILD_CHECK_MIN;
use super::{Sched, yielding};
use crate::sys::thread::has_children;

impl G0 {
    /// Sleeps, and returns the M's next job.
    pub(super) fn park(&self) -> Job {
        if self.has_p() && self.sched.idle.binds_ms() && self.park_hook_made_work() {
            return Job::Nothing;
        }
        if yielding::any_deferred() {
            self.wake_batch(yielding::wake_deferred);
        }
        // A waker or a hook may have left something behind, outside any poll.
        if self.owes_closure.get() || self.with_p(|held| !held.is_empty()) == Some(true) {
            return Job::Nothing;
        }
        chaos::race_window();
        let held: Option<HeldP> = self.release();
        held.iter().for_each(|held| held.p.note_parked());
        self.sched.detached.remove(self.detached_for.take());
        if held.is_none() && self.owes_unpark.get() {
            // The park hook has taken so long that sysmon gave the P to another M.
            return Job::Nothing;
        }
        self.m.shutdown_hold.release();
        if self.is_changed.get() {
            return self.leave_once_childless();
        }

        let sched: &Sched = &self.sched;
        let (bed, wake) = sched
            .idle
            .park(&self.m, held, self.spinning.take(), || sched.has_work());
        sched.deliver(wake);
        sched.advance_shutdown();
        match bed {
            Bed::Netpoller => self.keep_watch(),
            Bed::Thread => self.sleep(),
            Bed::Dismissed => Job::Exit,
        }
    }

    fn park_hook_made_work(&self) -> bool {
        self.stop_spinning();
        self.owes_unpark.set(true);
        self.sched.config.on_park.call_contained();
        self.owes_closure.get()
            || yielding::any_deferred() && {
                self.wake_batch(yielding::wake_deferred);
                true
            }
            || self.with_p(|held| !held.is_empty()) == Some(true)
    }

    pub(super) fn call_unpark_hook(&self) {
        if self.owes_unpark.take() {
            self.stop_spinning();
            self.sched.config.on_unpark.call_contained();
        }
    }

    /// For an M that must take no more jobs.
    fn leave_once_childless(&self) -> Job {
        while !self.sched.lifecycle.is_over() && has_children() {
            self.m.parker.park_timeout(self.child_check_period());
        }
        Job::Exit
    }

    fn child_check_period(&self) -> Duration {
        self.sched.config.keep_alive.max(CHILD_CHECK_MIN)
    }

    /// Sleeps on the mailbox. A spare M retires when it has not been needed for a while.
    fn sleep(&self) -> Job {
        if let Some(retire_at) = Instant::now().checked_add(self.sched.config.keep_alive) {
            while let Some(left) = retire_at.checked_duration_since(Instant::now()) {
                match self.m.take_job() {
                    Some(job) => return job,
                    None => self.m.parker.park_timeout(left),
                }
            }
            while !self.m.has_job() {
                if has_children() {
                    self.m.parker.park_timeout(self.child_check_period());
                } else if self.sched.idle.retire(&self.m) {
                    return Job::Exit;
                } else {
                    // One that is not spare now is roused when fewer Ps are wanted.
                    self.m.parker.park();
                }
            }
        }
        self.m.wait_for_job()
    }

    /// Sleeps in the netpoller, on behalf of every socket and every P's timers.
    fn keep_watch(&self) -> Job {
        let sched: &Sched = &self.sched;
        loop {
            if let Some(job) = self.m.take_job() {
                return job;
            }
            // Whoever has the token is not blocking with it, or is being interrupted.
            let Some(token) = sched.netpoller().try_claim() else {
                thread::yield_now();
                continue;
            };
            sched.watch.wait(
                token,
                (
                    &mut self.batch.borrow_mut(),
                    sched.config.events_per_wait.min(self.room_for_events()),
                ),
                (&sched.clock, || sched.next_deadline()),
                || self.m.has_job(),
            );
            let now: u64 = sched.clock.nanos();
            if self.batch.borrow().is_empty() && sched.next_deadline() > now {
                continue;
            }
            // Wakers are user code, so they run only once nobody can send this M a P.
            let job: Job = match sched.idle.leave_watch(&self.m) {
                Some(Some(held)) => Job::Run(held, Arrival::Handed),
                Some(None) => Job::Nothing,
                None => self.m.wait_for_job(),
            };
            let Job::Run(held, arrival) = job else {
                self.call_unpark_hook();
                self.wake_sockets();
                return job;
            };
            self.wake_up_with(held, arrival);
            self.wake_sockets();
            self.run_all_timers(now);
            return Job::Nothing;
        }
    }
}
