//! The mutex and its guards.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::debug_lock;
use super::raw::RawMutex;
use crate::blocking_wait::blocking_wait;
use crate::observe::instrument::{Kind, Resource};
use crate::observe::waits::Hold;
use crate::primitive::const_fn;
use crate::sync::error::TryLockError;
use crate::sync::traced;

/// A lock that may be held across an `await`, and that tasks get in the order in which they asked.
///
/// Cancelling a wait loses its place in the queue, and nothing else. A panic unlocks the mutex and
/// does not poison it. For data that is never held across an `await`, std's mutex is cheaper.
///
/// ```
/// # futures::executor::block_on(async {
/// let log = gmp::sync::Mutex::new(Vec::new());
/// log.lock().await.push("started");
/// assert_eq!(log.into_inner(), ["started"]);
/// # });
/// ```
pub struct Mutex<T: ?Sized> {
    semaphore: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// Makes an unlocked mutex.
    #[track_caller]
    pub fn new(t: T) -> Self {
        let mut mutex = Self::const_new(t);
        mutex.semaphore.resource = Resource::new(Kind::Mutex);
        mutex
    }

    const_fn! {
        /// [`Self::new`], for a `static`.
        pub const fn const_new(t: T) -> Self {
            Self { semaphore: RawMutex::new(1), value: UnsafeCell::new(t) }
        }
    }

    /// Gives up the mutex for its value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    pub async fn lock(&self) -> MutexGuard<'_, T> {
        let outcome = traced::take(&self.semaphore, "Mutex::lock", 1).await;
        self.semaphore.entered(outcome, 1, Hold::Guard);
        MutexGuard { lock: self }
    }

    /// [`Self::lock`], for a guard that borrows nothing.
    pub async fn lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        let outcome = traced::take(&self.semaphore, "Mutex::lock_owned", 1).await;
        self.semaphore.entered(outcome, 1, Hold::OwnedGuard);
        OwnedMutexGuard { lock: self }
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>, TryLockError> {
        self.semaphore.try_enter(1, Hold::Guard)?;
        Ok(MutexGuard { lock: self })
    }

    /// [`Self::try_lock`], for a guard that borrows nothing.
    pub fn try_lock_owned(self: Arc<Self>) -> Result<OwnedMutexGuard<T>, TryLockError> {
        self.semaphore.try_enter(1, Hold::OwnedGuard)?;
        Ok(OwnedMutexGuard { lock: self })
    }

    /// [`Self::lock`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_lock(&self) -> MutexGuard<'_, T> {
        blocking_wait(self.lock())
    }

    /// [`Self::lock_owned`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        blocking_wait(self.lock_owned())
    }

    /// The value, with no need to lock.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_lock(f, "Mutex", self.try_lock())
    }
}

/// A locked [`Mutex`], which unlocks when this is dropped.
#[must_use = "dropping it unlocks at once"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized> {
    lock: &'a Mutex<T>,
}

/// A [`MutexGuard`] that keeps its mutex alive.
#[clippy::has_significant_drop]
pub struct OwnedMutexGuard<T: ?Sized> {
    lock: Arc<Mutex<T>>,
}

/// A [`MutexGuard`] narrowed to a part of the value.
#[must_use = "dropping it unlocks at once"]
#[clippy::has_significant_drop]
pub struct MappedMutexGuard<'a, T: ?Sized> {
    lock: &'a RawMutex,
    data: *mut T,
    _borrow: PhantomData<&'a mut T>,
}

/// An [`OwnedMutexGuard`] narrowed to a part `U` of the value.
///
/// It can be mapped further if `U` is `T` or is `'static`. Otherwise the new guard could outlive
/// what `U` borrows.
#[must_use = "dropping it unlocks at once"]
#[clippy::has_significant_drop]
pub struct OwnedMappedMutexGuard<T: ?Sized, U: ?Sized = T> {
    lock: Arc<Mutex<T>>,
    data: *mut U,
}

// SAFETY: sharing the guard shares the value, and the mutex too.
unsafe impl<T: ?Sized + Send + Sync> Sync for MutexGuard<'_, T> {}
// SAFETY: as for the borrowed guard.
unsafe impl<T: ?Sized + Send + Sync> Sync for OwnedMutexGuard<T> {}
// SAFETY: it is a `&mut T`, and any thread may release a permit.
unsafe impl<T: ?Sized + Send> Send for MappedMutexGuard<'_, T> {}
// SAFETY: sharing it shares only a `&T`.
unsafe impl<T: ?Sized + Sync> Sync for MappedMutexGuard<'_, T> {}
// SAFETY: it is a `&mut U` and an `Arc<Mutex<T>>`.
unsafe impl<T: ?Sized + Send, U: ?Sized + Send> Send for OwnedMappedMutexGuard<T, U> {}
// SAFETY: sharing it shares only a `&U`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync for OwnedMappedMutexGuard<T, U> {}

guard!(write [T: ?Sized] MutexGuard<'_, T> => T,
    |this| data: this.lock.value.get(), release: this.lock.semaphore.leave(1));
guard!(write [T: ?Sized] OwnedMutexGuard<T> => T,
    |this| data: this.lock.value.get(), release: this.lock.semaphore.leave(1));
guard!(write [T: ?Sized] MappedMutexGuard<'_, T> => T,
    |this| data: this.data, release: this.lock.leave(1));
guard!(write [T: ?Sized, U: ?Sized] OwnedMappedMutexGuard<T, U> => U,
    |this| data: this.data, release: this.lock.semaphore.leave(1));

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// The mutex that it has locked.
    pub fn mutex(this: &Self) -> &'a Mutex<T> {
        this.lock
    }

    narrowing!(<U, F> &mut T => U, MappedMutexGuard<'a, U>, |this, data| MappedMutexGuard {
        lock: &into_lock!(this).semaphore,
        data,
        _borrow: PhantomData,
    });
}

impl<T: ?Sized> OwnedMutexGuard<T> {
    /// The mutex that it has locked.
    pub fn mutex(this: &Self) -> &Arc<Mutex<T>> {
        &this.lock
    }

    narrowing!(<U, F> &mut T => U, OwnedMappedMutexGuard<T, U>, |this, data| OwnedMappedMutexGuard {
        lock: into_lock!(this),
        data,
    });
}

impl<'a, T: ?Sized> MappedMutexGuard<'a, T> {
    narrowing!(<U, F> &mut T => U, MappedMutexGuard<'a, U>, |this, data| MappedMutexGuard {
        lock: into_lock!(this),
        data,
        _borrow: PhantomData,
    });
}

impl<T: ?Sized, U: ?Sized> OwnedMappedMutexGuard<T, U> {
    narrowing!(<S, F> &mut U => S, OwnedMappedMutexGuard<T, S>, within T, |this, data| OwnedMappedMutexGuard {
        lock: into_lock!(this),
        data,
    });
}
