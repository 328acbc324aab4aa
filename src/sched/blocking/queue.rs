//! Blocking closures that have not started, the count that caps those that have, and the closure
//! threads that are idle.
//!
//! A closure is *admitted* while fewer than the cap are, and otherwise *waits* its turn. An
//! admitted one goes to a closure thread, or is *promised* a run by the M that spawned it. One that
//! is promised takes no lock that Ps share.
//!
//! # No closure is left waiting
//! The count and a flag for "some wait" are one word. A closure that is about to wait raises the
//! flag and then reads the count, under the lock. One that ends lowers the count and reads the
//! flag in one step. So the first sees the room, or the second sees the flag and takes the lock.
//!
//! # No more closure threads than the cap
//! A thread counts its closure's end and becomes idle under one hold of the lock. So the closure
//! that is admitted in its place finds it, and needs no new thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use super::site_table::SiteKey;
use crate::primitive::{AtomicUsize, Mutex};
use crate::sched::g::G;

/// A G that makes one blocking call.
pub(crate) struct Closure {
    pub(crate) g: G,
    pub(crate) site: SiteKey,
    /// It runs the program's code, which may change its thread. gmp's own, as in `fs`, do not.
    pub(crate) is_users: bool,
}

/// What a P's holder has promised to see to when its poll ends: a closure, or a cork.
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

    pub(crate) fn get(&self) -> Option<C>
    where
        C: Clone,
    {
        self.0.lock().clone()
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

/// What a closure thread does after its closure.
#[must_use]
pub(crate) enum Next<C> {
    Run(C),
    /// It is listed as idle, and whoever takes it off that list sends it a job.
    Sleep,
    Exit,
}

struct Queues<C, T> {
    waiting: VecDeque<C>,
    /// The last one in is the first one out, so that the others can retire. `None` once dismissed.
    idle: Option<Vec<Arc<T>>>,
}

/// `C` is a closure, and `T` a thread.
pub(crate) struct ClosureQueue<C, T> {
    /// The admitted closures and the two flags. The flags change only under the lock, and while
    /// one is raised the count grows only there. Every change is `AcqRel`, so that with a cap of
    /// one each closure comes after all that the last one did.
    word: CachePadded<AtomicUsize>,
    queues: CachePadded<Mutex<Queues<C, T>>>,
    cap: usize,
}

impl<C, T> ClosureQueue<C, T> {
    pub(crate) fn new(cap: usize) -> Self {
        Self {
            word: CachePadded::default(),
            queues: CachePadded::new(Mutex::new(Queues {
                waiting: VecDeque::new(),
                idle: Some(Vec::new()),
            })),
            cap,
        }
    }

    fn admitted(&self) -> usize {
        // Pairs with each change of the word: a closure that has ended has woken its joiner.
        self.word.load(Acquire) / ONE_ADMITTED
    }

    /// Has every closure ended?
    pub(crate) fn is_empty(&self) -> bool {
        self.word.load(Acquire) & !CLOSED == 0
    }

    pub(crate) fn waiting(&self) -> usize {
        self.queues.lock().waiting.len()
    }

    pub(crate) fn idle_threads(&self) -> usize {
        self.queues.lock().idle.as_ref().map_or(0, Vec::len)
    }

    /// Does a closure wait although there is room for it, because the OS has refused a thread?
    pub(crate) fn wants_thread(&self) -> bool {
        !self.queues.lock().waiting.is_empty() && self.admitted() < self.cap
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

    fn admit_first(&self, queues: &mut Queues<C, T>) -> Option<C> {
        let first = (self.admitted() < self.cap).then(|| queues.waiting.pop_front())??;
        let lowered = if queues.waiting.is_empty() {
            // A burst's memory would otherwise stay for as long as the runtime does.
            queues.waiting.shrink_to(self.cap);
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

    /// For an M: counts the end of a closure, and admits the one that has waited for that.
    #[inline]
    #[must_use]
    pub(crate) fn end_one(&self) -> Option<C> {
        let some_wait = self.word.fetch_sub(ONE_ADMITTED, AcqRel) & SOME_WAIT != 0;
        some_wait.then(|| self.admit_waiting())?
    }

    /// For a closure thread: counts the end of its closure, and finds it the next or lists it.
    pub(crate) fn end_on(&self, thread: &Arc<T>) -> Next<C> {
        let mut queues = self.queues.lock();
        self.word.fetch_sub(ONE_ADMITTED, AcqRel);
        if let Some(next) = self.admit_first(&mut queues) {
            return Next::Run(next);
        }
        match &mut queues.idle {
            Some(idle) => {
                idle.push(thread.clone());
                Next::Sleep
            }
            None => Next::Exit,
        }
    }

    pub(crate) fn take_idle_thread(&self) -> Option<Arc<T>> {
        self.queues.lock().idle.as_mut()?.pop()
    }

    /// Takes `thread` off the list so that it can end. False if a job is on its way to it.
    #[must_use]
    pub(crate) fn retire(&self, thread: &Arc<T>) -> bool {
        let mut queues = self.queues.lock();
        let Some(idle) = &mut queues.idle else {
            return false;
        };
        let at = idle.iter().position(|other| Arc::ptr_eq(other, thread));
        at.map(|at| idle.remove(at)).is_some()
    }

    /// Returns the idle threads, and lists no more.
    pub(crate) fn dismiss_threads(&self) -> Vec<Arc<T>> {
        self.queues.lock().idle.take().unwrap_or_default()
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
    fn put_first(&self, queues: &mut Queues<C, T>, closure: C) -> usize {
        queues.waiting.push_front(closure);
        self.word.fetch_or(SOME_WAIT, AcqRel);
        self.word.fetch_sub(ONE_ADMITTED, AcqRel) / ONE_ADMITTED
    }

    /// Refuses new closures. Those that wait still get their turn.
    pub(crate) fn close(&self) {
        let _locked = self.queues.lock();
        self.word.fetch_or(CLOSED, AcqRel);
    }
}
