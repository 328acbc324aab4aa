//! A lock without its value: a semaphore that remembers who holds it, so that dumps find deadlocks.
//!
//! The record is a hint, and no part of the locking. It is written with plain stores, so two
//! readers may take one slot, and a guard that another task drops stays in it until the next writer.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::observe::instrument::Resource;
use crate::observe::waits::{Actor, Hold, ON, Reason, WaitKind};
use crate::primitive::const_fn;
use crate::sync::error::TryLockError;
use crate::sync::permits::{self, Pool};
use crate::sync::queue::{WaitQueue, current_actor};
use crate::sync::traced::{self, Shown};

pub(super) type RawMutex = RawLock<{ ON as usize }>;

/// Readers beyond the first four at a time are not remembered.
pub(super) type RawRwLock = RawLock<{ 4 * ON as usize }>;

/// A slot is zero, or an actor with one more than its place in this list above it.
const HOLDS: [Hold; 3] = [Hold::Guard, Hold::OwnedGuard, Hold::Granted];

const ACTOR: u32 = (1 << Actor::BITS) - 1;

#[inline(always)]
fn entry(actor: Actor, hold: Hold) -> u32 {
    let place = HOLDS.iter().position(|&it| it == hold);
    place.map_or(0, |place| (place as u32 + 1) << Actor::BITS | actor.0)
}

pub(super) struct RawLock<const SLOTS: usize> {
    queue: WaitQueue,
    pub(super) resource: Resource,
    /// A mutex never clears its slot: whenever somebody waits, the last entry is the true one.
    holders: [AtomicU32; SLOTS],
}

impl<const SLOTS: usize> RawLock<SLOTS> {
    const_fn! {
        pub(super) const fn new(permits: usize) -> Self {
            Self {
                queue: WaitQueue::new(permits::word_of(permits), ()),
                resource: Resource::none(),
                holders: [const { AtomicU32::new(0) }; SLOTS],
            }
        }
    }

    #[inline]
    pub(super) fn try_enter(&self, permits: u32, hold: Hold) -> Result<(), TryLockError> {
        let outcome = traced::try_take(self, permits as usize);
        outcome.or(Err(TryLockError(())))?;
        self.entered(Ok::<(), ()>(()), permits, hold);
        Ok(())
    }

    /// Follows each [`Pool::take`].
    #[inline(always)]
    pub(super) fn entered<E>(&self, outcome: Result<(), E>, permits: u32, hold: Hold) {
        assert!(outcome.is_ok(), "a lock's semaphore is never closed");
        if SLOTS > 1 && permits > 1 {
            self.holders.iter().for_each(|it| it.store(0, Relaxed));
        }
        if SLOTS > 0 {
            self.remember(entry(current_actor(), hold));
        }
    }

    #[inline]
    pub(super) fn leave(&self, permits: u32) {
        if SLOTS > 1 {
            let (actor, granted) = (current_actor(), entry(Actor(0), Hold::Granted));
            self.forget(|it| it & ACTOR == actor.0 && it & !ACTOR != granted);
        }
        traced::unlock(self, permits as usize);
    }

    /// Gives back a writer's `spare` permits. It stays a holder.
    #[inline]
    pub(super) fn downgrade(&self, spare: u32) {
        traced::unlock(self, spare as usize);
    }

    #[inline(always)]
    fn remember(&self, entry: u32) {
        if let Some(slot) = (self.holders.iter()).find(|it| SLOTS == 1 || it.load(Relaxed) == 0) {
            slot.store(entry, Relaxed);
        }
    }

    #[inline(always)]
    fn forget(&self, is_it: impl Fn(u32) -> bool) {
        if let Some(slot) = self.holders.iter().find(|it| is_it(it.load(Relaxed))) {
            slot.store(0, Relaxed);
        }
    }
}

impl<const SLOTS: usize> Shown for RawLock<SLOTS> {
    fn resource(&self) -> &Resource {
        &self.resource
    }
}

impl<const SLOTS: usize> Pool for RawLock<SLOTS> {
    type State = ();

    #[inline]
    fn queue(&self) -> &WaitQueue {
        &self.queue
    }

    #[inline]
    fn release(&self, permits: usize) {
        let mut locked = self.queue.lock();
        if SLOTS > 0 && locked.has_waiters() {
            locked.foresee_pay(permits, |actor| self.remember(entry(actor, Hold::Granted)));
        }
        let fitted = permits::add(&mut locked, permits);
        debug_assert!(fitted, "a lock gets back only the permits that it gave");
        drop(locked);
        traced::note_permits(self);
    }

    #[inline]
    fn wait_ends(&self, actor: Actor) {
        if SLOTS > 1 {
            self.forget(|it| it == entry(actor, Hold::Granted));
        }
    }

    fn reason(&self) -> Reason {
        let holder = |slot: &AtomicU32| {
            let entry = slot.load(Relaxed);
            let place = (entry >> Actor::BITS).checked_sub(1)?;
            Some((Actor(entry & ACTOR), HOLDS[place as usize]))
        };
        Reason {
            blockers: self.holders.iter().filter_map(holder).collect(),
            ..WaitKind::Lock.into()
        }
    }
}
