//! A channel that holds one value, and tells its receivers when that changes.
//!
//! Receivers see the latest value and may skip earlier ones. Each remembers which it has seen, and
//! the value at its making counts as seen. In a loop, follow [`Receiver::changed`] with
//! [`Receiver::borrow_and_update`]: with a plain `borrow`, a value that is sent between the two is
//! handled twice.
//!
//! ```
//! # futures::executor::block_on(async {
//! let (level, mut watcher) = gmp::sync::watch::channel("info");
//! level.send("debug").unwrap();
//! level.send("trace").unwrap();
//! watcher.changed().await.unwrap();
//! assert_eq!(*watcher.borrow_and_update(), "trace");
//! # });
//! ```

mod listener;

use std::ops::Deref;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{fmt, mem};

#[cfg(all(test, loom))]
use loom::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use self::error::{RecvError, SendError};
use self::listener::Listener;
use super::queue::{Locked, WaitQueue};
use super::senders::Senders;
use super::wakers::Wakers;
use crate::coop::cooperative;
use crate::primitive::{Arc, AtomicUsize};

/// The errors of a watch channel.
pub mod error {
    opaque_send_error! {
        /// The value that was not sent because there is no receiver.
    }

    /// Every sender is gone.
    #[derive(Debug, Clone)]
    pub struct RecvError(pub(super) ());

    error_messages!(RecvError { _ => ("channel closed") });
}

// The word of `Shared::changes`: a closed bit, and above it the value's version.
const CLOSED: usize = 1;
const VERSION_STEP: usize = 2;

/// Equal to no version.
const NONE_SEEN: usize = CLOSED;

struct Shared<T> {
    value: RwLock<T>,
    /// Receivers wait here. The version changes only under the write lock of `value`.
    changes: WaitQueue,
    /// Senders wait here. The word changes each time that the last receiver leaves.
    deserted: WaitQueue,
    senders: Senders,
    receivers: AtomicUsize,
}

impl<T> Shared<T> {
    fn version(&self) -> usize {
        self.changes.word() & !CLOSED
    }

    fn is_closed(&self) -> bool {
        self.changes.word() & CLOSED != 0
    }

    fn read(&self) -> RwLockReadGuard<'_, T> {
        crate::explore::point_at(self);
        self.value.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Borrows the value, compares its version with `seen`, and moves that up.
    fn borrow(&self, seen: &mut usize) -> Ref<'_, T> {
        let value: RwLockReadGuard<'_, T> = self.read();
        let version: usize = self.version();
        Ref {
            value,
            has_changed: mem::replace(seen, version) != version,
        }
    }
}

/// Makes a channel that holds `init`.
pub fn channel<T>(init: T) -> (Sender<T>, Receiver<T>) {
    let sender: Sender<T> = Sender::new(init);
    let receiver: Receiver<T> = sender.subscribe();
    (sender, receiver)
}

/// A borrow of the value. It holds a lock that blocks the threads of senders, so keep it short,
/// and never across an `await` or a second borrow.
pub struct Ref<'a, T> {
    value: RwLockReadGuard<'a, T>,
    has_changed: bool,
}

impl<T> Ref<'_, T> {
    /// Tells whether the receiver had not seen this value before. Always `false` for a sender.
    pub fn has_changed(&self) -> bool {
        self.has_changed
    }
}

impl<T> Deref for Ref<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The sending end of a watch [`channel`]. The channel closes when its last clone is dropped.
pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Sender<T> {
    /// Makes a [`channel`] that has no receiver yet.
    pub fn new(init: T) -> Self {
        Self(Arc::new(Shared {
            value: RwLock::new(init),
            changes: WaitQueue::new(0, ()),
            deserted: WaitQueue::new(0, ()),
            senders: Senders::one(),
            receivers: AtomicUsize::new(0),
        }))
    }

    /// Replaces the value, or gives `value` back if there is no receiver.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        if self.is_closed() {
            return Err(SendError(value));
        }
        self.send_replace(value);
        Ok(())
    }

    /// Replaces the value even if there is no receiver, and returns the old one.
    pub fn send_replace(&self, mut value: T) -> T {
        self.send_modify(|held| mem::swap(held, &mut value));
        value
    }

    /// Changes the value in place, even if there is no receiver.
    ///
    /// `modify` runs with the value locked. If it panics, its changes stay and nobody is told.
    pub fn send_modify<F>(&self, modify: F)
    where
        F: FnOnce(&mut T),
    {
        self.send_if_modified(|value| {
            modify(value);
            true
        });
    }

    /// Like [`Self::send_modify`], but tells the receivers only if `modify` returns `true`,
    /// and returns the same.
    pub fn send_if_modified<F>(&self, modify: F) -> bool
    where
        F: FnOnce(&mut T) -> bool,
    {
        crate::explore::point_at(&*self.0);
        let mut value: RwLockWriteGuard<'_, T> =
            self.0.value.write().unwrap_or_else(PoisonError::into_inner);
        let modified: bool = modify(&mut value);
        if modified {
            let mut changes: Locked<'_, ()> = self.0.changes.lock();
            changes.release_all(changes.word().wrapping_add(VERSION_STEP));
            let _receivers: Wakers = changes.unlock();
            drop(value);
        }
        modified
    }

    /// Borrows the value.
    pub fn borrow(&self) -> Ref<'_, T> {
        Ref {
            value: self.0.read(),
            has_changed: false,
        }
    }

    /// Makes a receiver that has seen the present value. That reopens a channel that had none.
    pub fn subscribe(&self) -> Receiver<T> {
        Receiver::new(&self.0, self.0.version())
    }

    /// Tells whether there is no receiver.
    pub fn is_closed(&self) -> bool {
        self.receiver_count() == 0
    }

    /// Waits until there is no receiver. It is cancel safe, and may miss a brief such moment.
    pub async fn closed(&self) {
        cooperative(
            self.0
                .deserted
                .wait_until(|| self.is_closed().then_some(())),
        )
        .await;
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        crate::explore::point_at(&*self.0);
        // Pairs with the drop of a receiver, so that `closed` comes after all that they did.
        self.0.receivers.load(Acquire)
    }

    /// How many senders there are.
    pub fn sender_count(&self) -> usize {
        self.0.senders.strong()
    }

    /// Tells whether both belong to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.add_strong();
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Sender<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.remove_strong() {
            let mut changes: Locked<'_, ()> = self.0.changes.lock();
            changes.release_all(changes.word() | CLOSED);
        }
    }
}

/// A receiving end of a watch [`channel`]. A clone has seen what the original has.
pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    /// A version, or [`NONE_SEEN`].
    seen: usize,
    listener: Listener<T>,
}

impl<T> Receiver<T> {
    fn new(shared: &Arc<Shared<T>>, seen: usize) -> Self {
        shared.receivers.fetch_add(1, Relaxed);
        Self {
            shared: shared.clone(),
            seen,
            listener: Listener::new(),
        }
    }

    /// Borrows the value without marking it as seen.
    pub fn borrow(&self) -> Ref<'_, T> {
        self.shared.borrow(&mut { self.seen })
    }

    /// Borrows the value and marks it as seen.
    pub fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.shared.borrow(&mut self.seen)
    }

    /// Tells whether there is a value that it has not seen. Fails if every sender is gone, even
    /// if there is one.
    pub fn has_changed(&self) -> Result<bool, RecvError> {
        match self.shared.changes.word() {
            word if word & CLOSED != 0 => Err(RecvError(())),
            version => Ok(version != self.seen),
        }
    }

    /// Marks the value as not seen.
    pub fn mark_changed(&mut self) {
        self.seen = NONE_SEEN;
    }

    /// Marks the value as seen.
    pub fn mark_unchanged(&mut self) {
        self.seen = self.shared.version();
    }

    /// Waits for a value that it has not seen, and marks that as seen. Fails if there is none and
    /// every sender is gone. It is cancel safe.
    pub async fn changed(&mut self) -> Result<(), RecvError> {
        let Self {
            shared,
            seen,
            listener,
        } = self;
        cooperative(listener.until(shared, || {
            let word: usize = shared.changes.word();
            if mem::replace(seen, word & !CLOSED) != word & !CLOSED {
                return Some(Ok(()));
            }
            (word & CLOSED != 0).then_some(Err(RecvError(())))
        }))
        .await
    }

    /// Waits for a value that `f` accepts, starting with the present one even if it has been seen.
    /// Fails if `f` refused the last value and every sender is gone.
    ///
    /// `f` runs with the value borrowed, and each value that it is shown is marked as seen.
    /// Cancelling has no other effect.
    pub async fn wait_for(
        &mut self,
        mut f: impl FnMut(&T) -> bool,
    ) -> Result<Ref<'_, T>, RecvError> {
        let shared = &self.shared;
        let seen: &mut usize = &mut self.seen;
        let mut first: bool = true;
        cooperative(self.listener.until(shared, || {
            let mut value: Ref<'_, T> = shared.borrow(seen);
            let waited = !mem::take(&mut first);
            if (!waited || value.has_changed) && f(&value) {
                // As on tokio, the wait has marked the value as seen before it is borrowed.
                value.has_changed &= !waited;
                return Some(Ok(value));
            }
            // The borrow keeps senders out, so if they are gone this was the last value.
            shared.is_closed().then_some(Err(RecvError(())))
        }))
        .await
    }

    /// Tells whether every sender is gone.
    pub fn is_closed(&self) -> bool {
        self.shared.is_closed()
    }

    /// Tells whether both belong to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(&self.shared, self.seen)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.shared.receivers.fetch_sub(1, Release) == 1 {
            self.shared.deserted.lock().advance();
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Ref<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ref")
            .field("value", &**self)
            .field("has_changed", &self.has_changed)
            .finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.0.value).finish()
    }
}

impl<T: fmt::Debug> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receiver").field(&self.shared.value).finish()
    }
}
