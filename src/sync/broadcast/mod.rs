//! A channel on which every receiver gets a clone of every message.
//!
//! A receiver gets what is sent after it subscribed. A message is kept until all of them have read
//! it, or until the channel is full: sending never waits, and pushes the oldest message out
//! instead. A receiver that had not read that one gets [`Lagged`](error::RecvError::Lagged) once,
//! and goes on from the oldest that is left.
//!
//! ```
//! # futures::executor::block_on(async {
//! let (news, mut first) = gmp::sync::broadcast::channel(16);
//! let mut second = news.subscribe();
//! news.send("rain").unwrap();
//! assert_eq!(first.recv().await, Ok("rain"));
//! assert_eq!(second.recv().await, Ok("rain"));
//! # });
//! ```

mod ring;
mod slot;

use std::fmt;

use self::error::{RecvError, SendError, TryRecvError};
use self::ring::{Cursor, Read, Ring};
use self::slot::Found;
use super::queue::{Locked, WaitQueue};
use super::senders::{Senders, counted_sender};
use crate::blocking_wait::blocking_wait;
use crate::coop::{self, cooperative};
use crate::primitive::Arc;

/// The errors of a broadcast channel.
pub mod error {
    /// The message that was not sent because there is no receiver. One may still subscribe.
    #[derive(Debug)]
    pub struct SendError<T>(pub T);

    error_messages!(SendError<T: std::fmt::Debug> { _ => ("channel closed") });

    /// Why [`recv`](super::Receiver::recv) returned no message.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub enum RecvError {
        /// Every sender is gone, and every message has been read.
        Closed,
        /// This many messages were pushed out unread. The next call gets the oldest that is left.
        Lagged(u64),
    }

    error_messages!(RecvError {
        Self::Closed => ("channel closed"),
        Self::Lagged(missed) => ("channel lagged by {}", missed),
    });

    /// Why [`try_recv`](super::Receiver::try_recv) returned no message.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub enum TryRecvError {
        /// There is none now.
        Empty,
        /// As [`RecvError::Closed`].
        Closed,
        /// As [`RecvError::Lagged`].
        Lagged(u64),
    }

    error_messages!(TryRecvError {
        Self::Empty => ("channel empty"),
        Self::Closed => ("channel closed"),
        Self::Lagged(missed) => ("channel lagged by {}", missed),
    });
}

struct Shared<T> {
    /// Receivers wait here. The word changes with each send, and when the last sender leaves.
    ring: WaitQueue<Ring<T>>,
    /// Senders wait here. The word changes each time that the last receiver leaves.
    deserted: WaitQueue,
    senders: Senders,
}

impl<T> Shared<T> {
    fn last_sender_left(&self) {
        self.ring.lock().advance();
    }
}

/// Makes a channel that keeps up to `capacity` messages, rounded up to a power of two.
/// Room for them is allocated as they come.
///
/// # Panics
/// If `capacity` is 0, or more than `usize::MAX / 2`.
#[track_caller]
pub fn channel<T: Clone>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let sender: Sender<T> = Sender::new(capacity);
    let receiver: Receiver<T> = sender.subscribe();
    (sender, receiver)
}

/// The sending end of a broadcast [`channel`]. Clone it for each producer.
pub struct Sender<T>(Arc<Shared<T>>);

counted_sender!(Sender, WeakSender, Shared);

impl<T> Sender<T> {
    /// Makes a [`channel`] that has no receiver yet, and panics as that does.
    #[track_caller]
    pub fn new(capacity: usize) -> Self {
        assert!(capacity > 0, "broadcast channel capacity cannot be zero");
        assert!(
            capacity <= usize::MAX / 2,
            "broadcast channel capacity exceeded `usize::MAX / 2`"
        );
        Self(Arc::new(Shared {
            ring: WaitQueue::new(0, Ring::new(capacity.next_power_of_two())),
            deserted: WaitQueue::new(0, ()),
            senders: Senders::one(),
        }))
    }

    /// Sends `value` to every receiver and says how many there are, or gives it back if none is.
    pub fn send(&self, value: T) -> Result<usize, SendError<T>> {
        let mut ring: Locked<'_, Ring<T>> = self.0.ring.lock();
        let receivers: usize = ring.receivers();
        if receivers == 0 {
            return Err(SendError(value));
        }
        let evicted = ring.push(value);
        ring.advance();
        drop(ring);
        drop(evicted);
        Ok(receivers)
    }

    /// Makes a receiver of what is sent from now on.
    pub fn subscribe(&self) -> Receiver<T> {
        Receiver::new(&self.0)
    }

    /// How many messages are kept because some receiver has not read them.
    pub fn len(&self) -> usize {
        self.0.ring.lock().len()
    }

    /// Tells whether every receiver has read every message that is kept.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        self.0.ring.lock().receivers()
    }

    /// Waits until there is no receiver. It is cancel safe.
    pub async fn closed(&self) {
        self.0
            .deserted
            .wait_until(|| (self.receiver_count() == 0).then_some(()))
            .await;
    }
}

/// A receiving end of a broadcast [`channel`].
pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    /// From the ring of `shared`, which it leaves when the receiver is dropped.
    cursor: Cursor<T>,
}

impl<T> Receiver<T> {
    fn new(shared: &Arc<Shared<T>>) -> Self {
        let cursor = shared.ring.lock().subscribe();
        Self {
            shared: shared.clone(),
            cursor,
        }
    }

    /// How many messages it has not read, counting those that it has missed.
    pub fn len(&self) -> usize {
        let unread: u64 = self.shared.ring.lock().end() - self.cursor.position();
        usize::try_from(unread).unwrap_or(usize::MAX)
    }

    /// Tells whether it has read all that was sent.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Tells whether every sender is gone. Messages may remain.
    pub fn is_closed(&self) -> bool {
        self.sender_strong_count() == 0
    }

    /// Tells whether both belong to one channel.
    pub fn same_channel(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// How many senders keep the channel open.
    pub fn sender_strong_count(&self) -> usize {
        self.shared.senders.strong()
    }

    /// How many weak senders there are.
    pub fn sender_weak_count(&self) -> usize {
        self.shared.senders.weak()
    }
}

impl<T: Clone> Receiver<T> {
    /// Makes another receiver, of what is sent from now on.
    pub fn resubscribe(&self) -> Self {
        Self::new(&self.shared)
    }

    /// Waits for the next message. It is cancel safe.
    pub async fn recv(&mut self) -> Result<T, RecvError> {
        // A message that is there needs none of the futures below.
        if let Some(unit) = coop::try_proceed() {
            if let Found::Message(message) = self.cursor.read_in_block() {
                unit.made_progress();
                return Ok(message);
            }
        }
        cooperative(async {
            loop {
                // A `T` that lived across the wait would keep this future from being `Sync`.
                let seen = match self.read() {
                    Ok(outcome) => return outcome,
                    Err(seen) => seen,
                };
                self.shared.ring.wait(seen).await;
            }
        })
        .await
    }

    /// Takes the next message if there is one.
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        match self.read().ok() {
            Some(Ok(value)) => Ok(value),
            Some(Err(RecvError::Closed)) => Err(TryRecvError::Closed),
            Some(Err(RecvError::Lagged(count))) => Err(TryRecvError::Lagged(count)),
            None => Err(TryRecvError::Empty),
        }
    }

    /// [`Self::recv`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_recv(&mut self) -> Result<T, RecvError> {
        blocking_wait(self.recv())
    }

    /// Reads, or else returns the word to wait on.
    #[inline]
    fn read(&mut self) -> Result<Result<T, RecvError>, usize> {
        // The first look leaves the word and the senders alone: their cache line is written by
        // every receiver that waits. They are read before the second, since a last message may
        // come between the two.
        let mut before: Option<(usize, bool)> = None;
        loop {
            // SAFETY: the cursor is from this ring.
            match (unsafe { self.cursor.read(&self.shared.ring) }, before) {
                (Read::Message(message), _) => return Ok(Ok(message)),
                (Read::Missed(count), _) => return Ok(Err(RecvError::Lagged(count))),
                (Read::Nothing, Some((_, true))) => return Ok(Err(RecvError::Closed)),
                (Read::Nothing, Some((word, false))) => return Err(word),
                (Read::Nothing, None) => before = Some((self.shared.ring.word(), self.is_closed())),
            }
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut ring: Locked<'_, Ring<T>> = self.shared.ring.lock();
        // SAFETY: the cursor is from this ring, and ends with the receiver.
        let _unread = unsafe { ring.unsubscribe(&self.cursor) };
        let was_last: bool = ring.receivers() == 0;
        drop(ring);
        if was_last {
            self.shared.deserted.lock().advance();
        }
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver")
            .field("len", &self.len())
            .finish()
    }
}
