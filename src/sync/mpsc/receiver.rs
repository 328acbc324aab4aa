//! The two receivers, which differ only in having a capacity.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll};

use super::error::TryRecvError;
use super::inbox::Inbox;
use crate::blocking_wait::blocking_wait;

macro_rules! receiver {
    ($(#[$doc:meta])* $name:ident, bounded: $bounded:literal) => {
        $(#[$doc])*
        pub struct $name<T>(pub(super) Inbox<T, $bounded>);

        impl<T> $name<T> {
            /// Waits for the next message. It is cancel safe.
            ///
            /// `None` means that there will be no more: the channel is empty, and either every
            /// sender is gone, or it is closed and no permit is left.
            pub async fn recv(&mut self) -> Option<T> {
                poll_fn(|cx| self.0.poll_recv(cx)).await
            }

            /// Waits for a message, appends up to `limit` to `buffer`, and says how many.
            /// It is cancel safe.
            ///
            /// 0 means that `limit` is 0, or that [`Self::recv`] would return `None`.
            pub async fn recv_many(&mut self, buffer: &mut Vec<T>, limit: usize) -> usize {
                poll_fn(|cx| self.0.poll_recv_many(cx, buffer, limit)).await
            }

            /// Takes the next message if there is one.
            pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
                self.0.try_recv()
            }

            /// Polls [`Self::recv`]. Only the latest caller's waker is woken.
            pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
                self.0.poll_recv(cx)
            }

            /// Polls [`Self::recv_many`]. Only the latest caller's waker is woken.
            pub fn poll_recv_many(
                &mut self,
                cx: &mut Context<'_>,
                buffer: &mut Vec<T>,
                limit: usize,
            ) -> Poll<usize> {
                self.0.poll_recv_many(cx, buffer, limit)
            }

            /// [`Self::recv`], blocking the thread. Panics inside a task.
            #[track_caller]
            pub fn blocking_recv(&mut self) -> Option<T> {
                blocking_wait(self.recv())
            }

            /// [`Self::recv_many`], blocking the thread. Panics inside a task.
            #[track_caller]
            pub fn blocking_recv_many(&mut self, buffer: &mut Vec<T>, limit: usize) -> usize {
                blocking_wait(self.recv_many(buffer, limit))
            }

            /// Fails every send from now on, except through a permit that is already held.
            /// Receive until `None` afterwards, and no message is lost.
            pub fn close(&mut self) {
                self.0.chan.close();
            }

            /// Tells whether it has been closed or every sender is gone. Messages may remain.
            pub fn is_closed(&self) -> bool {
                self.0.chan.is_closed() || self.sender_strong_count() == 0
            }

            /// How many messages wait to be received.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Tells whether no message waits to be received.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many senders keep the channel open.
            pub fn sender_strong_count(&self) -> usize {
                self.0.chan.senders.strong()
            }

            /// How many weak senders there are.
            pub fn sender_weak_count(&self) -> usize {
                self.0.chan.senders.weak()
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("len", &self.len())
                    .field("closed", &self.is_closed())
                    .finish()
            }
        }
    };
}

receiver! {
    /// The receiving end of a [`channel`](super::channel).
    Receiver, bounded: true
}

receiver! {
    /// The receiving end of an [`unbounded_channel`](super::unbounded_channel).
    UnboundedReceiver, bounded: false
}

impl<T> Receiver<T> {
    /// How many slots hold no message and are not reserved.
    pub fn capacity(&self) -> usize {
        self.0.chan.free_slots()
    }

    /// How many slots the channel was made with.
    pub fn max_capacity(&self) -> usize {
        self.0.chan.capacity
    }
}
