//! Carries wakers into and out of a lock. Cloning, waking or dropping one runs foreign code, which
//! may come back to the same lock, so all three happen outside.

use std::mem::{self, ManuallyDrop};
use std::task::Waker;

use crate::first_panic::FirstPanic;

/// Wakers that are woken, in order, when this is dropped.
///
/// Every critical section has one, mostly empty, so it is made to live in registers: dropping it is
/// one branch, and no function that stays out of line takes its address.
#[derive(Default)]
pub(super) struct Wakers {
    first: ManuallyDrop<Option<Waker>>,
    rest: ManuallyDrop<Option<Rest>>,
}

type Rest = Box<Vec<Waker>>;

impl Wakers {
    #[inline(always)]
    pub(super) fn push(&mut self, waker: Option<Waker>) {
        match (&*self.first, waker) {
            (_, None) => {}
            (None, waker) => self.first = ManuallyDrop::new(waker),
            (Some(_), Some(waker)) => {
                self.rest = ManuallyDrop::new(Some(appended(self.rest.take(), waker)));
            }
        }
    }
}

impl Drop for Wakers {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(first) = self.first.take() {
            wake(first, self.rest.take());
        }
    }
}

fn appended(rest: Option<Rest>, waker: Waker) -> Rest {
    let mut rest: Rest = rest.unwrap_or_else(|| Box::new(Vec::with_capacity(15)));
    rest.push(waker);
    rest
}

fn wake(first: Waker, rest: Option<Rest>) {
    match rest {
        None => first.wake(),
        Some(rest) => wake_each(first, rest),
    }
}

#[inline(never)]
#[expect(
    clippy::boxed_local,
    reason = "unboxing would cost the caller a stack frame"
)]
fn wake_each(first: Waker, rest: Rest) {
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

impl<'a> Offer<'a> {
    /// A right guess in `expect_to_store` saves a second trip through the lock.
    #[inline]
    pub(super) fn new(current: &'a Waker, expect_to_store: bool) -> Self {
        Self {
            current,
            owned: expect_to_store.then(|| current.clone()),
        }
    }

    #[inline]
    pub(super) fn get_clone(&mut self) {
        self.owned = Some(self.current.clone());
    }

    /// Makes `slot` wake this task. `None` means: unlock, get a clone, and try again.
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
#[inline]
pub(super) fn offering<R>(
    waker: &Waker,
    expect_to_store: bool,
    mut attempt: impl FnMut(&mut Offer<'_>) -> Option<R>,
) -> R {
    let mut offer: Offer<'_> = Offer::new(waker, expect_to_store);
    loop {
        if let Some(outcome) = attempt(&mut offer) {
            return outcome;
        }
        offer.get_clone();
    }
}
