//! Ends the yields that would wait for ever.
//!
//! A deferred yield is woken when the poll ends. Under another executor's `block_on`, the poll
//! itself sleeps until that wake. Nothing tells such a waker from a combinator's, so a thread
//! watches, and calls the deferred wakers of any poll that sleeps. The thread starts with the
//! runtime's first deferred yield, and sleeps while there are none.

use std::sync::{Arc, Weak};

use super::Sched;
use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sched::g::yielding::Deferred;
use crate::sched::tuning::YIELD_CHECK_PERIOD;

#[derive(Default)]
pub(crate) struct YieldWatch {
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

impl Sched {
    /// Has a thread's deferred wakes watched. False if the runtime is over, or the OS refuses.
    pub(crate) fn watch_yields(self: &Arc<Self>, deferred: &Arc<Deferred>) -> bool {
        let mut state = self.yield_watch.state.lock();
        if state.stopped {
            return false;
        }
        state.has_thread = state.has_thread || self.spawn_quiet_thread("gmp-yields", run).is_ok();
        if state.has_thread {
            state.added.push(Arc::downgrade(deferred));
            self.yield_watch.parker.unpark();
        }
        state.has_thread
    }
}

impl YieldWatch {
    pub(crate) fn stop(&self) {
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
            // Sleep, and do not park: each new list unparks this thread, and two checks in quick
            // succession could take a brief sleep for a poll that is stuck.
            crate::sys::pause(YIELD_CHECK_PERIOD);
            lists.retain(|list| list.upgrade().is_some_and(|list| list.check()));
        }
    }
}
