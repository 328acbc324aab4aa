//! What the two ends of a channel share, and the senders' side of the protocol.
//!
//! A send is one critical section: take a slot, append the message, take the receiver's waker.
//! The receiver takes all the messages at once, and then reads them without the lock. Slots are
//! the permits of the wait queue, and an unbounded channel has none and asks for none.
//!
//! Each message that is read must free its slot at once, and that should not pull the senders'
//! cache line away. So the receiver counts such slots in `returned`, and senders collect them only
//! when they run out. A sender that is about to wait sets `WANTED` in the swap that collects.
//! Both sides modify that one atomic, so either the sender gets the slot, or the receiver sees the
//! bit and brings the slot to the queue. The bit is set for as long as a sender waits.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use crate::observe::waits::{Reason, WaitKind};
use crate::primitive::{AtomicBool, AtomicUsize};
use crate::sync::permits::{self, Pool};
use crate::sync::queue::{Locked, WaitQueue};
use crate::sync::senders::Senders;
use crate::sync::wakers::Wakers;

const WANTED: usize = 1;
const ONE_SLOT: usize = 2;

pub(super) struct Mail<T> {
    /// Sent, and not yet taken by the receiver.
    pub(super) messages: VecDeque<T>,
    /// Set only while `messages` is empty.
    pub(super) receiver: Option<Waker>,
}

/// The order of the fields puts those that are seldom written between the senders' and the
/// receiver's, which keeps the two on different cache lines without any padding.
#[repr(C)]
pub(super) struct Chan<T> {
    /// A hint, written under the lock: there is neither a message nor a waker in the mail.
    pub(super) needs_waker: AtomicBool,
    pub(super) queue: WaitQueue<Mail<T>>,
    /// For those who wait for the receiver to close. Its word becomes 1.
    closing: WaitQueue,
    pub(super) senders: Senders,
    /// 0 if it is unbounded.
    pub(super) capacity: usize,
    returned: AtomicUsize,
}

impl<T> Chan<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let mail: Mail<T> = Mail {
            messages: VecDeque::new(),
            receiver: None,
        };
        Self {
            needs_waker: AtomicBool::new(true),
            queue: WaitQueue::new(permits::word_of(capacity), mail),
            closing: WaitQueue::new(0, ()),
            senders: Senders::one(),
            capacity,
            returned: AtomicUsize::new(0),
        }
    }

    /// Appends a message, for which the caller has a slot if it needs one.
    #[inline]
    pub(super) fn push(&self, mail: &mut Locked<'_, Mail<T>>, message: T) {
        mail.messages.push_back(message);
        self.needs_waker.store(false, Relaxed);
        wake_receiver(mail);
    }

    /// Appends a message, unless the receiver has closed.
    #[inline]
    pub(super) fn push_if_open(&self, message: T) -> Result<(), T> {
        let mut mail: Locked<'_, Mail<T>> = self.queue.lock();
        if permits::is_closed(mail.word()) {
            return Err(message);
        }
        self.push(&mut mail, message);
        Ok(())
    }

    /// Frees the slots of messages that were read without the lock. Only the receiver calls it.
    #[inline]
    pub(super) fn return_slots(&self, mut slots: usize) {
        if self.returned.load(Relaxed) & WANTED == 0 {
            // Pairs with the swap in `collect`.
            let before: usize = self
                .returned
                .fetch_add(mem::take(&mut slots) * ONE_SLOT, Release);
            if before & WANTED == 0 {
                return;
            }
        }
        self.settle(&mut self.queue.lock(), slots);
    }

    /// Brings `slots`, and all those returned earlier, to the queue. Only the receiver calls it,
    /// and senders collect under the lock, so nobody else is at `returned`.
    #[inline(always)]
    pub(super) fn settle(&self, mail: &mut Locked<'_, Mail<T>>, slots: usize) {
        permits::add(mail, slots + self.uncollected());
        self.returned
            .store(if mail.has_waiters() { WANTED } else { 0 }, Relaxed);
    }

    /// Tells whether nothing can be sent any more. The receiver must have read and settled all.
    #[inline]
    pub(super) fn is_finished(&self, mail: &Locked<'_, Mail<T>>) -> bool {
        self.senders.strong() == 0 || self.is_closed_and_unreserved(mail)
    }

    fn is_closed_and_unreserved(&self, mail: &Locked<'_, Mail<T>>) -> bool {
        let word: usize = mail.word();
        permits::is_closed(word) && permits::free_in(word) == self.capacity
    }

    pub(super) fn free_slots(&self) -> usize {
        let mail: Locked<'_, Mail<T>> = self.queue.lock();
        permits::free_in(mail.word()) + self.uncollected()
    }

    pub(super) fn is_closed(&self) -> bool {
        permits::is_closed(self.queue.word())
    }

    pub(super) fn close(&self) {
        if !self.is_closed() {
            let mut mail: Locked<'_, Mail<T>> = self.queue.lock();
            permits::close(&mut mail);
            let waiting_senders: Wakers = mail.unlock();
            let mut closing = self.closing.lock();
            closing.release_all(1);
            // As on tokio, the senders are woken first.
            let _watchers: Wakers = closing.unlock();
            drop(waiting_senders);
        }
    }

    pub(super) async fn closed(&self) {
        if !self.is_closed() {
            self.closing.wait(0).await;
        }
    }

    pub(super) fn last_sender_left(&self) {
        wake_receiver(&mut self.queue.lock());
    }
}

#[inline]
fn wake_receiver<T>(mail: &mut Locked<'_, Mail<T>>) {
    let receiver: Option<Waker> = mail.receiver.take();
    mail.wake_later(receiver);
}

impl<T> Pool for Chan<T> {
    type State = Mail<T>;

    fn reason(&self) -> Reason {
        WaitKind::Channel.into()
    }

    #[inline]
    fn queue(&self) -> &WaitQueue<Mail<T>> {
        &self.queue
    }

    /// Frees slots that were reserved and not used. A closed receiver waits for the last of them.
    fn release(&self, slots: usize) {
        let mut mail: Locked<'_, Mail<T>> = self.queue.lock();
        permits::add(&mut mail, slots);
        if self.is_closed_and_unreserved(&mail) {
            wake_receiver(&mut mail);
        }
    }

    #[inline]
    fn uncollected(&self) -> usize {
        self.returned.load(Relaxed) / ONE_SLOT
    }

    #[inline(always)]
    fn collect(&self, mail: &mut Locked<'_, Mail<T>>, will_wait: bool) {
        let before: usize = self
            .returned
            .swap(if will_wait { WANTED } else { 0 }, Acquire);
        permits::add(mail, before / ONE_SLOT);
    }
}
