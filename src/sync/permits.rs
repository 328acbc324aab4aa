//! Fair counting on a wait queue: under the semaphore, the locks and a bounded channel's capacity.
//!
//! The queue's word holds the free permits and a closed bit. Permits go to the first waiter as
//! they come, even if it needs more. So none is free while anybody waits, and a newcomer that
//! finds enough overtakes nobody.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::error::{AcquireError, TryAcquireError};
use super::queue::{Locked, Status, WaitQueue, Waiter};
use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{self, Actor, Reason, WaitKind};

pub(super) const MAX_PERMITS: usize = usize::MAX >> 3;

const CLOSED: usize = 1;

/// The word of an open pool with `permits` free.
#[inline]
pub(super) const fn word_of(permits: usize) -> usize {
    permits << 1
}

#[inline]
pub(super) const fn free_in(word: usize) -> usize {
    word >> 1
}

#[inline]
pub(super) const fn is_closed(word: usize) -> bool {
    word & CLOSED != 0
}

/// The word of a closed pool with no permits.
pub(super) const CLOSED_AND_EMPTY: usize = CLOSED;

/// Fails every waiter and every later request.
pub(super) fn close<S>(locked: &mut Locked<'_, S>) {
    locked.release_all(locked.word() | CLOSED);
}

/// Gives `permits` to the waiters, and frees the rest. Tells whether they fitted under the limit.
#[inline(always)]
pub(super) fn add<S>(locked: &mut Locked<'_, S>, permits: usize) -> bool {
    let rest: usize = locked.pay(permits);
    let word: usize = locked.word();
    let fits: bool = rest <= MAX_PERMITS - free_in(word);
    if fits {
        locked.set_word(word + word_of(rest));
    }
    fits
}

/// Takes as many of `wanted` as are free, and says how many that was.
#[inline]
pub(super) fn take_up_to<S>(locked: &mut Locked<'_, S>, wanted: usize) -> usize {
    let word: usize = locked.word();
    let taken: usize = wanted.min(free_in(word));
    locked.set_word(word - word_of(taken));
    taken
}

/// Something that hands out permits from a wait queue.
pub(super) trait Pool {
    type State;

    fn queue(&self) -> &WaitQueue<Self::State>;

    fn release(&self, permits: usize);

    /// What a dump is told of a wait for these permits.
    fn reason(&self) -> Reason {
        WaitKind::Semaphore.into()
    }

    /// A request has had to queue.
    #[inline]
    fn wait_begins(&self) {}

    /// A request that `actor` has queued is collected or given up.
    #[inline]
    fn wait_ends(&self, _actor: Actor) {}

    /// How many permits have come back without the lock, and are not in the word yet.
    #[inline]
    fn uncollected(&self) -> usize {
        0
    }

    /// Moves those into the word. With `will_wait`, later ones must come through the lock.
    /// Called only while nobody waits.
    #[inline]
    fn collect(&self, _locked: &mut Locked<'_, Self::State>, _will_wait: bool) {}

    /// Takes `wanted` permits or none.
    #[inline(always)]
    fn try_take(
        &self,
        locked: &mut Locked<'_, Self::State>,
        wanted: usize,
    ) -> Result<(), TryAcquireError> {
        let word: usize = locked.word();
        if is_closed(word) {
            return Err(TryAcquireError::Closed);
        }
        if free_in(word) < wanted {
            if locked.has_waiters() || free_in(word) + self.uncollected() < wanted {
                return Err(TryAcquireError::NoPermits);
            }
            self.collect(locked, false);
        }
        locked.set_word(locked.word() - word_of(wanted));
        Ok(())
    }

    /// Takes `wanted` permits if the task has neither to wait nor to yield, and keeps the lock.
    #[inline(always)]
    fn take_at_once(&self, wanted: usize) -> Option<Locked<'_, Self::State>> {
        // A guess, which saves a task that will wait from taking the lock twice.
        let free: usize = free_in(self.queue().word());
        if free < wanted && free + self.uncollected() < wanted {
            return None;
        }
        let unit: RestoreOnPending = coop::try_proceed()?;
        let mut locked: Locked<'_, Self::State> = self.queue().lock();
        self.try_take(&mut locked, wanted).ok()?;
        unit.made_progress();
        Some(locked)
    }

    /// Waits its turn for `wanted` permits, which the caller must then release.
    #[inline(always)]
    fn take(&self, wanted: usize) -> Take<'_, Self>
    where
        Self: Sized,
    {
        Take {
            pool: self,
            waiter: Waiter::new(self.queue()),
            wanted,
        }
    }
}

pin_project! {
    /// The future of [`Pool::take`]. Dropped midway, it gives back what it had been paid.
    pub(super) struct Take<'a, P: Pool> {
        pool: &'a P,
        #[pin]
        waiter: Waiter<&'a WaitQueue<P::State>>,
        wanted: usize,
    }

    impl<P: Pool> PinnedDrop for Take<'_, P> {
        fn drop(this: Pin<&mut Self>) {
            if !matches!(this.waiter.status(), Status::Fresh | Status::Finished) {
                this.give_up();
            }
        }
    }
}

impl<P: Pool> Take<'_, P> {
    /// Takes what is free, and tells whether it has queued for more.
    fn join(self: Pin<&mut Self>, waker: Waker) -> bool {
        let this = self.project();
        this.waiter.join(Some(waker), |locked| {
            if is_closed(locked.word()) {
                *this.wanted = 0;
                return None;
            }
            if free_in(locked.word()) < *this.wanted && !locked.has_waiters() {
                this.pool.collect(locked, true);
            }
            let owed: usize = *this.wanted - take_up_to(locked, *this.wanted);
            (owed > 0).then_some(owed)
        })
    }

    #[inline]
    fn poll_paid(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), AcquireError>> {
        if self.waiter.poll_picked(cx.waker()).is_pending() {
            waits::note(cx.waker(), || self.pool.reason());
            return Poll::Pending;
        }
        // As on tokio, a refusal neither needs budget nor spends any.
        if is_closed(self.pool.queue().word()) {
            self.give_up();
            return Poll::Ready(Err(AcquireError(())));
        }
        ready!(coop::poll_proceed(cx)).made_progress();
        self.pool.wait_ends(self.waiter.actor());
        self.project().waiter.finish();
        Poll::Ready(Ok(()))
    }

    #[cold]
    fn give_up(self: Pin<&mut Self>) {
        let mut refund: Refund<'_, '_, P> = Refund(self);
        refund.0.as_mut().project().waiter.finish();
    }
}

/// Gives back what a request was paid. A guard, since leaving the queue drops a waker, which may
/// panic.
struct Refund<'t, 'a, P: Pool>(Pin<&'t mut Take<'a, P>>);

impl<P: Pool> Drop for Refund<'_, '_, P> {
    fn drop(&mut self) {
        let paid: usize = self.0.wanted - self.0.waiter.owed();
        if paid > 0 {
            self.0.pool.wait_ends(self.0.waiter.actor());
            self.0.pool.release(paid);
        }
    }
}

impl<P: Pool> Future for Take<'_, P> {
    type Output = Result<(), AcquireError>;

    /// A task whose budget is spent still takes its place before it yields, or a later caller
    /// would get ahead of it.
    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(crate::observe::leaf::proceed(cx));
        if self.waiter.status() == Status::Fresh {
            if self.pool.take_at_once(self.wanted).is_some() {
                return Poll::Ready(Ok(()));
            }
            if self.as_mut().join(cx.waker().clone()) {
                self.pool.wait_begins();
                waits::note(cx.waker(), || Reason {
                    is_new: true,
                    ..self.pool.reason()
                });
                return Poll::Pending;
            }
        }
        self.poll_paid(cx)
    }
}
