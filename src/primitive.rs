//! The atomics, locks and cells that gmp's concurrent code is written against.
//!
//! They are std's, except in the crate's own tests under `--cfg loom`. There they are loom's,
//! so that the models explore the code that ships.

// Which of these are in use depends on the features.
#![allow(dead_code, unused_imports, unused_macros)]

use std::sync::PoisonError;

pub(crate) use backend::{
    Arc, AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, Condvar, MutexGuard, UnsafeCell,
    const_fn, fence, spin_loop, thread, yield_thread,
};

/// A mutex that ignores poisoning: gmp leaves no invariant broken where a panic can start.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(backend::Mutex<T>);

impl<T> Mutex<T> {
    const_fn! {
        pub(crate) const fn new(value: T) -> Self {
            Self(backend::Mutex::new(value))
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(not(all(test, loom)))]
mod backend {
    pub(crate) use std::hint::spin_loop;
    pub(crate) use std::sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, fence,
    };
    pub(crate) use std::sync::{Arc, Condvar, Mutex, MutexGuard};
    pub(crate) use std::thread::{self, yield_now as yield_thread};

    /// std's `UnsafeCell` behind loom's interface, in which every access has a visible extent.
    #[derive(Debug, Default)]
    #[repr(transparent)]
    pub(crate) struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }

        pub(crate) fn into_inner(self) -> T {
            self.0.into_inner()
        }
    }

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
    pub(crate) use loom::hint::spin_loop;
    pub(crate) use loom::sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, fence,
    };
    pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard};
    pub(crate) use loom::thread::{self, yield_now as yield_thread};

    macro_rules! const_fn {
        ($(#[$attr:meta])* $vis:vis const fn $($rest:tt)*) => { $(#[$attr])* $vis fn $($rest)* };
    }
    pub(crate) use const_fn;
}
