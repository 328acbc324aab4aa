//! The read-write lock. A reader takes one permit, and a writer takes them all.

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::Arc;

use super::debug_lock;
use super::raw::RawRwLock;
use super::rwlock_guards::{
    OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};
use crate::blocking_wait::blocking_wait;
use crate::observe::instrument::{Kind, Resource};
use crate::observe::waits::Hold;
use crate::primitive::const_fn;
use crate::sync::error::TryLockError;
use crate::sync::traced;

/// As many as a semaphore holds on a 32-bit target.
const MAX_READERS: u32 = u32::MAX >> 3;

/// A lock for many readers or one writer, which may be held across an `await`.
///
/// Tasks get it in the order in which they asked, so a waiting writer holds up later readers. A
/// task that asks for a second read guard while it holds one can therefore deadlock. Cancelling a
/// wait loses its place in the queue, and nothing else. A panic does not poison the lock.
///
/// ```
/// # futures::executor::block_on(async {
/// let limit = gmp::sync::RwLock::new(10);
/// let (a, b) = (limit.read().await, limit.read().await);
/// assert!(limit.try_write().is_err());
/// drop((a, b));
/// *limit.write().await = 20;
/// # });
/// ```
pub struct RwLock<T: ?Sized> {
    pub(super) semaphore: RawRwLock,
    pub(super) max_readers: u32,
    pub(super) value: UnsafeCell<T>,
}

// SAFETY: threads share the value as readers, or have it in turn as writers.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    /// Makes an unlocked lock.
    #[track_caller]
    pub fn new(value: T) -> RwLock<T> {
        Self::with_max_readers(value, MAX_READERS)
    }

    /// Makes a lock that admits at most `max_reads` readers at a time.
    ///
    /// # Panics
    /// If that is 0, or more than `u32::MAX >> 3`.
    #[track_caller]
    pub fn with_max_readers(value: T, max_reads: u32) -> RwLock<T> {
        let mut lock = Self::const_with_max_readers(value, max_reads);
        lock.semaphore.resource = Resource::new(Kind::RwLock {
            max_readers: max_reads,
        });
        lock
    }

    const_fn! {
        /// [`Self::new`], for a `static`.
        pub const fn const_new(value: T) -> RwLock<T> {
            Self::const_with_max_readers(value, MAX_READERS)
        }
    }

    const_fn! {
        /// [`Self::with_max_readers`], for a `static`.
        #[track_caller]
        pub const fn const_with_max_readers(value: T, max_reads: u32) -> RwLock<T> {
            assert!(max_reads > 0, "a RwLock may not be created with 0 readers");
            assert!(
                max_reads <= MAX_READERS,
                "a RwLock may not be created with more than 536870911 readers"
            );
            RwLock {
                semaphore: RawRwLock::new(max_reads as usize),
                max_readers: max_reads,
                value: UnsafeCell::new(value),
            }
        }
    }

    /// Gives up the lock for its value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access.
    pub async fn read(&self) -> RwLockReadGuard<'_, T> {
        let outcome = traced::take(&self.semaphore, "RwLock::read", 1).await;
        self.semaphore.entered(outcome, 1, Hold::Guard);
        RwLockReadGuard::new(&self.semaphore, self.value.get())
    }

    /// [`Self::read`], for a guard that borrows nothing.
    pub async fn read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        let outcome = traced::take(&self.semaphore, "RwLock::read_owned", 1).await;
        self.semaphore.entered(outcome, 1, Hold::OwnedGuard);
        OwnedRwLockReadGuard::new(self)
    }

    /// Waits for exclusive access.
    pub async fn write(&self) -> RwLockWriteGuard<'_, T> {
        let outcome =
            traced::take(&self.semaphore, "RwLock::write", self.max_readers as usize).await;
        self.semaphore
            .entered(outcome, self.max_readers, Hold::Guard);
        RwLockWriteGuard::new(self)
    }

    /// [`Self::write`], for a guard that borrows nothing.
    pub async fn write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        let outcome = traced::take(
            &self.semaphore,
            "RwLock::write_owned",
            self.max_readers as usize,
        )
        .await;
        self.semaphore
            .entered(outcome, self.max_readers, Hold::OwnedGuard);
        OwnedRwLockWriteGuard { lock: self }
    }

    /// Takes shared access if that needs no waiting.
    pub fn try_read(&self) -> Result<RwLockReadGuard<'_, T>, TryLockError> {
        self.semaphore.try_enter(1, Hold::Guard)?;
        Ok(RwLockReadGuard::new(&self.semaphore, self.value.get()))
    }

    /// [`Self::try_read`], for a guard that borrows nothing.
    pub fn try_read_owned(self: Arc<Self>) -> Result<OwnedRwLockReadGuard<T>, TryLockError> {
        self.semaphore.try_enter(1, Hold::OwnedGuard)?;
        Ok(OwnedRwLockReadGuard::new(self))
    }

    /// Takes exclusive access if that needs no waiting.
    pub fn try_write(&self) -> Result<RwLockWriteGuard<'_, T>, TryLockError> {
        self.semaphore.try_enter(self.max_readers, Hold::Guard)?;
        Ok(RwLockWriteGuard::new(self))
    }

    /// [`Self::try_write`], for a guard that borrows nothing.
    pub fn try_write_owned(self: Arc<Self>) -> Result<OwnedRwLockWriteGuard<T>, TryLockError> {
        self.semaphore
            .try_enter(self.max_readers, Hold::OwnedGuard)?;
        Ok(OwnedRwLockWriteGuard { lock: self })
    }

    /// [`Self::read`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_read(&self) -> RwLockReadGuard<'_, T> {
        blocking_wait(self.read())
    }

    /// [`Self::read_owned`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        blocking_wait(self.read_owned())
    }

    /// [`Self::write`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_write(&self) -> RwLockWriteGuard<'_, T> {
        blocking_wait(self.write())
    }

    /// [`Self::write_owned`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        blocking_wait(self.write_owned())
    }

    /// The value, with no need to lock.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug_lock(f, "RwLock", self.try_read())
    }
}
