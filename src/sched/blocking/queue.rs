//! Blocking closures that have not started, and the count that caps those that have.
//!
//! A closure is *admitted* while fewer than the cap are, and otherwise *waits* its turn. An
//! admitted one either goes to an M with no P, or is *ready* for an M that has one. Each ready
//! closure has been *promised* a run by the M that made it so, or else is *offered* to all Ms.
//!
//! # Invariants
//! - There are at least as many promises and offers as ready closures. Whoever has one takes the
//!   first ready closure, so they start in order.
//! - A route is chosen under the lock, which sysmon takes before it sleeps. So sysmon sees a
//!   promised closure, or has taken that M's P early enough for the M to see that.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::sites::SiteKey;
use crate::primitive::{AtomicUsize, Mutex};
use crate::sched::g::G;

/// A G that makes one blocking call.
pub(crate) struct Closure {
    pub(crate) g: G,
    pub(crate) site: SiteKey,
}

/// Who is to run an admitted closure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    OwnM,
    AnyP,
    NoP,
}

/// What the thread that has placed an admitted closure still has to do.
#[must_use]
pub(crate) enum Placed<C> {
    /// Call `take_ready(true)` or `break_promise` before it sleeps or blocks.
    Promised,
    /// Fence, and wake an M if one is wanted.
    Offered,
    /// Give it to an M with no P, or else put it back.
    WantsThread(C),
}

/// What has become of a new closure.
#[must_use]
pub(crate) enum Admission<C> {
    Admitted(Placed<C>),
    /// With `room`, those ahead of it are waiting only for a thread.
    Waits {
        room: bool,
    },
    Closed(C),
}

struct Queues<C> {
    ready: VecDeque<C>,
    waiting: VecDeque<C>,
    /// The closures that are ready or running.
    admitted: usize,
    /// Those that were ever taken from `ready`.
    started: u64,
    closed: bool,
}

pub(crate) struct ClosureQueue<C> {
    queues: CachePadded<Mutex<Queues<C>>>,
    /// How many of the ready closures no M has promised to run. Changes under the lock.
    offered: CachePadded<AtomicUsize>,
    cap: usize,
}

/// What sysmon needs to know.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    /// Names the first ready closure, if there is one.
    pub(crate) first_ready: Option<u64>,
    /// A closure waits although there is room for it, because the OS has refused a thread.
    pub(crate) wants_thread: bool,
}

impl<C> ClosureQueue<C> {
    pub(crate) fn new(cap: usize) -> Self {
        Self {
            queues: CachePadded::new(Mutex::new(Queues {
                ready: VecDeque::new(),
                waiting: VecDeque::new(),
                admitted: 0,
                started: 0,
                closed: false,
            })),
            offered: CachePadded::default(),
            cap,
        }
    }

    #[inline]
    pub(crate) fn any_offered(&self) -> bool {
        self.offered.load(Relaxed) > 0
    }

    /// Is no closure ready or running?
    pub(crate) fn none_admitted(&self) -> bool {
        self.queues.lock().admitted == 0
    }

    pub(crate) fn running_and_waiting(&self) -> (usize, usize) {
        let queues = self.queues.lock();
        (
            queues.admitted - queues.ready.len(),
            queues.ready.len() + queues.waiting.len(),
        )
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let queues = self.queues.lock();
        Backlog {
            first_ready: (!queues.ready.is_empty()).then_some(queues.started),
            wants_thread: !queues.waiting.is_empty() && queues.admitted < self.cap,
        }
    }

    /// Takes in a new closure. A queue that is closed takes only one that is `privileged`.
    pub(crate) fn admit(
        &self,
        closure: C,
        privileged: bool,
        route: impl FnOnce(&C) -> Route,
    ) -> Admission<C> {
        let mut queues = self.queues.lock();
        if queues.closed && !privileged {
            return Admission::Closed(closure);
        }
        if queues.admitted == self.cap || !queues.waiting.is_empty() {
            queues.waiting.push_back(closure);
            return Admission::Waits {
                room: queues.admitted < self.cap,
            };
        }
        queues.admitted += 1;
        Admission::Admitted(self.follow(route(&closure), &mut queues, closure))
    }

    /// Admits the first closure that waits, if there is room after `ended` others have made some.
    pub(crate) fn admit_next(&self, ended: usize) -> Option<C> {
        let mut queues = self.queues.lock();
        queues.admitted -= ended;
        let next = (queues.admitted < self.cap).then(|| queues.waiting.pop_front())??;
        queues.admitted += 1;
        Some(next)
    }

    /// Places a closure that has come from `admit_next`.
    pub(crate) fn place(&self, closure: C, route: impl FnOnce(&C) -> Route) -> Placed<C> {
        let mut queues = self.queues.lock();
        self.follow(route(&closure), &mut queues, closure)
    }

    fn follow(&self, route: Route, queues: &mut Queues<C>, closure: C) -> Placed<C> {
        if route == Route::NoP || queues.closed {
            return Placed::WantsThread(closure);
        }
        queues.ready.push_back(closure);
        if route == Route::OwnM {
            return Placed::Promised;
        }
        self.offer_one(queues);
        Placed::Offered
    }

    fn offer_one(&self, queues: &Queues<C>) {
        let offered = self.offered.load(Relaxed) + 1;
        self.offered.store(offered.min(queues.ready.len()), Relaxed);
    }

    /// Turns an M's promise into an offer. The caller then fences and notifies.
    pub(crate) fn break_promise(&self) {
        self.offer_one(&self.queues.lock());
    }

    /// Takes the first ready closure, for an M that has `promised` to or to meet an offer.
    pub(crate) fn take_ready(&self, promised: bool) -> Option<C> {
        let mut queues = self.queues.lock();
        let offered = self.offered.load(Relaxed);
        let left = if promised {
            offered
        } else {
            offered.checked_sub(1)?
        };
        let closure = queues.ready.pop_front()?;
        queues.started += 1;
        if offered > 0 {
            self.offered.store(left.min(queues.ready.len()), Relaxed);
        }
        Some(closure)
    }

    /// Makes an admitted closure that could not get a thread the first to wait.
    pub(crate) fn put_back(&self, closure: C) {
        let mut queues = self.queues.lock();
        queues.admitted -= 1;
        queues.waiting.push_front(closure);
    }

    /// The same, unless no other closure has a thread that will become free. It is then given up.
    #[must_use]
    pub(crate) fn put_back_or_give_up(&self, closure: C) -> Option<C> {
        let mut queues = self.queues.lock();
        queues.admitted -= 1;
        if queues.admitted == 0 {
            return Some(closure);
        }
        queues.waiting.push_front(closure);
        None
    }

    /// Refuses new closures, and makes none ready any more. Those that wait still get their turn.
    pub(crate) fn close(&self) {
        self.queues.lock().closed = true;
    }
}
