//! How a future yields: it is woken when the poll that it is part of has ended.
//!
//! A G's own waker can be called at once, since a running task is only queued after its poll.
//! Any other waker belongs to a combinator, which would poll the future again within the same
//! poll, and nothing else would have had a turn. Those are kept here until the poll ends, and
//! `yield_watch` sees to it that the poll does not wait for them in turn.
//!
//! A thread that runs no tasks has nobody to give a turn to, so there every wake is at once.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use super::Sched;
use super::context::{self, Mode};
use super::yield_watch::Deferred;
use crate::coop;
use crate::first_panic::FirstPanic;

thread_local! {
    static DEFERRED: Arc<Deferred> = Deferred::of_current_thread();
    /// Whether `DEFERRED` has been used since it was last emptied. It is read after every poll.
    static ANY_DEFERRED: Cell<bool> = const { Cell::new(false) };
}

/// Wakes `waker` once the other work on this thread has had a turn.
#[inline]
pub(crate) fn wake_after_others(waker: &Waker) {
    // A `LocalSet` would run its own G again without going back to the runtime.
    let own: bool =
        context::is_own_waker(waker) && context::with_local_queue(|local| local.is_none());
    if own {
        coop::note_yield();
    } else if context::mode() != Mode::Blocking && defer(waker) {
        return;
    }
    waker.wake_by_ref();
}

/// False if this thread runs no tasks.
fn defer(waker: &Waker) -> bool {
    let keep = |sched: &Arc<Sched>| {
        let kept = DEFERRED.try_with(|deferred| deferred.push(waker.clone(), sched));
        ANY_DEFERRED.set(kept.is_ok());
        kept.is_ok()
    };
    context::with_driver(|driver| match driver {
        Some(driver) => keep(&driver.sched),
        None => {
            context::with_g0(|g0| g0.is_some_and(|g0| g0.call.get().is_none() && keep(&g0.sched)))
        }
    })
}

#[inline]
pub(super) fn any_deferred() -> bool {
    ANY_DEFERRED.get()
}

/// Wakes all that was deferred. If a waker panics, the panic goes on after the others are woken.
pub(super) fn wake_deferred() {
    if !ANY_DEFERRED.replace(false) {
        return;
    }
    let mut first_panic: FirstPanic = FirstPanic::default();
    for waker in DEFERRED
        .try_with(|deferred| deferred.take())
        .unwrap_or_default()
    {
        first_panic.wake(waker);
    }
    first_panic.resume();
}

/// Wakes all that was deferred when it is dropped, also on the way out of a panic.
pub(super) struct WakeDeferred;

impl Drop for WakeDeferred {
    fn drop(&mut self) {
        wake_deferred();
    }
}
