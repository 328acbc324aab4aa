//! Slots of a bounded channel that are held for messages yet to be made.

use std::iter::FusedIterator;
use std::{fmt, mem};

use super::chan::Chan;
use super::sender::Sender;
use crate::sync::permits::Pool;

/// One reserved slot. Dropping it unused frees the slot.
///
/// ```
/// # futures::executor::block_on(async {
/// let (sender, mut receiver) = gmp::sync::mpsc::channel(1);
/// let permit = sender.reserve().await.unwrap();
/// assert!(sender.try_send("late").is_err());
/// permit.send("first");
/// assert_eq!(receiver.recv().await, Some("first"));
/// # });
/// ```
pub struct Permit<'a, T>(pub(super) &'a Chan<T>);

impl<T> Permit<'_, T> {
    /// Sends `value`, even if the receiver has closed since the slot was reserved.
    pub fn send(self, value: T) {
        let chan: &Chan<T> = self.0;
        mem::forget(self);
        chan.push(&mut chan.queue.lock(), value);
    }
}

impl<T> Drop for Permit<'_, T> {
    fn drop(&mut self) {
        self.0.release(1);
    }
}

/// Several reserved slots, as one [`Permit`] after another. Dropping it frees the rest.
pub struct PermitIterator<'a, T> {
    pub(super) chan: &'a Chan<T>,
    pub(super) slots: usize,
}

impl<'a, T> Iterator for PermitIterator<'a, T> {
    type Item = Permit<'a, T>;

    fn next(&mut self) -> Option<Permit<'a, T>> {
        self.slots = self.slots.checked_sub(1)?;
        Some(Permit(self.chan))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.slots, Some(self.slots))
    }
}

impl<T> ExactSizeIterator for PermitIterator<'_, T> {}

impl<T> FusedIterator for PermitIterator<'_, T> {}

impl<T> Drop for PermitIterator<'_, T> {
    fn drop(&mut self) {
        if self.slots > 0 {
            self.chan.release(self.slots);
        }
    }
}

/// A [`Permit`] that holds its [`Sender`] instead of borrowing it.
pub struct OwnedPermit<T>(pub(super) Option<Sender<T>>);

const CONSUMED: &str = "a permit has its sender until it is consumed";

impl<T> OwnedPermit<T> {
    /// Sends `value`, even if the receiver has closed since, and gives the sender back.
    pub fn send(mut self, value: T) -> Sender<T> {
        let sender: Sender<T> = self.0.take().expect(CONSUMED);
        Permit(&sender.0).send(value);
        sender
    }

    /// Frees the slot unused, and gives the sender back.
    pub fn release(mut self) -> Sender<T> {
        let sender: Sender<T> = self.0.take().expect(CONSUMED);
        sender.0.release(1);
        sender
    }

    /// Tells whether both belong to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        self.same_channel_as_sender(other.0.as_ref().expect(CONSUMED))
    }

    /// Tells whether it belongs to the channel of `sender`.
    pub fn same_channel_as_sender(&self, sender: &Sender<T>) -> bool {
        self.0.as_ref().expect(CONSUMED).same_channel(sender)
    }
}

impl<T> Drop for OwnedPermit<T> {
    fn drop(&mut self) {
        if let Some(sender) = &self.0 {
            sender.0.release(1);
        }
    }
}

impl<T> fmt::Debug for Permit<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for PermitIterator<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PermitIterator")
            .field("slots", &self.slots)
            .finish()
    }
}

impl<T> fmt::Debug for OwnedPermit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedPermit").finish_non_exhaustive()
    }
}
