//! The receiver's side of the protocol: take all that has been sent, and read it at leisure.

use std::collections::VecDeque;
use std::mem;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use super::chan::{Chan, Mail};
use super::error::TryRecvError;
use crate::coop::{self, RestoreOnPending};
use crate::primitive::Arc;
use crate::sync::queue::Locked;
use crate::sync::wakers::{Offer, Wakers, offering};

/// An emptied buffer larger than this is freed rather than reused, so a burst leaves no mark.
const KEPT_BYTES: usize = 32 * 1024;

pub(super) struct Inbox<T, const BOUNDED: bool> {
    pub(super) chan: Arc<Chan<T>>,
    /// Older than everything in the mail. Each of these still has its slot.
    batch: VecDeque<T>,
}

// SAFETY: a shared reference reaches the length of the batch, and never a message.
unsafe impl<T: Send, const BOUNDED: bool> Sync for Inbox<T, BOUNDED> {}

// Messages are only moved in and out: never pinned, and never lent.
impl<T, const BOUNDED: bool> Unpin for Inbox<T, BOUNDED> {}
impl<T, const BOUNDED: bool> UnwindSafe for Inbox<T, BOUNDED> {}
impl<T, const BOUNDED: bool> RefUnwindSafe for Inbox<T, BOUNDED> {}

impl<T, const BOUNDED: bool> Inbox<T, BOUNDED> {
    pub(super) fn new(chan: Arc<Chan<T>>) -> Self {
        Self {
            chan,
            batch: VecDeque::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.batch.len() + self.chan.queue.lock().messages.len()
    }

    #[inline]
    pub(super) fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.recv(None)
    }

    #[inline]
    pub(super) fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let message: Option<T> = match self.recv(Some(cx.waker())) {
            Err(TryRecvError::Empty) => return Poll::Pending,
            outcome => outcome.ok(),
        };
        unit.made_progress();
        Poll::Ready(message)
    }

    #[inline]
    fn recv(&mut self, waker: Option<&Waker>) -> Result<T, TryRecvError> {
        if let Some(message) = self.batch.pop_front() {
            self.return_slots(1);
            return Ok(message);
        }
        let _senders: Wakers = self.refill(1, waker)?;
        Ok(self.batch.pop_front().expect("a refill brings a message"))
    }

    pub(super) fn poll_recv_many(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<T>,
        limit: usize,
    ) -> Poll<usize> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let mut count: usize = self.move_into(buffer, limit);
        if count > 0 {
            self.return_slots(count);
        }
        if count < limit {
            match self.refill(limit - count, (count == 0).then(|| cx.waker())) {
                Ok(_senders) => count += self.move_into(buffer, limit - count),
                Err(TryRecvError::Empty) if count == 0 => return Poll::Pending,
                Err(_) => {}
            }
        }
        unit.made_progress();
        Poll::Ready(count)
    }

    fn move_into(&mut self, buffer: &mut Vec<T>, limit: usize) -> usize {
        let count: usize = limit.min(self.batch.len());
        buffer.extend(self.batch.drain(..count));
        count
    }

    #[inline]
    fn return_slots(&self, slots: usize) {
        if BOUNDED {
            self.chan.return_slots(slots);
        }
    }

    /// Exchanges the empty batch for the mail, or leaves `waker` there if that is empty too.
    ///
    /// It frees the slots of the first `reading` messages, which the caller must take before it
    /// drops the wakers of the senders that got those slots.
    #[inline]
    fn refill(&mut self, reading: usize, waker: Option<&Waker>) -> Result<Wakers, TryRecvError> {
        if self.batch.capacity() * size_of::<T>() > KEPT_BYTES {
            self.batch = VecDeque::new();
        }
        match waker {
            Some(waker) => offering(waker, self.chan.needs_waker.load(Relaxed), |offer| {
                self.exchange(reading, Some(offer))
            }),
            None => self.exchange(reading, None).expect("no waker is wanted"),
        }
    }

    /// The critical section of a refill. `None` if the offer has to come again with a clone.
    #[inline]
    fn exchange(
        &mut self,
        reading: usize,
        offer: Option<&mut Offer<'_>>,
    ) -> Option<Result<Wakers, TryRecvError>> {
        let chan: &Chan<T> = &self.chan;
        let mut mail: Locked<'_, Mail<T>> = chan.queue.lock();
        if BOUNDED {
            let slots: usize = reading.min(mail.messages.len());
            chan.settle(&mut mail, slots);
        }
        if !mail.messages.is_empty() {
            mem::swap(&mut self.batch, &mut mail.messages);
            chan.needs_waker.store(true, Relaxed);
            return Some(Ok(mail.unlock()));
        }
        if chan.is_finished(&mail) {
            return Some(Err(TryRecvError::Disconnected));
        }
        if let Some(offer) = offer {
            offer.store_in(&mut mail.receiver)?;
            chan.needs_waker.store(false, Relaxed);
        }
        Some(Err(TryRecvError::Empty))
    }
}

impl<T, const BOUNDED: bool> Drop for Inbox<T, BOUNDED> {
    fn drop(&mut self) {
        self.chan.close();
        let batch: VecDeque<T> = mem::take(&mut self.batch);
        let mut mail: Locked<'_, Mail<T>> = self.chan.queue.lock();
        let unread: VecDeque<T> = mem::take(&mut mail.messages);
        let waker: Option<Waker> = mail.receiver.take();
        if BOUNDED {
            self.chan.settle(&mut mail, batch.len() + unread.len());
        }
        drop(mail);
        drop((waker, batch, unread));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::{Chan, KEPT_BYTES};
    use crate::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    fn buffer_bytes(receiver: &UnboundedReceiver<u64>) -> usize {
        let inbox = &receiver.0;
        (inbox.batch.capacity() + inbox.chan.queue.lock().messages.capacity()) * size_of::<u64>()
    }

    #[test]
    fn a_channel_is_small_before_a_burst_and_after_it() {
        let (sender, mut receiver) = unbounded_channel();
        assert!(size_of::<Chan<[u8; 4096]>>() <= 160);
        assert_eq!(buffer_bytes(&receiver), 0);
        (0..100_000).for_each(|n| sender.send(n).unwrap());
        while receiver.try_recv().is_ok() {}
        assert!(buffer_bytes(&receiver) <= 2 * KEPT_BYTES);
    }
}
