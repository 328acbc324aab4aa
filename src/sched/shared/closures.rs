//! Closure threads: they run blocking closures, and never take a P or poll a task.
//!
//! Programs count on that split, as on tokio. What tasks keep for each thread, such as caches and
//! malloc's arenas, is not multiplied by the threads of closures. What a closure does to its
//! thread, such as a sandbox or a lower priority, reaches no task.

use std::cell::Cell;
use std::future::Future;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Sched;
use crate::sched::blocking::queue::{Closure, Next};
use crate::sched::chaos;
use crate::sched::config::Flavor;
use crate::sched::g::G;
use crate::sched::m::wait::spin_then_sleep;
use crate::sched::m::{Job, M, Recruit};
use crate::sys;
use crate::sys::thread::OsThread;

/// A closure that will not run. The caller cancels it.
pub(crate) enum Refused {
    ShutDown(G),
    /// The OS has refused a thread, and no closure has one that will become free. After the new
    /// closure come any that had counted on its thread.
    NoThread(Vec<G>, io::Error),
}

thread_local! {
    /// How long this thread's last closure took. `None` if it panicked or was aborted.
    static LAST_CALL: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// The future of a closure's G, which does all its work in one poll.
pub(crate) struct Blocking<F>(pub(crate) Option<F>);

impl<F> Unpin for Blocking<F> {}

impl<F: FnOnce() -> R, R> Future for Blocking<F> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<R> {
        // The call is timed here, so that waking the joiner is not part of it.
        let began = sys::now();
        let output = self.0.take().expect("polled once")();
        LAST_CALL.set(Some(began.elapsed()));
        Poll::Ready(output)
    }
}

impl Sched {
    /// May closures of this kind run on an M, once their site has been short?
    pub(crate) fn may_run_on_m(&self, closure: &Closure) -> bool {
        self.config.flavor == Flavor::MultiThread
            && !(closure.is_users && self.config.confines_closures)
    }

    /// Runs a closure on this thread, and tells its site how long it took.
    pub(crate) fn call(&self, closure: Closure, p: Option<usize>) {
        let is_judged = self.may_run_on_m(&closure);
        self.execute_closure(closure.g, || p);
        if let Some(took) = LAST_CALL.take().filter(|_| is_judged) {
            // A site earns its place on the Ms only by leaving its thread like sysmon's, which no
            // code of the program's has touched.
            let is_like = |sysmon| OsThread::current().is_confined_like(sysmon);
            let is_harmless = || !closure.is_users || self.sysmon.thread().is_some_and(is_like);
            self.sites.record(closure.site, took, is_harmless);
        }
    }

    fn find_closure_thread(self: &Arc<Self>) -> io::Result<Recruit<'_>> {
        match self.closures.take_idle_thread() {
            Some(thread) => Ok(Recruit::on_mailbox(thread)),
            None => self.new_closure_thread(serve),
        }
    }

    /// Like `send_closure`, while the spawner is still there to be told of a refusal.
    pub(crate) fn send_new_closure(self: &Arc<Self>, closure: Closure) -> Result<(), Refused> {
        chaos::race_window();
        let error = match self.find_closure_thread() {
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

    /// Gives an admitted closure to a closure thread. False if it has to wait for one: the next
    /// closure to end then passes its thread on, and meanwhile sysmon keeps asking the OS.
    pub(crate) fn send_closure(self: &Arc<Self>, closure: Closure) -> bool {
        let Ok(recruit) = self.find_closure_thread() else {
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

/// All that a closure thread does.
fn serve(sched: &Arc<Sched>, thread: Arc<M>) {
    let mut job = thread.wait_for_job();
    while let Job::Call(closure) = job {
        sched.call(closure, None);
        // The closure counts as running until here, so a paused clock cannot move on before the
        // joiner has been woken.
        let next = sched.closures.end_on(&thread);
        if sched.clock.is_paused() {
            sched.fence_and_notify();
        }
        job = match next {
            Next::Run(closure) => Job::Call(closure),
            Next::Sleep => {
                let retire = || sched.closures.retire(&thread);
                // A task that makes one short call after another then needs no wake for the next.
                spin_then_sleep(
                    || thread.may_have_job(),
                    || thread.wait_or_retire(sched.config.keep_alive, retire),
                )
            }
            Next::Exit => Job::Exit,
        };
    }
}
