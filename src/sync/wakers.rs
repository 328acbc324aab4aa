//! Carries wakers into and out of a lock. Cloning, waking or dropping one runs foreign code, which
//! may come back to the same lock, so all three happen outside.

use std::mem;
use std::task::Waker;

use crate::first_panic::FirstPanic;

/// Wakers that are woken, in order, when this is dropped.
#[derive(Default)]
pub(super) struct Wakers {
    first: Option<Waker>,
    rest: Vec<Waker>,
}

impl Wakers {
    #[inline]
    pub(super) fn push(&mut self, waker: Option<Waker>) {
        match (&self.first, waker) {
            (_, None) => {}
            (None, waker) => self.first = waker,
            (Some(_), Some(waker)) => self.rest.push(waker),
        }
    }
}

impl Drop for Wakers {
    #[inline]
    fn drop(&mut self) {
        match self.first.take() {
            None => {}
            Some(only) if self.rest.is_empty() => only.wake(),
            Some(first) => wake_each(first, mem::take(&mut self.rest)),
        }
    }
}

fn wake_each(first: Waker, rest: Vec<Waker>) {
    let mut panic: FirstPanic = FirstPanic::default();
    panic.wake(first);
    rest.into_iter().for_each(|waker| panic.wake(waker));
    panic.resume();
}

/// A task's waker, on offer to code that holds a lock.
pub(super) struct Offer<'a> {
    current: &'a Waker,
    /// A clone of `current`, and after the exchange the waker that it replaced.
    owned: Option<Waker>,
}

impl Offer<'_> {
    /// Makes `slot` wake this task. `None` means that a clone is needed first: unlock and return it.
    #[inline]
    pub(super) fn store_in(&mut self, slot: &mut Option<Waker>) -> Option<()> {
        if !slot.as_ref().is_some_and(|old| old.will_wake(self.current)) {
            self.owned.as_ref()?;
            mem::swap(slot, &mut self.owned);
        }
        Some(())
    }
}

/// Runs `attempt`, and once more with a clone of `waker` at hand if it asked for one.
///
/// A right guess in `expect_to_store` saves that second trip through the lock.
#[inline]
pub(super) fn offering<R>(
    waker: &Waker,
    expect_to_store: bool,
    mut attempt: impl FnMut(&mut Offer<'_>) -> Option<R>,
) -> R {
    let mut clone: bool = expect_to_store;
    loop {
        let mut offer: Offer<'_> = Offer {
            current: waker,
            owned: clone.then(|| waker.clone()),
        };
        if let Some(outcome) = attempt(&mut offer) {
            return outcome;
        }
        clone = true;
    }
}
