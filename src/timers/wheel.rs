//! One P's timers: the levels behind a lock, and a bound on them that is read without it.
//!
//! No waker is called, cloned or dropped under the lock.
//!
//! The bound is lowered at once and raised lazily. Most timers are cancelled, and the next one is
//! due later than the last, so leaving the bound where it is spares the watcher nearly every call.
//! A stale bound costs one wake-up, since [`Wheel::fire_due`] works it out afresh.

use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::Waker;
#[cfg(feature = "time")]
use std::{pin::Pin, task::Poll};

use crossbeam_utils::CachePadded;

use super::NEVER;
use super::clock::{Clock, Follower};
#[cfg(feature = "time")]
use super::entry::Entry;
use super::entry::Link;
use super::levels::Levels;
#[cfg(feature = "time")]
use super::slack;
use super::slack::Crowd;
use crate::first_panic::FirstPanic;
use crate::primitive::AtomicU64;
use crate::spin_lock::{SpinGuard, SpinLock};
use crate::sys;

/// How many timers fire for one taking of the lock.
const BATCH: usize = if cfg!(all(test, loom)) { 2 } else { 32 };

/// Sleeps until a wheel's [`next_deadline`](Wheel::next_deadline), and so must hear when it drops.
pub(crate) trait Watcher: Send + Sync {
    /// Called with no lock held. A deadline of zero means that a test has changed the clock.
    fn deadline_moved_earlier(&self, deadline: u64);
}

/// The timer will never fire, because its runtime is gone.
#[cfg(feature = "time")]
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ShutDown;

pub(crate) struct Wheel {
    /// Written only under the lock. Other Ps read it, so it is apart from the lock's cache line.
    bound: AtomicU64,
    clock: Arc<Clock>,
    watcher: Weak<dyn Watcher>,
    locked: CachePadded<SpinLock<Locked>>,
}

struct Locked {
    shut_down: bool,
    levels: Levels,
    crowd: Crowd,
}

impl Wheel {
    pub(crate) fn new(clock: Arc<Clock>, watcher: Weak<dyn Watcher>) -> Arc<Wheel> {
        let wheel: Arc<Wheel> = Arc::new(Wheel {
            bound: AtomicU64::new(NEVER),
            clock,
            watcher,
            locked: CachePadded::new(SpinLock::new(
                0,
                Locked {
                    shut_down: false,
                    levels: Levels::new(),
                    crowd: Crowd::default(),
                },
            )),
        });
        wheel.clock.add_follower(Arc::<Wheel>::downgrade(&wheel));
        wheel
    }

    #[cfg(feature = "time")]
    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// A time before which no timer is due. There may be none due then, either.
    #[inline]
    pub(crate) fn next_deadline(&self) -> u64 {
        // Pairs with the store in `insert`: a thread that has announced its sleep either sees the
        // new timer here, or is seen by the watcher.
        self.bound.load(SeqCst)
    }

    /// May a timer end by the clock, without waiting for the wheel? Not while one with an earlier
    /// deadline may be waiting, or a timeout could beat a sleep that it should outlast. That one is
    /// due up to a millisecond after its deadline.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn is_due_at_once(&self, due: u64, now: u64) -> bool {
        let is_first = || due < self.next_deadline().saturating_sub(slack::MILLISECOND);
        due <= now && (self.clock.is_paused() || is_first())
    }

    /// Raises [`Self::next_deadline`] past the timers that have been cancelled, where that is cheap.
    #[cfg(tokio_unstable)]
    pub(crate) fn forget_cancelled(&self) {
        self.raise_bound(&self.locked.lock());
    }

    /// Wakes the timers that are due by `now`, a reading of the clock, earliest first. Returns
    /// how many there were. Afterwards [`Self::next_deadline`] is later than `now`.
    ///
    /// If a waker panics, the panic goes on once all the others have been woken.
    pub(crate) fn fire_due(&self, now: u64) -> usize {
        let now: u64 = now.min(NEVER - 1);
        let paused: bool = self.clock.is_paused();
        self.clock.note_firing(now);
        self.wake_in_batches(|Locked { levels, crowd, .. }| {
            let link: Link = levels.pop_due(now, paused)?;
            crowd.count(now);
            // SAFETY: the entry has just left its list.
            Some(unsafe { link.release(link.due()) })
        })
    }

    /// Wakes every timer, and refuses new ones.
    pub(crate) fn shut_down(&self) {
        self.locked.lock().shut_down = true;
        self.wake_in_batches(|locked| {
            let link = locked.levels.pop_any()?;
            // SAFETY: the entry has just left its list.
            Some(unsafe { link.release(0) })
        });
    }

    /// Links `entry`, unless it is known to be due already. One that `is_long` may join a crowd.
    ///
    /// # Safety
    /// The caller owns the entry, which is not linked. It uses the entry with no other wheel, and
    /// calls [`Self::cancel`] before it drops the entry, unless it has seen it unlinked.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn arm(
        &self,
        entry: Pin<&Entry>,
        due: u64,
        is_long: bool,
        waker: Waker,
    ) -> Poll<Result<(), ShutDown>> {
        // A local, so it is dropped before the `waker` parameter.
        let locked: SpinGuard<'_, Locked> = self.locked.lock();
        if locked.shut_down {
            return Poll::Ready(Err(ShutDown));
        }
        if due <= locked.levels.cursor() {
            // SAFETY: the caller owns the entry, which is not linked.
            unsafe { entry.set_reached(due) };
            return Poll::Ready(Ok(()));
        }
        let in_crowd = (locked.crowd.due(entry.deadline()))
            .filter(|&shared| is_long && shared > locked.levels.cursor());
        let due = in_crowd.unwrap_or(due);
        // SAFETY: the lock is held, and the caller promises the rest.
        self.insert(locked, unsafe { entry.link(due, waker) });
        Poll::Pending
    }

    /// Gives `entry` another waker. Returns `false` if it is no longer linked.
    ///
    /// # Safety
    /// The caller owns the entry, and uses it with no other wheel.
    #[cfg(feature = "time")]
    pub(super) unsafe fn replace_waker(&self, entry: &Entry, waker: Waker) -> bool {
        let locked: SpinGuard<'_, Locked> = self.locked.lock();
        // SAFETY: the lock is held, and the caller owns the entry.
        let Some(link) = (unsafe { entry.as_link() }) else {
            return false;
        };
        // SAFETY: the caller owns the entry.
        let old: Waker = unsafe { link.replace_waker(waker) };
        drop(locked);
        drop(old);
        true
    }

    /// Lowers the deadline of `entry`, which keeps its waker if it is linked.
    ///
    /// # Safety
    /// The caller owns the entry, and uses it with no other wheel.
    #[cfg(feature = "time")]
    pub(super) unsafe fn move_earlier(&self, entry: &Entry, deadline: u64) {
        let now: u64 = self.clock.settled();
        let due: u64 = slack::due(deadline, now, self.clock.is_paused());
        let mut locked: SpinGuard<'_, Locked> = self.locked.lock();
        entry.set_deadline(deadline);
        // SAFETY: the lock is held, and the caller owns the entry.
        let Some(link) = (unsafe { entry.as_link() }) else {
            return;
        };
        // SAFETY: a linked entry is in the levels of its wheel.
        unsafe { locked.levels.remove(link) };
        if due > locked.levels.cursor() && !self.is_due_at_once(due, now) {
            link.set_due(due);
            return self.insert(locked, link);
        }
        // SAFETY: the entry has just left its list.
        let waker: Waker = unsafe { link.release(due) };
        self.unlock_after_removal(locked);
        waker.wake();
    }

    /// Unlinks `entry`, if it is linked.
    ///
    /// # Safety
    /// The caller owns the entry, and uses it with no other wheel.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn cancel(&self, entry: &Entry) {
        let mut locked: SpinGuard<'_, Locked> = self.locked.lock();
        // SAFETY: the lock is held, and the caller owns the entry.
        if let Some(link) = unsafe { entry.as_link() } {
            // SAFETY: a linked entry is in the levels of its wheel, and leaves them first.
            let waker: Waker = unsafe {
                locked.levels.remove(link);
                link.release(0)
            };
            self.unlock_after_removal(locked);
            drop(waker);
        }
    }

    #[cfg(feature = "time")]
    #[inline]
    fn insert(&self, mut locked: SpinGuard<'_, Locked>, link: Link) {
        let due: u64 = link.due();
        locked.levels.insert(link);
        if due < self.bound.load(Relaxed) {
            // Pairs with the load in `next_deadline`.
            self.bound.store(due, SeqCst);
            drop(locked);
            self.tell_watcher(due);
        }
    }

    /// A paused clock jumps to the bound, and must not jump for a timer that is gone.
    #[cfg(feature = "time")]
    #[inline]
    fn unlock_after_removal(&self, locked: SpinGuard<'_, Locked>) {
        if self.clock.is_paused() {
            self.raise_bound(&locked);
        }
    }

    fn raise_bound(&self, locked: &Locked) {
        let earliest: u64 = locked.levels.earliest();
        debug_assert!(earliest >= self.bound.load(Relaxed));
        self.bound.store(earliest, Relaxed);
    }

    #[cfg_attr(
        not(feature = "time"),
        expect(dead_code, reason = "the scheduler watches all the same")
    )]
    fn tell_watcher(&self, deadline: u64) {
        if let Some(watcher) = self.watcher.upgrade() {
            watcher.deadline_moved_earlier(deadline);
        }
    }

    /// Wakes what `next` yields under the lock until it yields nothing, and counts the wakes.
    fn wake_in_batches(&self, mut next: impl FnMut(&mut Locked) -> Option<Waker>) -> usize {
        let mut batch: [Option<Waker>; BATCH] = [const { None }; BATCH];
        let mut woken: usize = 0;
        let mut panic: FirstPanic = FirstPanic::default();
        loop {
            let mut locked: SpinGuard<'_, Locked> = self.locked.lock();
            let mut taken: usize = 0;
            while taken < BATCH {
                let Some(waker) = next(&mut locked) else {
                    break;
                };
                // A task that has slept has left the caches.
                sys::prefetch(waker.data());
                batch[taken] = Some(waker);
                taken += 1;
            }
            self.raise_bound(&locked);
            drop(locked);

            batch
                .iter_mut()
                .map_while(Option::take)
                .for_each(|waker| panic.wake(waker));
            woken += taken;
            if taken < BATCH {
                panic.resume();
                return woken;
            }
        }
    }
}

impl Follower for Wheel {
    #[cfg(feature = "test-util")]
    fn clock_changed(&self) {
        self.raise_bound(&self.locked.lock());
        self.tell_watcher(0);
    }
}

impl fmt::Debug for Wheel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wheel")
            .field("next_deadline", &self.next_deadline())
            .finish_non_exhaustive()
    }
}
