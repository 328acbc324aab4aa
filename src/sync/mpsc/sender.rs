//! The two senders and their weak forms.

#[cfg(feature = "time")]
use std::time::Duration;

use super::chan::{Chan, Mail};
#[cfg(feature = "time")]
use super::error::SendTimeoutError;
use super::error::{SendError, TrySendError};
use super::permit::{OwnedPermit, Permit, PermitIterator};
use crate::blocking_wait::blocking_wait;
use crate::primitive::Arc;
use crate::sync::error::{AcquireError, TryAcquireError};
use crate::sync::permits::Pool;
use crate::sync::queue::Locked;
use crate::sync::senders::counted_sender;

/// The sending end of a [`channel`](super::channel). Clone it for each producer.
///
/// Sends and reservations get their slots in the order in which they asked. Cancelling one loses
/// its place in the queue, and no slot.
pub struct Sender<T>(pub(super) Arc<Chan<T>>);

counted_sender!(Sender, WeakSender, Chan);

fn refusal<T>(cause: TryAcquireError, unsent: T) -> TrySendError<T> {
    match cause {
        TryAcquireError::Closed => TrySendError::Closed(unsent),
        TryAcquireError::NoPermits => TrySendError::Full(unsent),
    }
}

impl<T> Sender<T> {
    /// Waits for a slot and sends `value`, or gives it back if the receiver is closed or gone.
    ///
    /// If it is cancelled, `value` was not sent, and is dropped with the future. To keep the value
    /// in that case, [`Self::reserve`] first.
    pub async fn send(&self, value: T) -> Result<(), SendError<T>> {
        if let Some(mut mail) = self.0.take_at_once(1) {
            self.0.push(&mut mail, value);
            return Ok(());
        }
        let taken: Result<(), AcquireError> = self.0.take(1).await;
        self.fill_slot(taken, value).map_err(SendError)
    }

    /// Sends `message` if a slot is free.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        let mut mail: Locked<'_, Mail<T>> = self.0.queue.lock();
        match self.0.try_take(&mut mail, 1) {
            Ok(()) => self.0.push(&mut mail, message),
            Err(cause) => return Err(refusal(cause, message)),
        }
        Ok(())
    }

    /// [`Self::send`], which gives `value` back if no slot comes free within `timeout`.
    ///
    /// # Panics
    /// Outside a runtime, or in one without timers.
    #[cfg(feature = "time")]
    pub async fn send_timeout(
        &self,
        value: T,
        timeout: Duration,
    ) -> Result<(), SendTimeoutError<T>> {
        match crate::time::timeout(timeout, self.0.take(1)).await {
            Ok(taken) => self
                .fill_slot(taken, value)
                .map_err(SendTimeoutError::Closed),
            Err(_) => Err(SendTimeoutError::Timeout(value)),
        }
    }

    /// Sends `value` in the slot that was waited for, unless the receiver has closed.
    #[inline]
    fn fill_slot(&self, taken: Result<(), AcquireError>, value: T) -> Result<(), T> {
        match taken {
            Ok(()) => self
                .0
                .push_if_open(value)
                .inspect_err(|_| self.0.release(1)),
            Err(_) => Err(value),
        }
    }

    /// [`Self::send`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_send(&self, value: T) -> Result<(), SendError<T>> {
        blocking_wait(self.send(value))
    }

    /// Waits for a slot, and holds it for a message that is yet to be made.
    pub async fn reserve(&self) -> Result<Permit<'_, T>, SendError<()>> {
        self.0.take(1).await.or(Err(SendError(())))?;
        Ok(Permit(&self.0))
    }

    /// Waits for `n` slots. Fails at once if the channel was made with fewer.
    pub async fn reserve_many(&self, n: usize) -> Result<PermitIterator<'_, T>, SendError<()>> {
        if n > self.max_capacity() {
            return Err(SendError(()));
        }
        self.0.take(n).await.or(Err(SendError(())))?;
        Ok(PermitIterator {
            chan: &self.0,
            slots: n,
        })
    }

    /// [`Self::reserve`], for a permit that takes the sender along and so borrows nothing.
    pub async fn reserve_owned(self) -> Result<OwnedPermit<T>, SendError<()>> {
        self.0.take(1).await.or(Err(SendError(())))?;
        Ok(OwnedPermit(Some(self)))
    }

    /// Reserves a slot if one is free.
    pub fn try_reserve(&self) -> Result<Permit<'_, T>, TrySendError<()>> {
        self.try_take(1).map_err(|cause| refusal(cause, ()))?;
        Ok(Permit(&self.0))
    }

    /// Reserves `n` slots if that many are free.
    pub fn try_reserve_many(&self, n: usize) -> Result<PermitIterator<'_, T>, TrySendError<()>> {
        if n > self.max_capacity() {
            return Err(TrySendError::Full(()));
        }
        self.try_take(n).map_err(|cause| refusal(cause, ()))?;
        Ok(PermitIterator {
            chan: &self.0,
            slots: n,
        })
    }

    /// [`Self::try_reserve`], for a permit that takes the sender along. An error gives it back.
    pub fn try_reserve_owned(self) -> Result<OwnedPermit<T>, TrySendError<Self>> {
        match self.try_take(1) {
            Ok(()) => Ok(OwnedPermit(Some(self))),
            Err(cause) => Err(refusal(cause, self)),
        }
    }

    fn try_take(&self, slots: usize) -> Result<(), TryAcquireError> {
        self.0.try_take(&mut self.0.queue.lock(), slots)
    }

    /// Waits until the receiver is closed or gone. It is cancel safe.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    /// Tells whether the receiver is closed or gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// How many slots hold no message and are not reserved.
    pub fn capacity(&self) -> usize {
        self.0.free_slots()
    }

    /// How many slots the channel was made with.
    pub fn max_capacity(&self) -> usize {
        self.0.capacity
    }
}

/// The sending end of an [`unbounded_channel`](super::unbounded_channel). Clone it for each producer.
pub struct UnboundedSender<T>(pub(super) Arc<Chan<T>>);

counted_sender!(UnboundedSender, WeakUnboundedSender, Chan);

impl<T> UnboundedSender<T> {
    /// Sends `message` without waiting, or gives it back if the receiver is closed or gone.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.push_if_open(message).map_err(SendError)
    }

    /// Waits until the receiver is closed or gone. It is cancel safe.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    /// Tells whether the receiver is closed or gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}
