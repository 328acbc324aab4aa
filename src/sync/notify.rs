//! A signal that carries no data.
//!
//! The queue's word holds the stored permit, and above it a count of `notify_waiters` calls, by
//! which a future that has not been polled yet can tell that it missed one.

use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::queue::{Host, Locked, Status, WaitQueue, Waiter};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::primitive::const_fn;

const PERMIT: usize = 1;
const ROUND: usize = 2;

/// Wakes one waiting task, or all of them.
///
/// It stores at most one permit, as a parked thread's token does: [`Self::notify_one`] with nobody
/// waiting lets the next [`Self::notified`] through.
///
/// ```
/// # futures::executor::block_on(async {
/// let ready = gmp::sync::Notify::new();
/// futures::join!(ready.notified(), async { ready.notify_one() });
/// # });
/// ```
pub struct Notify(WaitQueue);

impl Notify {
    /// Makes one with no permit stored.
    pub fn new() -> Notify {
        Self::const_new()
    }

    const_fn! {
        /// [`Self::new`], for a `static`.
        pub const fn const_new() -> Notify {
            Notify(WaitQueue::new(0, ()))
        }
    }

    /// Waits for a notification.
    ///
    /// The future hears [`Self::notify_waiters`] from now on, and joins the queue for
    /// [`Self::notify_one`] when it is first polled or [enabled](Notified::enable). If it is picked
    /// and then dropped before it has seen that, the notification passes to another waiter.
    #[inline(always)]
    pub fn notified(&self) -> Notified<'_> {
        Notified {
            round: self.0.word() & !PERMIT,
            waiter: Waiter::new(&self.0),
        }
    }

    /// [`Self::notified`], as a future that borrows nothing.
    pub fn notified_owned(self: Arc<Self>) -> OwnedNotified {
        OwnedNotified {
            round: self.0.word() & !PERMIT,
            waiter: Waiter::new(Owner(self)),
        }
    }

    /// Wakes the task that has waited longest, or stores the permit if none waits.
    #[inline]
    pub fn notify_one(&self) {
        notify(&self.0, Status::PickedFirst);
    }

    /// Wakes the task that came last, or stores the permit if none waits.
    pub fn notify_last(&self) {
        notify(&self.0, Status::PickedLast);
    }

    /// Completes every future made so far. It neither stores nor uses the permit.
    pub fn notify_waiters(&self) {
        let mut locked: Locked<'_, ()> = self.0.lock();
        locked.release_all(locked.word().wrapping_add(ROUND));
    }
}

impl Default for Notify {
    fn default() -> Notify {
        Notify::new()
    }
}

impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notify")
            .field("permit", &(self.0.word() & PERMIT != 0))
            .finish()
    }
}

#[inline]
fn notify(queue: &WaitQueue, end: Status) {
    let mut locked: Locked<'_, ()> = queue.lock();
    if !locked.pick(end) {
        locked.set_word(locked.word() | PERMIT);
    }
}

/// Polls, or with no waker enables, a future made in `round`. Tells whether it is complete.
#[inline]
fn listen<H: Host<State = ()>>(
    mut waiter: Pin<&mut Waiter<H>>,
    round: usize,
    waker: Option<&Waker>,
) -> bool {
    if waiter.status() == Status::Fresh {
        let clone: Option<Waker> = waker.filter(|_| waiter.queue().word() == round).cloned();
        let has_waker: bool = clone.is_some();
        let queued: bool = waiter.as_mut().join(clone, |locked| {
            let word: usize = locked.word();
            if word == round | PERMIT {
                locked.set_word(round);
            }
            (word == round).then_some(0)
        });
        if queued && has_waker {
            return false;
        }
    }
    let complete: bool = match waker {
        Some(waker) => waiter.poll_picked(waker).is_ready(),
        None => waiter.status() != Status::Queued,
    };
    if complete {
        waiter.finish();
    }
    complete
}

struct Owner(Arc<Notify>);

// SAFETY: the `Arc` is never replaced.
unsafe impl Host for Owner {
    type State = ();

    fn queue(&self) -> &WaitQueue {
        &self.0.0
    }
}

macro_rules! notified {
    ($(#[$doc:meta])* $name:ident $(<$a:lifetime>)?, $host:ty) => {
        pin_project! {
            $(#[$doc])*
            #[must_use = "futures do nothing unless polled"]
            pub struct $name$(<$a>)? {
                #[pin]
                waiter: Waiter<$host>,
                round: usize,
            }

            impl$(<$a>)? PinnedDrop for $name$(<$a>)? {
                fn drop(this: Pin<&mut Self>) {
                    let mut waiter: Pin<&mut Waiter<_>> = this.project().waiter;
                    let status: Status = waiter.as_mut().finish();
                    if matches!(status, Status::PickedFirst | Status::PickedLast) {
                        notify(waiter.queue(), status);
                    }
                }
            }
        }

        impl$(<$a>)? $name$(<$a>)? {
            /// Joins the queue, or takes the stored permit, without waiting. Tells whether the
            /// future is complete.
            ///
            /// With several consumers, enable before you check your condition. Otherwise two
            /// notifications that come after the check leave only one permit.
            #[inline]
            pub fn enable(self: Pin<&mut Self>) -> bool {
                let round: usize = self.round;
                listen(self.project().waiter, round, None)
            }
        }

        impl$(<$a>)? Future for $name$(<$a>)? {
            type Output = ();

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
                std::task::ready!(crate::observe::leaf::proceed(cx));
                let round: usize = self.round;
                match listen(self.project().waiter, round, Some(cx.waker())) {
                    true => Poll::Ready(()),
                    false => Poll::Pending.waits_on(cx.waker(), WaitKind::Notification),
                }
            }
        }

        impl$(<$a>)? fmt::Debug for $name$(<$a>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("status", &self.waiter.status()).finish()
            }
        }
    };
}

notified! {
    /// The future of [`Notify::notified`]. Once it is complete, it stays ready.
    Notified<'a>, &'a WaitQueue
}

notified! {
    /// The future of [`Notify::notified_owned`]. Once it is complete, it stays ready.
    OwnedNotified, Owner
}
