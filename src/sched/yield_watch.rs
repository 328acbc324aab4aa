//! Ends the yields that would wait for ever.
//!
//! A deferred yield is woken when the poll ends. Under another executor's `block_on`, the poll
//! itself sleeps until that wake. Nothing tells such a waker from a combinator's, so a thread
//! watches: if a poll has deferred wakes and sleeps, it makes them. The thread starts with the
//! runtime's first deferred yield, and sleeps while there are none.

use std::sync::{Arc, Weak};
use std::task::Waker;

use super::tuning::YIELD_CHECK_PERIOD;
use super::{Sched, contain};
use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sys::ThreadProbe;

/// One thread's deferred wakes.
pub(super) struct Deferred {
    state: Mutex<DeferredState>,
    probe: ThreadProbe,
}

#[derive(Default)]
struct DeferredState {
    wakers: Vec<Waker>,
    /// A watch has this list, and will look at it before it lets go of it.
    watched: bool,
    /// The watch has seen these wakers before.
    seen: bool,
    /// The watch has had to wake some. Until the poll ends, no more are deferred.
    rescued: bool,
}

impl Deferred {
    pub(super) fn of_current_thread() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            probe: ThreadProbe::of_current_thread(),
        })
    }

    /// Keeps `waker` until [`take`](Self::take), unless it is better woken at once.
    pub(super) fn push(self: &Arc<Self>, waker: Waker, sched: &Arc<Sched>) {
        let mut state = self.state.lock();
        if state.rescued {
            drop(state);
            return waker.wake();
        }
        state.wakers.push(waker);
        let watched = std::mem::replace(&mut state.watched, true);
        drop(state);
        if !watched && !sched.yield_watch.add(self, sched) {
            self.abandon();
        }
    }

    /// For the thread itself, when its poll has ended.
    pub(super) fn take(&self) -> Vec<Waker> {
        let mut state = self.state.lock();
        (state.seen, state.rescued) = (false, false);
        std::mem::take(&mut state.wakers)
    }

    /// Wakes what is stuck. False if the list is empty, and no longer needs watching.
    fn check(&self) -> bool {
        let asleep = || self.probe.is_asleep() != Some(false);
        let mut state = self.state.lock();
        state.watched = !state.wakers.is_empty();
        if !state.watched {
            return false;
        }
        if std::mem::replace(&mut state.seen, true) {
            // The lock is let go first, or a thread that waits for it would pass for a sleeper.
            drop(state);
            if asleep() {
                self.rescue();
            }
        }
        true
    }

    fn rescue(&self) {
        let mut state = self.state.lock();
        if state.seen {
            state.rescued = true;
            let stuck = std::mem::take(&mut state.wakers);
            drop(state);
            wake_each(stuck);
        }
    }

    /// With nobody to watch, an early wake is better than one that may never come.
    fn abandon(&self) {
        let mut state = self.state.lock();
        state.watched = false;
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wake_each(wakers);
    }
}

fn wake_each(wakers: Vec<Waker>) {
    (wakers.into_iter()).for_each(|waker| contain(|| waker.wake()));
}

#[derive(Default)]
pub(super) struct YieldWatch {
    state: Mutex<WatchState>,
    parker: Parker,
}

#[derive(Default)]
struct WatchState {
    /// Those that the thread has not picked up yet.
    added: Vec<Weak<Deferred>>,
    has_thread: bool,
    stopped: bool,
}

impl YieldWatch {
    /// False if the runtime is over, or the OS refuses the thread.
    fn add(&self, deferred: &Arc<Deferred>, sched: &Arc<Sched>) -> bool {
        let mut state = self.state.lock();
        if state.stopped {
            return false;
        }
        state.has_thread = state.has_thread || sched.spawn_quiet_thread("gmp-yields", run).is_ok();
        if state.has_thread {
            state.added.push(Arc::downgrade(deferred));
            self.parker.unpark();
        }
        state.has_thread
    }

    pub(super) fn stop(&self) {
        self.state.lock().stopped = true;
        self.parker.unpark();
    }
}

fn run(sched: &Arc<Sched>) {
    let watch = &sched.yield_watch;
    let mut lists: Vec<Weak<Deferred>> = Vec::new();
    loop {
        let mut state = watch.state.lock();
        lists.append(&mut state.added);
        let stopped = state.stopped;
        drop(state);
        if stopped {
            return (lists.iter().filter_map(Weak::upgrade)).for_each(|list| list.abandon());
        }
        if lists.is_empty() {
            watch.parker.park();
        } else {
            // Not on the parker, where each new list would bring the check forward.
            std::thread::sleep(YIELD_CHECK_PERIOD);
            lists.retain(|list| list.upgrade().is_some_and(|list| list.check()));
        }
    }
}
