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
use crate::sync::permits::Pool;
use crate::sync::queue::Locked;
use crate::sync::wakers::{Offer, Wakers};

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
        self.refill(1, waker, |batch| {
            batch.pop_front().expect("a refill brings a message")
        })
    }

    pub(super) fn poll_recv_many(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<T>,
        limit: usize,
    ) -> Poll<usize> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let mut count: usize = move_into(buffer, &mut self.batch, limit);
        if count > 0 {
            self.return_slots(count);
        }
        if count < limit {
            let room: usize = limit - count;
            let waker: Option<&Waker> = (count == 0).then(|| cx.waker());
            match self.refill(room, waker, |batch| move_into(buffer, batch, room)) {
                Ok(more) => count += more,
                Err(TryRecvError::Empty) if count == 0 => return Poll::Pending,
                Err(_) => {}
            }
        }
        unit.made_progress();
        Poll::Ready(count)
    }

    #[inline]
    fn return_slots(&self, slots: usize) {
        if BOUNDED {
            self.chan.return_slots(slots);
        }
    }

    /// Exchanges the empty batch for the mail, or leaves `waker` there if that is empty too.
    ///
    /// It frees the slots of the first `reading` messages, which `read` must take out.
    #[inline(always)]
    fn refill<R>(
        &mut self,
        reading: usize,
        waker: Option<&Waker>,
        read: impl FnOnce(&mut VecDeque<T>) -> R,
    ) -> Result<R, TryRecvError> {
        if self.batch.capacity() * size_of::<T>() > KEPT_BYTES {
            self.batch = VecDeque::new();
        }
        let chan: &Chan<T> = &self.chan;
        let mut offer: Option<Offer<'_>> =
            waker.map(|waker| Offer::new(waker, chan.needs_waker.load(Relaxed)));
        loop {
            let mut mail: Locked<'_, Mail<T>> = chan.queue.lock();
            let slots: usize = reading.min(mail.messages.len());
            if BOUNDED && slots + chan.uncollected() > 0 {
                chan.settle(&mut mail, slots);
            }
            if !mail.messages.is_empty() {
                mem::swap(&mut self.batch, &mut mail.messages);
                chan.needs_waker.store(true, Relaxed);
                let _senders: Wakers = mail.unlock();
                return Ok(read(&mut self.batch));
            }
            if chan.is_finished(&mail) {
                return Err(TryRecvError::Disconnected);
            }
            let Some(offer) = &mut offer else {
                return Err(TryRecvError::Empty);
            };
            if offer.store_in(&mut mail.receiver).is_some() {
                chan.needs_waker.store(false, Relaxed);
                return Err(TryRecvError::Empty);
            }
            drop(mail);
            offer.get_clone();
        }
    }
}

fn move_into<T>(buffer: &mut Vec<T>, batch: &mut VecDeque<T>, limit: usize) -> usize {
    let count: usize = limit.min(batch.len());
    buffer.extend(batch.drain(..count));
    count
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
