//! The atomics, locks and cells that gmp's concurrent code is written against.
//!
//! They are std's, except in the crate's own tests under `--cfg loom`. There they are loom's,
//! so that the models explore the code that ships.

use std::sync::PoisonError;

#[cfg(any(feature = "sync", all(test, loom)))]
pub(crate) use backend::Arc;
#[cfg(feature = "rt")]
pub(crate) use backend::atomic::{AtomicPtr, AtomicU64, fence};
#[cfg(any(feature = "rt", feature = "sync"))]
pub(crate) use backend::{
    Condvar, UnsafeCell,
    atomic::{AtomicBool, AtomicU8, AtomicUsize},
    hint::spin_loop,
    thread::yield_now as yield_thread,
};
pub(crate) use backend::{MutexGuard, const_fn};

/// A mutex that ignores poisoning: gmp leaves no invariant broken where a panic can start.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(backend::Mutex<T>);

impl<T> Mutex<T> {
    const_fn! {
        #[allow(dead_code, reason = "whether it is in use depends on the features")]
        pub(crate) const fn new(value: T) -> Self {
            Self(backend::Mutex::new(value))
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Locks one of std's mutexes as [`Mutex::lock`] does. It is for statics, and for whatever else no
/// model explores.
#[allow(dead_code, reason = "whether it is in use depends on the features")]
#[inline]
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(not(all(test, loom)))]
mod backend {
    pub(crate) use std::sync::*;
    #[cfg(any(feature = "rt", feature = "sync"))]
    pub(crate) use std::{hint, thread};

    /// std's `UnsafeCell` behind loom's interface, in which every access has a visible extent.
    #[cfg(any(feature = "rt", feature = "sync"))]
    #[derive(Debug, Default)]
    #[repr(transparent)]
    pub(crate) struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

    #[cfg(any(feature = "rt", feature = "sync"))]
    impl<T> UnsafeCell<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }
    }

    #[cfg(any(feature = "rt", feature = "sync"))]
    impl<T: ?Sized> UnsafeCell<T> {
        #[inline(always)]
        pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }

    /// Declares a `const fn` that loses its `const` under loom, whose constructors have none.
    macro_rules! const_fn {
        ($($item:tt)*) => { $($item)* };
    }
    pub(crate) use const_fn;
}

#[cfg(all(test, loom))]
mod backend {
    pub(crate) use loom::cell::UnsafeCell;
    pub(crate) use loom::sync::*;
    pub(crate) use loom::{hint, thread};

    macro_rules! const_fn {
        ($(#[$attr:meta])* $vis:vis const fn $($rest:tt)*) => { $(#[$attr])* $vis fn $($rest)* };
    }
    pub(crate) use const_fn;
}
