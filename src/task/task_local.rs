//! Values that follow a future from thread to thread.
//!
//! The future carries its value, and lends it to a thread-local for the length of each poll. So
//! this needs nothing of the scheduler, and works under any executor.

use std::cell::RefCell;
use std::future::Future;
use std::marker::PhantomPinned;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{error, fmt, mem, thread};

use pin_project_lite::pin_project;

/// Declares statics of the type [`LocalKey`](crate::task::LocalKey), which has an example.
///
/// Each is written `static NAME: Type;`, after any attributes and visibility, and has no initial
/// value.
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $key:ident: $value:ty);* $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $key: $crate::task::LocalKey<$value> = {
            ::std::thread_local! {
                static __GMP_LENT: ::std::cell::RefCell<::std::option::Option<$value>> =
                    const { ::std::cell::RefCell::new(::std::option::Option::None) };
            }
            $crate::task::LocalKey::__new(__GMP_LENT)
        };
    )*};
}

/// The key to a task-local value, declared with [`task_local!`](crate::task_local).
///
/// It has a value only inside a [`scope`](Self::scope). Scopes nest, and a spawned task does not
/// inherit them.
///
/// ```
/// gmp::task_local! {
///     static REQUEST: u64;
/// }
///
/// # gmp::block_on(async {
/// REQUEST.scope(7, async {
///     gmp::task::yield_now().await;
///     assert_eq!(REQUEST.get(), 7);
/// }).await;
/// assert!(REQUEST.try_get().is_err());
/// # });
/// ```
pub struct LocalKey<T: 'static> {
    lent: thread::LocalKey<RefCell<Option<T>>>,
}

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(lent: thread::LocalKey<RefCell<Option<T>>>) -> LocalKey<T> {
        LocalKey { lent }
    }

    /// Makes `value` this key's value whenever `f` is polled, and while it is dropped.
    ///
    /// # Panics
    ///
    /// A poll panics inside [`with`](Self::with) or [`try_with`](Self::try_with) of the same key.
    pub fn scope<F: Future>(&'static self, value: T, f: F) -> TaskLocalFuture<T, F> {
        TaskLocalFuture {
            key: self,
            value: Some(value),
            inner: Some(f),
            _pinned: PhantomPinned,
        }
    }

    /// Makes `value` this key's value while `f` runs.
    ///
    /// # Panics
    ///
    /// Inside [`with`](Self::with) or [`try_with`](Self::try_with) of the same key.
    #[track_caller]
    pub fn sync_scope<F: FnOnce() -> R, R>(&'static self, value: T, f: F) -> R {
        let mut value: Option<T> = Some(value);
        let _loan: Loan<'_, T> = self.lend_or_panic(&mut value);
        f()
    }

    /// Calls `f` with the value.
    ///
    /// # Panics
    ///
    /// Outside a scope of this key.
    #[track_caller]
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        let Ok(result) = self.try_with(f) else {
            panic!(
                "cannot access a task-local storage value without setting it first: \
                 use the key inside its `scope` or `sync_scope`"
            );
        };
        result
    }

    /// Calls `f` with the value, or fails outside a scope of this key.
    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> Result<R, AccessError> {
        self.lent
            .try_with(|lent| lent.borrow().as_ref().map(f))
            .unwrap_or(None)
            .ok_or(AccessError(()))
    }

    /// Puts `value` in place until the loan is dropped, or says why it cannot.
    fn lend<'a>(&'static self, value: &'a mut Option<T>) -> Result<Loan<'a, T>, &'static str> {
        self.exchange(value)?;
        Ok(Loan {
            key: self,
            outer: value,
        })
    }

    #[track_caller]
    fn lend_or_panic<'a>(&'static self, value: &'a mut Option<T>) -> Loan<'a, T> {
        match self.lend(value) {
            Ok(loan) => loan,
            Err(when) => panic!("cannot enter a task-local scope {when}"),
        }
    }

    fn exchange(&'static self, value: &mut Option<T>) -> Result<(), &'static str> {
        self.lent
            .try_with(|lent| {
                lent.try_borrow_mut()
                    .map(|mut current| mem::swap(&mut *current, value))
                    .map_err(|_| "while the task-local storage is borrowed by `with` or `try_with`")
            })
            .unwrap_or(Err("on a thread that is destroying its thread-locals"))
    }
}

impl<T: Clone + 'static> LocalKey<T> {
    /// A clone of the value.
    ///
    /// # Panics
    ///
    /// Outside a scope of this key.
    #[track_caller]
    pub fn get(&'static self) -> T {
        self.with(T::clone)
    }

    /// A clone of the value, or an error outside a scope of this key.
    pub fn try_get(&'static self) -> Result<T, AccessError> {
        self.try_with(T::clone)
    }
}

impl<T: 'static> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// An open scope. The place that its value came from holds the outer scope's meanwhile.
struct Loan<'a, T: 'static> {
    key: &'static LocalKey<T>,
    outer: &'a mut Option<T>,
}

impl<T: 'static> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        self.key
            .exchange(self.outer)
            .expect("borrows that began inside a scope end inside it");
    }
}

pin_project! {
    /// The future that [`LocalKey::scope`] returns.
    #[must_use = "futures do nothing unless polled"]
    pub struct TaskLocalFuture<T, F>
    where
        T: 'static,
    {
        key: &'static LocalKey<T>,
        value: Option<T>,
        // Dropped as soon as it is done, so that its destructor runs inside the scope.
        #[pin]
        inner: Option<F>,
        #[pin]
        _pinned: PhantomPinned,
    }

    impl<T: 'static, F> PinnedDrop for TaskLocalFuture<T, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.inner.is_some() {
                // If the scope cannot be entered, the future is dropped outside it.
                let _loan: Option<Loan<'_, T>> = this.key.lend(this.value).ok();
                this.inner.set(None);
            }
        }
    }
}

impl<T: 'static, F> TaskLocalFuture<T, F> {
    /// Takes the value back, unless that was done before. If the future is polled afterwards, it
    /// finds no value under the key.
    pub fn take_value(self: Pin<&mut Self>) -> Option<T> {
        self.project().value.take()
    }
}

impl<T: 'static, F: Future> Future for TaskLocalFuture<T, F> {
    type Output = F::Output;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let _loan: Loan<'_, T> = this.key.lend_or_panic(this.value);
        let Some(inner) = this.inner.as_mut().as_pin_mut() else {
            panic!("`TaskLocalFuture` polled after completion");
        };
        let output: F::Output = ready!(inner.poll(cx));
        this.inner.set(None);
        Poll::Ready(output)
    }
}

impl<T: fmt::Debug + 'static, F> fmt::Debug for TaskLocalFuture<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value: &dyn fmt::Debug = match &self.value {
            Some(value) => value,
            None => &None::<T>,
        };
        f.debug_struct("TaskLocalFuture")
            .field("value", value)
            .finish()
    }
}

/// The key has no value here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AccessError(());

impl fmt::Debug for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessError")
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("task-local value not set")
    }
}

impl error::Error for AccessError {}
