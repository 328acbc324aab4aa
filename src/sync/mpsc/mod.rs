//! A queue from many senders to one receiver.
//!
//! A bounded [`channel`] makes senders wait, in order, while it is full. An [`unbounded_channel`]
//! never does, and grows for as long as memory lasts. Neither allocates room for messages before
//! they are sent, and both give back most of the room that a burst took.
//!
//! When the last sender is dropped, the receiver gets what is left and then `None`. When the
//! receiver is dropped, so is what was left, and sending fails.
//!
//! ```
//! # futures::executor::block_on(async {
//! let (jobs, mut inbox) = gmp::sync::mpsc::channel(1);
//! std::thread::spawn(move || (1..=3).try_for_each(|job| jobs.blocking_send(job)));
//! let mut sum = 0;
//! while let Some(job) = inbox.recv().await {
//!     sum += job;
//! }
//! assert_eq!(sum, 6);
//! # });
//! ```

mod chan;
pub mod error;
mod inbox;
mod permit;
mod receiver;
mod sender;

use self::chan::Chan;
use self::inbox::Inbox;
pub use self::permit::{OwnedPermit, Permit, PermitIterator};
pub use self::receiver::{Receiver, UnboundedReceiver};
pub use self::sender::{Sender, UnboundedSender, WeakSender, WeakUnboundedSender};
use super::permits::MAX_PERMITS;
use crate::primitive::Arc;

/// Makes a channel that holds up to `buffer` messages.
///
/// # Panics
/// If `buffer` is 0, or more than [`Semaphore::MAX_PERMITS`](super::Semaphore::MAX_PERMITS).
#[track_caller]
pub fn channel<T>(buffer: usize) -> (Sender<T>, Receiver<T>) {
    assert!(buffer > 0, "mpsc bounded channel requires buffer > 0");
    assert!(
        buffer <= MAX_PERMITS,
        "a channel may not hold more than MAX_PERMITS ({MAX_PERMITS}) messages: use unbounded_channel"
    );
    let chan: Arc<Chan<T>> = Arc::new(Chan::new(buffer));
    (Sender(chan.clone()), Receiver(Inbox::new(chan)))
}

/// Makes a channel whose senders never wait.
pub fn unbounded_channel<T>() -> (UnboundedSender<T>, UnboundedReceiver<T>) {
    let chan: Arc<Chan<T>> = Arc::new(Chan::new(0));
    (
        UnboundedSender(chan.clone()),
        UnboundedReceiver(Inbox::new(chan)),
    )
}
