//! Keeps a joiner's waker from aborting the process.
//!
//! `async-task` aborts if the waker that it stores panics when it is cloned, woken or dropped.
//! gmp's own wakers never do. Any other is wrapped, and the [`JoinHandle`](super::JoinHandle) keeps
//! the last reference, so that a panic in the waker's destructor goes to the handle's owner.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::first_panic::contain;

struct Relay(Option<Waker>);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        contain(|| self.0.iter().for_each(Waker::wake_by_ref));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        contain(|| self.0 = None);
    }
}

/// A foreign waker, wrapped.
pub(super) struct JoinWaker(Option<Arc<Relay>>);

impl JoinWaker {
    pub(super) const NONE: JoinWaker = JoinWaker(None);

    /// Returns a waker that is safe to register in place of `waker`, and the one that it replaces.
    /// The caller drops that after it has registered the new one.
    pub(super) fn wrap(&mut self, waker: &Waker) -> (Waker, JoinWaker) {
        let wraps_it =
            |relay: &&Arc<Relay>| relay.0.as_ref().is_some_and(|inner| inner.will_wake(waker));
        if let Some(relay) = self.0.as_ref().filter(wraps_it) {
            return (Waker::from(relay.clone()), Self::NONE);
        }
        let relay: Arc<Relay> = Arc::new(Relay(Some(waker.clone())));
        (Waker::from(relay.clone()), JoinWaker(self.0.replace(relay)))
    }
}

impl Drop for JoinWaker {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut relay) = self.0.take().and_then(Arc::into_inner) {
            drop(relay.0.take());
        }
    }
}
