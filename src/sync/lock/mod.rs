//! The mutex and the read-write lock: a semaphore beside a value, and guards that hold its permits.
//!
//! Every guard here rests on one invariant. From its making to its drop it holds permits of the
//! lock that its pointer leads into: all of them if it can write, and at least one otherwise.
//!
//! A closure of `map` may return a captured value, which lives only as long as the borrows in the
//! types that it maps from and to. A borrowed guard's lifetime remembers those. An owned guard has
//! only its types, so it is invariant in what it shows, and [`SameOrStatic`] keeps a further `map`
//! from dropping a borrow that the lock's own type does not have.

/// Implements what a `read` or a `write` guard has. `data` is the pointer to what it guards, and
/// `release` gives its permits back.
macro_rules! guard {
    (
        $access:ident [$($generics:tt)*] $guard:ty => $target:ident,
        |$this:ident| data: $data:expr, release: $release:expr
    ) => {
        impl<$($generics)*> std::ops::Deref for $guard {
            type Target = $target;

            #[inline]
            fn deref(&self) -> &$target {
                let $this: &Self = self;
                let data: *const $target = $data;
                // SAFETY: the guard's permits keep every other writer out.
                unsafe { &*data }
            }
        }

        impl<$($generics)*> Drop for $guard {
            #[inline]
            fn drop(&mut self) {
                let $this: &Self = self;
                $release;
            }
        }

        impl<$($generics)*> std::fmt::Debug for $guard where $target: std::fmt::Debug {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(&**self, f)
            }
        }

        impl<$($generics)*> std::fmt::Display for $guard where $target: std::fmt::Display {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&**self, f)
            }
        }

        guard!(@$access [$($generics)*] $guard => $target, |$this| $data);
    };
    (@read $($unused:tt)*) => {};
    (@write [$($generics:tt)*] $guard:ty => $target:ident, |$this:ident| $data:expr) => {
        impl<$($generics)*> std::ops::DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut $target {
                let $this: &Self = self;
                let data: *mut $target = $data;
                // SAFETY: the guard holds every permit, and is borrowed exclusively.
                unsafe { &mut *data }
            }
        }
    };
}

/// Takes a guard apart without releasing its permits, and yields its field `lock`: the only one
/// of any guard that has a destructor.
macro_rules! into_lock {
    ($guard:expr) => {{
        let guard = std::mem::ManuallyDrop::new($guard);
        // SAFETY: the guard is never used or dropped again, so this is a move.
        unsafe { std::ptr::read(&guard.lock) }
    }};
}

/// Writes a guard's `map` and `try_map`. `$build` makes the new guard from the old one, whose
/// permits it must take over, and from the pointer that the user's closure chose.
///
/// An owned guard whose `$from` may be no longer the lock's type names that type after `within`.
macro_rules! narrowing {
    (<$first:ident, $second:ident> &mut $from:ident => $($rest:tt)*) => {
        narrowing!(@[mut] <$first, $second> $from => $($rest)*);
    };
    (<$first:ident, $second:ident> &$from:ident => $($rest:tt)*) => {
        narrowing!(@[] <$first, $second> $from => $($rest)*);
    };
    (
        @[$($mut:tt)?] <$first:ident, $second:ident> $from:ident => $to:ident, $mapped:ty
        $(, within $whole:ident)?,
        |$this:ident, $data:ident| $build:expr
    ) => {
        /// Narrows the guard to the part of the value that `f` picks. The lock stays held.
        pub fn map<$first, $second>($($mut)? $this: Self, f: F) -> $mapped
        where
            $to: ?Sized,
            $($from: super::SameOrStatic<$whole>,)?
            F: FnOnce(&$($mut)? $from) -> &$($mut)? $to,
        {
            let $data: *mut $to = std::ptr::NonNull::from(f(&$($mut)? *$this)).as_ptr();
            $build
        }

        /// Like `map`, but gives the guard back if `f` picks nothing.
        pub fn try_map<$first, $second>($($mut)? $this: Self, f: F) -> Result<$mapped, Self>
        where
            $to: ?Sized,
            $($from: super::SameOrStatic<$whole>,)?
            F: FnOnce(&$($mut)? $from) -> Option<&$($mut)? $to>,
        {
            match f(&$($mut)? *$this).map(|part| std::ptr::NonNull::from(part).as_ptr()) {
                Some($data) => Ok($build),
                None => Err($this),
            }
        }
    };
}

pub(super) mod mutex;
mod raw;
pub(super) mod rwlock;
pub(super) mod rwlock_guards;

use std::fmt;

use super::error::TryLockError;

/// Holds for `T` itself, and for any type that has no borrows. No other crate can name the trait,
/// and so none can add a third case.
///
/// Without the bound, a second `map` could hide the borrow that the first has brought in:
///
/// ```compile_fail
/// use gmp::sync::OwnedRwLockReadGuard as Guard;
/// fn escape<'a>(whole: Guard<()>, local: &'a &'a u8) -> Guard<(), u8> {
///     let borrowing: Guard<(), &'a u8> = Guard::map(whole, move |_| local);
///     Guard::map(borrowing, |inner| *inner)
/// }
/// ```
///
/// ```compile_fail
/// use gmp::sync::OwnedRwLockMappedWriteGuard as Guard;
/// fn escape<'a>(borrowing: Guard<(), &'a mut u8>) -> Option<Guard<(), u8>> {
///     Guard::try_map(borrowing, |inner| Some(&mut **inner)).ok()
/// }
/// ```
///
/// ```compile_fail
/// use gmp::sync::OwnedMappedMutexGuard as Guard;
/// fn escape<'a>(borrowing: Guard<(), &'a mut u8>) -> Guard<(), u8> {
///     Guard::map(borrowing, |inner| &mut **inner)
/// }
/// ```
///
/// Without invariance, a subtype could:
///
/// ```compile_fail
/// use gmp::sync::OwnedRwLockReadGuard as Guard;
/// fn escape<'a>(whole: Guard<()>, local: &'a fn(&'a ())) -> Guard<(), fn(&'static ())> {
///     let borrowing: Guard<(), fn(&'a ())> = Guard::map(whole, move |_| local);
///     borrowing
/// }
/// ```
pub trait SameOrStatic<T: ?Sized> {}

// As a bound on `map` itself, Rust 1.85 would settle this before it knew `U`, by taking that for `T`.
impl<T: ?Sized, U: ?Sized> SameOrStatic<T> for U where dyn Covers<T>: Covers<U> {}

/// Two impls for the two cases would overlap. A trait object has its own trait without an impl.
pub trait Covers<U: ?Sized> {}

impl<T: ?Sized, U: ?Sized + 'static> Covers<U> for T {}

fn debug_lock(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    guard: Result<impl fmt::Debug, TryLockError>,
) -> fmt::Result {
    match guard {
        Ok(data) => f.debug_struct(name).field("data", &data).finish(),
        Err(_) => f
            .debug_struct(name)
            .field("data", &format_args!("<locked>"))
            .finish(),
    }
}
