//! How a future yields: it is woken when the poll that it is part of has ended.
//!
//! A G's own waker can be called at once, since a running task is only queued after its poll.
//! Any other waker belongs to a combinator, which would poll the future again within the same
//! poll, and nothing else would have had a turn. Those are kept here until the poll ends, and
//! `yield_watch` sees to it that the poll does not wait for them in turn.
//!
//! The driver of a `current_thread` runtime keeps every kind of waker in a list of its own, which
//! fixes their order, and leaves copies here only to have them watched. A thread that runs no tasks
//! has nobody to give a turn to, so there every wake is at once.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use crate::first_panic::{FirstPanic, contain};
use crate::observe::waits::{self, WaitKind};
use crate::primitive::Mutex;
use crate::sys::ThreadProbe;

thread_local! {
    static DEFERRED: Arc<Deferred> = Deferred::of_current_thread();
    /// Whether `DEFERRED` has been used since it was last emptied. It is read after every poll.
    static ANY_DEFERRED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps `waker` until the poll has ended. `watch` is asked to look after this thread's list if
/// nobody does, and says whether it will. False if `waker` has been woken at once instead.
pub(crate) fn defer(waker: &Waker, watch: impl FnOnce(&Arc<Deferred>) -> bool) -> bool {
    let kept = DEFERRED.try_with(|deferred| deferred.push(waker.clone(), watch));
    waits::note(waker, || WaitKind::Turn);
    ANY_DEFERRED.set(kept.is_ok());
    // The thread may be too far into its exit to have a list.
    kept.inspect_err(|_| waker.wake_by_ref()).unwrap_or(false)
}

/// Drops all that was deferred, for a caller that wakes copies of its own.
#[inline]
pub(crate) fn forget_deferred() {
    if ANY_DEFERRED.replace(false) {
        let _dropped = DEFERRED.try_with(|deferred| deferred.take());
    }
}

#[inline]
pub(crate) fn any_deferred() -> bool {
    ANY_DEFERRED.get()
}

/// Wakes all that was deferred. If a waker panics, the panic goes on after the others are woken.
#[inline]
pub(crate) fn wake_deferred() {
    if ANY_DEFERRED.replace(false) {
        wake_list();
    }
}

fn wake_list() {
    let mut first_panic = FirstPanic::default();
    for waker in DEFERRED
        .try_with(|deferred| deferred.take())
        .unwrap_or_default()
    {
        first_panic.wake(waker);
    }
    first_panic.resume();
}

/// Wakes all that was deferred when it is dropped, also on the way out of a panic.
pub(crate) struct WakeDeferred;

impl Drop for WakeDeferred {
    #[inline]
    fn drop(&mut self) {
        wake_deferred();
    }
}

/// One thread's deferred wakes.
pub(crate) struct Deferred {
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
    fn of_current_thread() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            probe: ThreadProbe::of_current_thread(),
        })
    }

    /// Keeps `waker` until [`take`](Self::take). False if it was better woken at once.
    fn push(self: &Arc<Self>, waker: Waker, watch: impl FnOnce(&Arc<Self>) -> bool) -> bool {
        let mut state = self.state.lock();
        if state.rescued {
            drop(state);
            waker.wake();
            return false;
        }
        // A loop that polls with one waker and never ends its poll must not fill the memory.
        if (state.wakers.last()).is_some_and(|last| last.will_wake(&waker)) {
            return true;
        }
        state.wakers.push(waker);
        let watched = std::mem::replace(&mut state.watched, true);
        drop(state);
        let kept = watched || watch(self);
        if !kept {
            self.abandon();
        }
        kept
    }

    /// For the thread itself, when its poll has ended.
    fn take(&self) -> Vec<Waker> {
        let mut state = self.state.lock();
        (state.seen, state.rescued) = (false, false);
        std::mem::take(&mut state.wakers)
    }

    /// Wakes what is stuck. False if the list is empty, and no longer needs watching.
    pub(crate) fn check(&self) -> bool {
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
    pub(crate) fn abandon(&self) {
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
