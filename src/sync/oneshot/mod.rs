//! A channel for one value.
//!
//! Sending never waits, so it works from any code. The receiver is a future.
//!
//! ```
//! # futures::executor::block_on(async {
//! let (reply, answer) = gmp::sync::oneshot::channel();
//! std::thread::spawn(move || reply.send(6 * 7));
//! assert_eq!(answer.await, Ok(42));
//! # });
//! ```

mod pair;

use std::fmt;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use self::error::{RecvError, TryRecvError};
use self::pair::{Half, PEER_GONE, Then, pair};
use super::wakers::offering;
use crate::blocking_wait::blocking_wait;
use crate::coop::{self, RestoreOnPending};
use crate::observe::instrument::{Change, Kind, Operation, Resource};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::spin_lock::{SpinGuard, SpinLock};

/// The errors of a oneshot channel.
pub mod error {
    /// No value will come: the sender was dropped, or the receiver closed first.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub struct RecvError(pub(super) ());

    error_messages!(RecvError { _ => ("channel closed") });

    /// Why [`try_recv`](super::Receiver::try_recv) returned no value.
    #[derive(Debug, Clone, PartialEq, Eq)]
    pub enum TryRecvError {
        /// It may still come.
        Empty,
        /// It will never come, or has been taken already.
        Closed,
    }

    error_messages!(TryRecvError {
        Self::Empty => ("channel empty"),
        Self::Closed => ("channel closed"),
    });
}

// The bits of the lock's word, beside `PEER_GONE`.
const CLOSED: usize = 2;
const HAS_VALUE: usize = 4;
/// That end has stored a waker, so its next poll probably needs no clone.
const RECEIVER_WAITS: usize = 8;
const SENDER_WAITS: usize = 16;

/// Nothing more will be sent.
const OVER: usize = PEER_GONE | CLOSED;

struct State<T> {
    value: Option<T>,
    receiver: Option<Waker>,
    sender: Option<Waker>,
}

impl<T> State<T> {
    /// The receiver's and the sender's.
    fn take_wakers(&mut self) -> (Option<Waker>, Option<Waker>) {
        (self.receiver.take(), self.sender.take())
    }
}

#[inline]
fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.wake();
    }
}

/// The word as an end sees it. One that has left sees a channel that is over.
fn word<T>(half: &Half<State<T>>) -> usize {
    half.get().map_or(OVER, |lock| lock.word())
}

/// Ready when nothing more will be sent. Until then the task's waker is in `slot`, flagged `waits`.
fn poll_over<T>(
    half: &Half<State<T>>,
    cx: &mut Context<'_>,
    waits: usize,
    slot: impl Fn(&mut State<T>) -> &mut Option<Waker>,
) -> Poll<()> {
    let lock: &SpinLock<State<T>> = half.get().expect("called after complete");
    let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
    let seen: usize = lock.word();
    if seen & OVER == 0 {
        ready!(offering(cx.waker(), seen & waits == 0, |offer| {
            let mut state: SpinGuard<'_, State<T>> = lock.lock();
            if state.word() & OVER != 0 {
                return Some(Poll::Ready(()));
            }
            offer.store_in(slot(&mut state))?;
            state.set_word(state.word() | waits);
            Some(Poll::Pending.waits_on(cx.waker(), WaitKind::Channel))
        }));
    }
    unit.made_progress();
    Poll::Ready(())
}

/// Makes a channel for one value.
#[track_caller]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = pair(State {
        value: None,
        receiver: None,
        sender: None,
    });
    let resource = Resource::new(Kind::Oneshot);
    let wait = Operation::of_oneshot(&resource);
    (
        Sender(sender, resource.clone()),
        Receiver(receiver, resource, wait),
    )
}

/// The sending end of a [`channel`]. Dropping it unused fails the receiver.
pub struct Sender<T>(Half<State<T>>, Resource);

impl<T> Sender<T> {
    /// Sends the value, or gives it back if the receiver is closed or gone.
    #[inline]
    pub fn send(mut self, t: T) -> Result<(), T> {
        (self.leave(Some(t)).map_or(Ok(()), Err)).inspect(|()| self.1.note(Change::Sent))
    }

    /// Leaves `value` behind, and returns it if it is not wanted.
    #[inline]
    fn leave(&mut self, mut value: Option<T>) -> Option<T> {
        let (receiver, _own) = self.0.visit(|state| {
            if value.is_some() && state.word() & OVER == 0 {
                state.value = value.take();
                state.set_word(state.word() | HAS_VALUE);
            }
            Then::Leave(state.take_wakers())
        })?;
        wake(receiver);
        value
    }

    /// Tells whether the receiver is closed or gone, so that sending would fail.
    pub fn is_closed(&self) -> bool {
        word(&self.0) & OVER != 0
    }

    /// Waits until the receiver is closed or gone. It is cancel safe.
    pub async fn closed(&mut self) {
        self.1
            .wait("Sender::closed")
            .on(poll_fn(|cx| self.poll_closed(cx)))
            .await;
    }

    /// Polls [`Self::closed`]. Only the latest caller's waker is woken.
    pub fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        poll_over(&self.0, cx, SENDER_WAITS, |state| &mut state.sender)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.leave(None);
        self.1.note(Change::SenderDropped);
    }
}

/// The receiving end of a [`channel`]: a future of the value.
///
/// Awaiting `&mut receiver` is cancel safe. Polling it after it has given its result panics.
pub struct Receiver<T>(Half<State<T>>, Resource, Operation);

impl<T> Receiver<T> {
    /// Refuses a value that has not been sent yet. One that has can still be received.
    pub fn close(&mut self) {
        let wakers: Option<(Option<Waker>, Option<Waker>)> = self.0.visit(|state| {
            state.set_word(state.word() | CLOSED);
            Then::Stay(state.take_wakers())
        });
        if let Some((_own, sender)) = wakers {
            wake(sender);
        }
    }

    /// Tells whether it has given its result, and must not be polled again.
    pub fn is_terminated(&self) -> bool {
        self.0.get().is_none()
    }

    /// Tells whether no value is waiting to be received.
    pub fn is_empty(&self) -> bool {
        word(&self.0) & HAS_VALUE == 0
    }

    /// Takes the value if it is there. Any result but `Empty` terminates the receiver.
    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        if word(&self.0) & (OVER | HAS_VALUE) == 0 {
            return Err(TryRecvError::Empty);
        }
        self.receive().ok_or(TryRecvError::Closed)
    }

    /// Waits for the value, blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_recv(self) -> Result<T, RecvError> {
        blocking_wait(self)
    }

    #[inline]
    fn leave(&mut self) -> Option<T> {
        let (value, (_own, sender)) = self
            .0
            .visit(|state| Then::Leave((state.value.take(), state.take_wakers())))?;
        wake(sender);
        value
    }

    fn receive(&mut self) -> Option<T> {
        self.leave().inspect(|_| self.1.note(Change::Received))
    }
}

impl<T> Future for Receiver<T> {
    type Output = Result<T, RecvError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let inside = self.2.enter(&self.1);
        let over = poll_over(&self.0, cx, RECEIVER_WAITS, |state| &mut state.receiver);
        ready!(Operation::polled("poll_recv", over));
        drop(inside);
        Poll::Ready(self.receive().ok_or(RecvError(())))
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.leave();
        self.1.note(Change::ReceiverDropped);
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("closed", &self.is_closed())
            .finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver")
            .field("empty", &self.is_empty())
            .field("terminated", &self.is_terminated())
            .finish()
    }
}
