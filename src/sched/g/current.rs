//! What this thread is polling, and whether the code on it may block.

use std::cell::Cell;
use std::task::Waker;

use super::meta::GId;
use crate::observe::thread;
use crate::observe::waits::Actor;

/// Whether the code on this thread may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It may: a plain thread, a blocking closure, or the inside of `block_in_place`.
    Blocking,
    /// It is async code, and may block only by announcing it.
    Async,
    /// It is async code on which other tasks wait that cannot move to another thread.
    Pinned,
}

/// The future that this thread is polling.
#[derive(Clone, Copy)]
pub(crate) struct Polling {
    id: Option<GId>,
    /// The data of the waker that gmp passed to it.
    waker: *const (),
}

impl Polling {
    /// No waker's data is this address: it lies inside the page at zero, and is odd.
    const NO_WAKER: *const () = std::ptr::without_provenance(0x7f);

    #[inline]
    pub(crate) fn g(id: GId, waker: &Waker) -> Self {
        Self {
            id: Some(id),
            waker: waker.data(),
        }
    }

    /// A root future is no task, so the id around it stays current.
    #[inline]
    pub(crate) fn root(waker: &Waker) -> Self {
        Self {
            id: current_g_id(),
            waker: waker.data(),
        }
    }
}

/// Needs no destructor, which makes it the cheapest kind of thread-local.
struct Thread {
    polling: Cell<Polling>,
    mode: Cell<Mode>,
    /// A task is being dropped, here or further up the stack.
    dropping: Cell<bool>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            polling: Cell::new(Polling { id: None, waker: Polling::NO_WAKER }),
            mode: Cell::new(Mode::Blocking),
            dropping: Cell::new(false),
        }
    };
}

#[inline]
pub(crate) fn current_g_id() -> Option<GId> {
    THREAD.with(|thread| thread.polling.get().id)
}

/// Who takes a lock that is taken here and now.
#[inline]
pub(crate) fn current_actor() -> Actor {
    current_g_id().map_or_else(thread::actor, Actor::task)
}

#[inline]
pub(crate) fn is_dropping_a_task() -> bool {
    THREAD.with(|thread| thread.dropping.get())
}

/// Tells whether `waker` is the one that gmp passed to the poll in progress, and not one that a
/// combinator or another executor has put in between.
#[inline]
pub(crate) fn is_own_waker(waker: &Waker) -> bool {
    THREAD.with(|thread| thread.polling.get().waker == waker.data())
}

/// Puts back what was being polled before.
pub(crate) struct PollGuard(Polling);

#[inline]
pub(crate) fn enter_poll(polling: Polling) -> PollGuard {
    PollGuard(THREAD.with(|thread| thread.polling.replace(polling)))
}

impl Drop for PollGuard {
    #[inline]
    fn drop(&mut self) {
        THREAD.with(|thread| thread.polling.set(self.0));
    }
}

/// Keeps a G's id current while its future or its output is dropped.
pub(crate) struct DestructorGuard {
    _polling: PollGuard,
    was_dropping: bool,
}

pub(crate) fn enter_destructor(id: GId) -> DestructorGuard {
    DestructorGuard {
        _polling: enter_poll(Polling {
            id: Some(id),
            waker: Polling::NO_WAKER,
        }),
        was_dropping: THREAD.with(|thread| thread.dropping.replace(true)),
    }
}

impl Drop for DestructorGuard {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.dropping.set(self.was_dropping));
    }
}

#[inline]
pub(crate) fn mode() -> Mode {
    THREAD.with(|thread| thread.mode.get())
}

/// Puts back the mode from before.
pub(crate) struct ModeGuard(Mode);

#[inline]
pub(crate) fn enter_mode(mode: Mode) -> ModeGuard {
    ModeGuard(THREAD.with(|thread| thread.mode.replace(mode)))
}

impl Drop for ModeGuard {
    #[inline]
    fn drop(&mut self) {
        THREAD.with(|thread| thread.mode.set(self.0));
    }
}
