//! The receiver's side of the protocol: take all that has been sent, and read it at leisure.

use std::collections::VecDeque;
use std::mem;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use super::chan::{Chan, Mail};
use super::error::TryRecvError;
use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::primitive::Arc;
use crate::sync::permits::Pool;
use crate::sync::queue::Locked;
use crate::sync::wakers::{Offer, Wakers};

/// An emptied buffer larger than this is freed rather than reused, even while messages keep coming.
const REUSED_BYTES: usize = 32 * 1024;

/// A drained channel holds no more than this, or than room for [`DRAINED_MESSAGES`] if that is more.
/// A server may have one for each idle connection.
const DRAINED_BYTES: usize = 4096;
const DRAINED_MESSAGES: usize = 32;

/// Of that, what is set aside for the `Chan` and its reference counts.
const CHAN_BYTES: usize = 256;

pub(super) struct Inbox<T, const BOUNDED: bool> {
    pub(super) chan: Arc<Chan<T>>,
    /// Older than everything in the mail. Each of these still has its slot.
    batch: VecDeque<T>,
    /// At the last exchange, one of the two buffers was too large for a drained channel.
    has_grown: bool,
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
            has_grown: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.batch.len() + self.chan.queue.lock().messages.len()
    }

    #[inline]
    pub(super) fn try_recv(&mut self) -> Result<T, TryRecvError> {
        crate::explore::point();
        self.recv(None)
    }

    #[inline]
    pub(super) fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let message: Option<T> = match self.recv(Some(cx.waker())) {
            Err(TryRecvError::Empty) => {
                return Poll::Pending.waits_on(cx.waker(), WaitKind::Channel);
            }
            outcome => outcome.ok(),
        };
        unit.made_progress();
        Poll::Ready(message)
    }

    #[inline]
    fn recv(&mut self, waker: Option<&Waker>) -> Result<T, TryRecvError> {
        if let Some(message) = self.batch.pop_front() {
            self.return_slots(1);
            self.shrink_if_drained();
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
                Err(TryRecvError::Empty) if count == 0 => {
                    return Poll::Pending.waits_on(cx.waker(), WaitKind::Channel);
                }
                Err(_) => {}
            }
        } else {
            self.shrink_if_drained();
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

    /// Follows each read, since a receiver that has its last message may not ask for another.
    #[inline]
    fn shrink_if_drained(&mut self) {
        if self.batch.is_empty() && self.has_grown {
            self.shrink();
        }
    }

    /// Frees the buffers that are too large, unless more messages have come.
    #[cold]
    fn shrink(&mut self) {
        let mut mail = self.chan.queue.lock();
        if mail.messages.is_empty() {
            let buffers = [&mut self.batch, &mut mail.messages];
            let large = buffers.map(|it| is_too_large_to_keep(it).then(|| mem::take(it)));
            self.has_grown = false;
            drop(mail);
            drop(large);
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
        if self.batch.capacity() * size_of::<T>() > REUSED_BYTES {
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
                self.has_grown =
                    is_too_large_to_keep(&self.batch) || is_too_large_to_keep(&mail.messages);
                let _senders: Wakers = mail.unlock();
                let read = read(&mut self.batch);
                self.shrink_if_drained();
                return Ok(read);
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

/// Each of the two buffers gets half of what a drained channel may hold.
#[inline]
fn is_too_large_to_keep<T>(buffer: &VecDeque<T>) -> bool {
    let allowed = DRAINED_BYTES.max(size_of::<T>().saturating_mul(DRAINED_MESSAGES));
    buffer.capacity() * size_of::<T>() > (allowed - CHAN_BYTES) / 2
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
    use super::Chan;
    use crate::sync::mpsc::unbounded_channel;

    #[test]
    fn a_new_channel_is_small_and_has_no_buffer() {
        let (_sender, receiver) = unbounded_channel::<u64>();
        let inbox = &receiver.0;
        assert!(size_of::<Chan<[u8; 4096]>>() <= 160);
        assert_eq!(inbox.batch.capacity(), 0);
        assert_eq!(inbox.chan.queue.lock().messages.capacity(), 0);
    }
}
