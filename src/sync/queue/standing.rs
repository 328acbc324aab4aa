//! A place in a wait queue that outlasts the futures that wait in it.
//!
//! A loop around `select!` makes and drops a future at each turn. If each joined and left the queue,
//! all the tasks that watch one shutdown signal would meet at its lock twice a turn. A standing
//! place stays in the queue with a relay for its waker, and futures come and go at that relay.
//!
//! A future leaves its waker at the relay and then reads the place's status. A release changes that
//! and then calls the relay. The relay's lock orders the two, so either the future sees that it has
//! to join again, or the relay finds the waker.

use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::{Host, Status, Waiter};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::spin_lock::SpinLock;

/// Only for a queue whose waiters are all released together, each time that its word changes.
pub(in crate::sync) struct StandingPlace<H: Host> {
    waiter: Pin<Box<Waiter<H>>>,
    relay: Arc<Relay>,
}

// A waker that panics leaves the place whole.
impl<H: Host> UnwindSafe for StandingPlace<H> {}
impl<H: Host> RefUnwindSafe for StandingPlace<H> {}

/// The waker of the future that waits now, if one does.
struct Relay(SpinLock<Option<Waker>>);

impl Relay {
    #[inline]
    fn replace(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.0.lock(), waker)
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if let Some(waker) = self.replace(None) {
            waker.wake();
        }
    }
}

/// Takes a future's waker away with it, so that its task is neither woken nor kept alive.
struct Leave<'a>(&'a Relay);

impl Drop for Leave<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.replace(None);
    }
}

impl<H: Host> StandingPlace<H> {
    pub(in crate::sync) fn new(host: H) -> Self {
        Self {
            waiter: Box::pin(Waiter::new(host)),
            relay: Arc::new(Relay(SpinLock::new(0, None))),
        }
    }

    /// Completes once the word is not `seen`.
    pub(in crate::sync) async fn wait(&mut self, seen: usize) {
        let Self { waiter, relay } = self;
        let _leave = Leave(relay);
        poll_fn(|cx| {
            // A task that has been woken has no need to leave its waker again.
            if waiter.queue().word() != seen {
                return Poll::Ready(());
            }
            relay.replace(Some(cx.waker().clone()));
            // A place that is still queued has its release, and so a wake, yet to come.
            let is_queued = waiter.status() == Status::Queued || {
                waiter.as_mut().renew();
                let relay = Some(relay.clone().into());
                (waiter.as_mut()).join(relay, |locked| (locked.word() == seen).then_some(0))
            };
            match is_queued {
                true => Poll::Pending.waits_on(cx.waker(), WaitKind::Channel),
                false => Poll::Ready(()),
            }
        })
        .await;
    }
}
