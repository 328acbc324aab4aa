//! The two cells that are written once.
//!
//! Both are a semaphore beside the value. Its one permit is the turn to initialise, and it is
//! closed exactly when the value is there, which also wakes whoever waits.

use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::fmt;
use std::future::Future;
use std::mem::MaybeUninit;

use super::error::{SetError, SetOnceError, TryAcquireError};
use super::permits::{self, Pool};
use super::queue::{Locked, WaitQueue};
use super::semaphore::{RawSemaphore, Semaphore};
use crate::observe::waits::{self, WaitKind};
use crate::primitive::const_fn;

/// Its owner must call `take` before dropping it.
struct Slot<T> {
    turn: Semaphore,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: any thread may put the value in, and all may then read it.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    const_fn! {
        const fn empty() -> Self {
            Self { turn: Semaphore::const_new(1), value: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }

    const_fn! {
        const fn full(value: T) -> Self {
            Self {
                turn: Semaphore(RawSemaphore::with_word(permits::CLOSED_AND_EMPTY)),
                value: UnsafeCell::new(MaybeUninit::new(value)),
            }
        }
    }

    fn queue(&self) -> &WaitQueue {
        self.turn.0.queue()
    }

    fn get(&self) -> Option<&T> {
        // SAFETY: closing publishes the value, and after that only `&mut self` can change it.
        self.turn
            .is_closed()
            .then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    fn get_mut(&mut self) -> Option<&mut T> {
        // SAFETY: closed means that the value is there.
        self.turn
            .is_closed()
            .then(|| unsafe { self.value.get_mut().assume_init_mut() })
    }

    fn set(&self, value: T) -> Result<(), T> {
        let mut locked: Locked<'_, ()> = self.queue().lock();
        if permits::is_closed(locked.word()) {
            return Err(value);
        }
        // SAFETY: nobody reads before the close, and the lock keeps other writers out.
        unsafe { (*self.value.get()).write(value) };
        permits::close(&mut locked);
        Ok(())
    }

    fn take(&mut self) -> Option<T> {
        self.turn.is_closed().then(|| {
            self.turn = Semaphore::new(1);
            // SAFETY: the value was there, and the open semaphore now says that it is not.
            unsafe { self.value.get_mut().assume_init_read() }
        })
    }
}

macro_rules! cell {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<T>(Slot<T>);

        impl<T> $name<T> {
            /// Makes an empty cell.
            pub fn new() -> Self {
                Self::const_new()
            }

            /// Makes a cell that holds `value`, if there is one.
            pub fn new_with(value: Option<T>) -> Self {
                value.map_or_else(Self::new, Self::from)
            }

            const_fn! {
                /// Makes an empty cell, for a `static`.
                pub const fn const_new() -> Self {
                    Self(Slot::empty())
                }
            }

            const_fn! {
                /// Makes a full cell, for a `static`.
                pub const fn const_new_with(value: T) -> Self {
                    Self(Slot::full(value))
                }
            }

            /// Tells whether the cell is full.
            pub fn initialized(&self) -> bool {
                self.get().is_some()
            }

            /// The value, if it has been set.
            pub fn get(&self) -> Option<&T> {
                self.0.get()
            }

            /// The value to change in place, if it has been set.
            pub fn get_mut(&mut self) -> Option<&mut T> {
                self.0.get_mut()
            }

            /// Gives up the cell for its value, if it has been set.
            pub fn into_inner(mut self) -> Option<T> {
                self.0.take()
            }
        }

        impl<T> Drop for $name<T> {
            fn drop(&mut self) {
                self.0.take();
            }
        }

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<T> From<T> for $name<T> {
            fn from(value: T) -> Self {
                Self::const_new_with(value)
            }
        }

        impl<T: Clone> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self::new_with(self.get().cloned())
            }
        }

        impl<T: PartialEq> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                self.get() == other.get()
            }
        }

        impl<T: Eq> Eq for $name<T> {}

        impl<T: fmt::Debug> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("value", &self.get()).finish()
            }
        }
    };
}

cell! {
    /// A value that the first task to need it computes, while the others wait.
    ///
    /// ```
    /// # futures::executor::block_on(async {
    /// static PORT: gmp::sync::OnceCell<u16> = gmp::sync::OnceCell::const_new();
    /// assert_eq!(*PORT.get_or_init(|| async { 8080 }).await, 8080);
    /// assert_eq!(*PORT.get_or_init(|| async { 9090 }).await, 8080);
    /// # });
    /// ```
    OnceCell
}

impl<T> OnceCell<T> {
    /// Fills the cell, unless it is full or another caller is filling it.
    pub fn set(&self, value: T) -> Result<(), SetError<T>> {
        match self.0.turn.try_acquire() {
            Ok(_turn) => self.0.set(value).map_err(SetError::AlreadyInitializedError),
            Err(TryAcquireError::Closed) => Err(SetError::AlreadyInitializedError(value)),
            Err(TryAcquireError::NoPermits) => Err(SetError::InitializingError(value)),
        }
    }

    /// The value, from `f` if the cell is empty.
    ///
    /// One caller at a time runs its `f`. If that is cancelled or panics, the next takes over.
    /// An `f` that initialises the same cell waits for ever.
    pub async fn get_or_init<F, Fut>(&self, f: F) -> &T
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = T>,
    {
        if let Some(value) = self.get() {
            return value;
        }
        let Ok(value) = self
            .get_or_try_init(|| async { Ok::<T, Infallible>(f().await) })
            .await;
        value
    }

    /// [`Self::get_or_init`] with an `f` that may fail, which leaves the cell to the next caller.
    pub async fn get_or_try_init<E, F, Fut>(&self, f: F) -> Result<&T, E>
    where
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        if !self.initialized() {
            if let Ok(_turn) = self.0.turn.acquire().await {
                let outcome: Result<(), T> = self.0.set(f().await?);
                assert!(outcome.is_ok(), "only the holder of the turn sets");
            }
        }
        Ok(self
            .get()
            .expect("the turn is refused only when the cell is full"))
    }

    /// Empties the cell, so that it can be set again.
    pub fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

cell! {
    /// A value that one task sets and others wait for.
    ///
    /// ```
    /// # futures::executor::block_on(async {
    /// let leader = gmp::sync::SetOnce::new();
    /// let (name, _) = futures::join!(leader.wait(), async { leader.set("east") });
    /// assert_eq!(*name, "east");
    /// assert!(leader.set("west").is_err());
    /// # });
    /// ```
    SetOnce
}

impl<T> SetOnce<T> {
    /// Fills the cell and wakes whoever waits, unless it is full.
    pub fn set(&self, value: T) -> Result<(), SetOnceError<T>> {
        self.0.set(value).map_err(SetOnceError)
    }

    /// Waits until the cell is full. It is cancel safe.
    pub async fn wait(&self) -> &T {
        waits::as_kind(
            WaitKind::Notification,
            self.0.queue().wait_until(|| self.get()),
        )
        .await
    }
}
