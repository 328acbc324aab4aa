//! Blocking closures that have not started, and the count that caps those that have.
//!
//! A closure is *admitted* while fewer than the cap are, and otherwise *waits* its turn. An
//! admitted one goes to an M with no P, or is *promised* a run by the M that spawned it, or is
//! *offered* to every M that has a P. One that is promised takes no lock that Ps share.
//!
//! # No closure is left waiting
//! The count and a flag for "some wait" are one word. A closure that is about to wait raises the
//! flag and then reads the count, under the lock. One that ends lowers the count and reads the
//! flag in one step. So the first sees the room, or the second sees the flag and takes the lock.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use super::site_table::SiteKey;
use crate::primitive::{AtomicUsize, Mutex};
use crate::sched::g::G;

/// A G that makes one blocking call.
pub(crate) struct Closure {
    pub(crate) g: G,
    pub(crate) site: SiteKey,
}

/// The closure that a P's holder has promised to run when its poll ends.
pub(crate) struct Promised<C>(Mutex<Option<C>>);

impl<C> Default for Promised<C> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<C> Promised<C> {
    /// Keeps `closure` if the place is free and the M still `has_p`. That is asked under the lock,
    /// which sysmon takes after a retake. So sysmon finds the closure, or the M finds the P gone.
    pub(crate) fn put(&self, closure: C, has_p: impl FnOnce() -> bool) -> Result<(), C> {
        let mut place = self.0.lock();
        if place.is_some() || !has_p() {
            return Err(closure);
        }
        *place = Some(closure);
        Ok(())
    }

    pub(crate) fn take(&self) -> Option<C> {
        self.0.lock().take()
    }
}

/// What has become of a new closure.
#[must_use]
pub(crate) enum Admission<C> {
    Admitted(C),
    /// It is queued. With `room` the cap is not reached, and those ahead of it only lack a thread.
    Waits {
        room: bool,
    },
    Closed(C),
}

const SOME_WAIT: usize = 1;
const CLOSED: usize = 2;
const ONE_ADMITTED: usize = 4;

struct Queues<C> {
    offered: VecDeque<C>,
    waiting: VecDeque<C>,
    /// How many were ever taken from `offered`. By this sysmon sees an offer that no M takes.
    taken: u64,
}

pub(crate) struct ClosureQueue<C> {
    /// The admitted closures and the two flags. The flags change only under the lock, and while
    /// one is raised the count grows only there. Every change is `AcqRel`, so that with a cap of
    /// one each closure comes after all that the last one did.
    word: CachePadded<AtomicUsize>,
    queues: CachePadded<Mutex<Queues<C>>>,
    /// The length of `offered`. It changes under the lock.
    offers: CachePadded<AtomicUsize>,
    cap: usize,
}

/// What sysmon needs to know.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    /// Names the first closure on offer, if there is one.
    pub(crate) first_offered: Option<u64>,
    /// A closure waits although there is room for it, because the OS has refused a thread.
    pub(crate) wants_thread: bool,
}

impl<C> ClosureQueue<C> {
    pub(crate) fn new(cap: usize) -> Self {
        Self {
            word: CachePadded::default(),
            queues: CachePadded::new(Mutex::new(Queues {
                offered: VecDeque::new(),
                waiting: VecDeque::new(),
                taken: 0,
            })),
            offers: CachePadded::default(),
            cap,
        }
    }

    #[inline]
    pub(crate) fn any_offered(&self) -> bool {
        self.offers.load(Relaxed) > 0
    }

    fn admitted(&self) -> usize {
        // Pairs with each change of the word: a closure that has ended has woken its joiner.
        self.word.load(Acquire) / ONE_ADMITTED
    }

    /// Has every closure ended?
    pub(crate) fn is_empty(&self) -> bool {
        self.word.load(Acquire) & !CLOSED == 0
    }

    pub(crate) fn running_and_waiting(&self) -> (usize, usize) {
        let queues = self.queues.lock();
        (
            self.admitted() - queues.offered.len(),
            queues.offered.len() + queues.waiting.len(),
        )
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let queues = self.queues.lock();
        Backlog {
            first_offered: (!queues.offered.is_empty()).then_some(queues.taken),
            wants_thread: !queues.waiting.is_empty() && self.admitted() < self.cap,
        }
    }

    /// Takes in a new closure. A queue that is closed takes only one that is `privileged`.
    #[inline]
    pub(crate) fn admit(&self, closure: C, privileged: impl FnOnce() -> bool) -> Admission<C> {
        let add_one = |word: usize| {
            let is_plain = word % ONE_ADMITTED == 0;
            (is_plain && word / ONE_ADMITTED < self.cap).then_some(word + ONE_ADMITTED)
        };
        if self.word.fetch_update(AcqRel, Relaxed, add_one).is_ok() {
            return Admission::Admitted(closure);
        }
        let mut queues = self.queues.lock();
        if self.word.load(Relaxed) & CLOSED != 0 && !privileged() {
            return Admission::Closed(closure);
        }
        self.word.fetch_or(SOME_WAIT, AcqRel);
        queues.waiting.push_back(closure);
        match (queues.waiting.len() == 1).then(|| self.admit_first(&mut queues)) {
            Some(Some(closure)) => Admission::Admitted(closure),
            _ => Admission::Waits {
                room: self.admitted() < self.cap,
            },
        }
    }

    fn admit_first(&self, queues: &mut Queues<C>) -> Option<C> {
        let first = (self.admitted() < self.cap).then(|| queues.waiting.pop_front())??;
        let lowered = if queues.waiting.is_empty() {
            SOME_WAIT
        } else {
            0
        };
        self.word.fetch_add(ONE_ADMITTED - lowered, AcqRel);
        Some(first)
    }

    /// Admits the first closure that waits, if there is room.
    pub(crate) fn admit_waiting(&self) -> Option<C> {
        self.admit_first(&mut self.queues.lock())
    }

    /// Counts the end of a closure, and admits the one that has waited for that.
    #[inline]
    #[must_use]
    pub(crate) fn end_one(&self) -> Option<C> {
        let some_wait = self.word.fetch_sub(ONE_ADMITTED, AcqRel) & SOME_WAIT != 0;
        some_wait.then(|| self.admit_waiting())?
    }

    /// Offers an admitted closure, after which the caller fences and notifies. A queue that is
    /// closed gives it back.
    pub(crate) fn offer(&self, closure: C) -> Result<(), C> {
        let mut queues = self.queues.lock();
        if self.word.load(Relaxed) & CLOSED != 0 {
            return Err(closure);
        }
        queues.offered.push_back(closure);
        self.offers.store(queues.offered.len(), Relaxed);
        Ok(())
    }

    pub(crate) fn take_offered(&self) -> Option<C> {
        let mut queues = self.queues.lock();
        let closure = queues.offered.pop_front()?;
        queues.taken += 1;
        self.offers.store(queues.offered.len(), Relaxed);
        Some(closure)
    }

    /// Makes an admitted closure that could not get a thread the first to wait.
    pub(crate) fn put_back(&self, closure: C) {
        self.put_first(&mut self.queues.lock(), closure);
    }

    /// Like `put_back`, if another closure has a thread that will become free. Otherwise the
    /// closure is returned, since it might wait for ever.
    #[must_use]
    pub(crate) fn put_back_or_give_up(&self, closure: C) -> Option<C> {
        let mut queues = self.queues.lock();
        let was_alone = self.put_first(&mut queues, closure) == 1;
        let given_up = was_alone.then(|| queues.waiting.pop_front())?;
        if queues.waiting.is_empty() {
            self.word.fetch_and(!SOME_WAIT, AcqRel);
        }
        given_up
    }

    /// Takes the closures that wait, if none is admitted whose thread they could get.
    pub(crate) fn give_up_waiting(&self) -> VecDeque<C> {
        let mut queues = self.queues.lock();
        if self.admitted() > 0 {
            return VecDeque::new();
        }
        self.word.fetch_and(!SOME_WAIT, AcqRel);
        std::mem::take(&mut queues.waiting)
    }

    /// Returns how many were admitted before.
    fn put_first(&self, queues: &mut Queues<C>, closure: C) -> usize {
        queues.waiting.push_front(closure);
        self.word.fetch_or(SOME_WAIT, AcqRel);
        self.word.fetch_sub(ONE_ADMITTED, AcqRel) / ONE_ADMITTED
    }

    /// Refuses new closures and offers. Those that wait still get their turn.
    pub(crate) fn close(&self) {
        let _locked = self.queues.lock();
        self.word.fetch_or(CLOSED, AcqRel);
    }
}
