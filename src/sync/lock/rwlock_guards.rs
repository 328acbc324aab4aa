//! The six guards of the read-write lock.
//!
//! A mapped write guard cannot be downgraded: its closure had `&mut T`, and may have picked a part
//! that other readers can change through a `&T`.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use super::raw::RawRwLock;
use super::rwlock::RwLock;

/// Shared access to an [`RwLock`], which ends when this is dropped.
#[must_use = "dropping it unlocks at once"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    lock: &'a RawRwLock,
    data: *const T,
    _borrow: PhantomData<&'a T>,
}

/// Exclusive access to an [`RwLock`], which ends when this is dropped.
#[must_use = "dropping it unlocks at once"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    lock: &'a RawRwLock,
    permits: u32,
    data: *mut T,
    _borrow: PhantomData<&'a mut T>,
}

/// An [`RwLockWriteGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
pub struct RwLockMappedWriteGuard<'a, T: ?Sized> {
    lock: &'a RawRwLock,
    permits: u32,
    data: *mut T,
    _borrow: PhantomData<&'a mut T>,
}

/// An [`RwLockReadGuard`] that keeps its lock alive. `U` is the part of the value that it shows.
///
/// It can be mapped further if `U` is `T` or is `'static`. Otherwise the new guard could outlive
/// what `U` borrows.
#[clippy::has_significant_drop]
pub struct OwnedRwLockReadGuard<T: ?Sized, U: ?Sized = T> {
    lock: Arc<RwLock<T>>,
    /// Never written through. A `*const` would be covariant, and let a subtype forget a borrow.
    data: *mut U,
}

/// An [`RwLockWriteGuard`] that keeps its lock alive.
#[clippy::has_significant_drop]
pub struct OwnedRwLockWriteGuard<T: ?Sized> {
    pub(super) lock: Arc<RwLock<T>>,
}

/// An [`OwnedRwLockWriteGuard`] narrowed to a part `U` of the value.
///
/// It can be mapped further if `U` is `T` or is `'static`. Otherwise the new guard could outlive
/// what `U` borrows.
#[clippy::has_significant_drop]
pub struct OwnedRwLockMappedWriteGuard<T: ?Sized, U: ?Sized = T> {
    lock: Arc<RwLock<T>>,
    data: *mut U,
}

/// Implements `Send` or `Sync` for a guard, as a reference to its data plus a handle to its lock.
macro_rules! thread_safe {
    ($($marker:ident for [$($generics:tt)*] $guard:ty;)*) => {$(
        // SAFETY: each use asks at least what that reference and that handle would need.
        unsafe impl<$($generics)*> $marker for $guard {}
    )*};
}

thread_safe! {
    Send for [T: ?Sized + Sync] RwLockReadGuard<'_, T>;
    Sync for [T: ?Sized + Send + Sync] RwLockReadGuard<'_, T>;
    Send for [T: ?Sized + Send + Sync] RwLockWriteGuard<'_, T>;
    Sync for [T: ?Sized + Send + Sync] RwLockWriteGuard<'_, T>;
    Send for [T: ?Sized + Send + Sync] RwLockMappedWriteGuard<'_, T>;
    Sync for [T: ?Sized + Send + Sync] RwLockMappedWriteGuard<'_, T>;
    Send for [T: ?Sized + Send + Sync, U: ?Sized + Sync] OwnedRwLockReadGuard<T, U>;
    Sync for [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedRwLockReadGuard<T, U>;
    Send for [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedRwLockMappedWriteGuard<T, U>;
    Sync for [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedRwLockMappedWriteGuard<T, U>;
}

guard!(read [T: ?Sized] RwLockReadGuard<'_, T> => T,
    |this| data: this.data, release: this.lock.leave(1));
guard!(write [T: ?Sized] RwLockWriteGuard<'_, T> => T,
    |this| data: this.data, release: this.lock.leave(this.permits));
guard!(write [T: ?Sized] RwLockMappedWriteGuard<'_, T> => T,
    |this| data: this.data, release: this.lock.leave(this.permits));
guard!(read [T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U> => U,
    |this| data: this.data, release: this.lock.semaphore.leave(1));
guard!(write [T: ?Sized] OwnedRwLockWriteGuard<T> => T,
    |this| data: this.lock.value.get(), release: this.lock.semaphore.leave(this.lock.max_readers));
guard!(write [T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U> => U,
    |this| data: this.data, release: this.lock.semaphore.leave(this.lock.max_readers));

/// Writes the ways down from a write guard, given its `keep_reading`.
macro_rules! downgrading {
    ($whole:ty, $part:ty) => {
        /// Turns exclusive access into shared access, with no writer getting in between.
        pub fn downgrade(self) -> $whole {
            Self::downgrade_map(self, |whole| whole)
        }

        /// Downgrades, and narrows the guard to the part of the value that `f` picks.
        pub fn downgrade_map<F, U: ?Sized>(this: Self, f: F) -> $part
        where
            F: FnOnce(&T) -> &U,
        {
            let data: *const U = f(&this);
            this.keep_reading(data)
        }

        /// Like `downgrade_map`, but gives the write guard back if `f` picks nothing.
        pub fn try_downgrade_map<F, U: ?Sized>(this: Self, f: F) -> Result<$part, Self>
        where
            F: FnOnce(&T) -> Option<&U>,
        {
            match f(&this).map(ptr::from_ref) {
                Some(data) => Ok(this.keep_reading(data)),
                None => Err(this),
            }
        }
    };
}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    /// Takes over one permit of `lock`.
    pub(super) fn new(lock: &'a RawRwLock, data: *const T) -> Self {
        Self {
            lock,
            data,
            _borrow: PhantomData,
        }
    }

    narrowing!(<F, U> &T => U, RwLockReadGuard<'a, U>,
        |this, data| RwLockReadGuard::new(into_lock!(this), data));
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Takes over every permit of `lock`.
    pub(super) fn new(lock: &'a RwLock<T>) -> Self {
        Self {
            lock: &lock.semaphore,
            permits: lock.max_readers,
            data: lock.value.get(),
            _borrow: PhantomData,
        }
    }

    fn keep_reading<U: ?Sized>(self, data: *const U) -> RwLockReadGuard<'a, U> {
        let spare: u32 = self.permits - 1;
        let reader: RwLockReadGuard<'a, U> = RwLockReadGuard::new(into_lock!(self), data);
        reader.lock.downgrade(spare);
        reader
    }

    /// The same access, as the type that `map` returns.
    pub fn into_mapped(this: Self) -> RwLockMappedWriteGuard<'a, T> {
        Self::map(this, |whole| whole)
    }

    narrowing!(<F, U> &mut T => U, RwLockMappedWriteGuard<'a, U>,
        |this, data| RwLockMappedWriteGuard::new(this.permits, into_lock!(this), data));

    downgrading!(RwLockReadGuard<'a, T>, RwLockReadGuard<'a, U>);
}

impl<'a, T: ?Sized> RwLockMappedWriteGuard<'a, T> {
    fn new(permits: u32, lock: &'a RawRwLock, data: *mut T) -> Self {
        Self {
            lock,
            permits,
            data,
            _borrow: PhantomData,
        }
    }

    narrowing!(<F, U> &mut T => U, RwLockMappedWriteGuard<'a, U>,
        |this, data| RwLockMappedWriteGuard::new(this.permits, into_lock!(this), data));
}

impl<T: ?Sized> OwnedRwLockReadGuard<T> {
    /// Takes over one permit of `lock`.
    pub(super) fn new(lock: Arc<RwLock<T>>) -> Self {
        Self {
            data: lock.value.get(),
            lock,
        }
    }
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockReadGuard<T, U> {
    /// The lock that it holds.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.lock
    }

    narrowing!(<F, V> &U => V, OwnedRwLockReadGuard<T, V>, within T,
        |this, data| OwnedRwLockReadGuard { lock: into_lock!(this), data });
}

impl<T: ?Sized> OwnedRwLockWriteGuard<T> {
    fn keep_reading<U: ?Sized>(self, data: *const U) -> OwnedRwLockReadGuard<T, U> {
        let reader: OwnedRwLockReadGuard<T, U> = OwnedRwLockReadGuard {
            lock: into_lock!(self),
            data: data.cast_mut(),
        };
        reader.lock.semaphore.downgrade(reader.lock.max_readers - 1);
        reader
    }

    /// The lock that it holds.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.lock
    }

    /// The same access, as the type that `map` returns.
    pub fn into_mapped(this: Self) -> OwnedRwLockMappedWriteGuard<T> {
        Self::map(this, |whole| whole)
    }

    narrowing!(<F, U> &mut T => U, OwnedRwLockMappedWriteGuard<T, U>,
        |this, data| OwnedRwLockMappedWriteGuard { lock: into_lock!(this), data });

    downgrading!(OwnedRwLockReadGuard<T>, OwnedRwLockReadGuard<T, U>);
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockMappedWriteGuard<T, U> {
    /// The lock that it holds.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        &this.lock
    }

    narrowing!(<F, V> &mut U => V, OwnedRwLockMappedWriteGuard<T, V>, within T,
        |this, data| OwnedRwLockMappedWriteGuard { lock: into_lock!(this), data });
}
