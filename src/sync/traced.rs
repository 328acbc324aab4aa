//! Permits as tokio-console sees them. Without instrumentation each function is the plain call in it.

use std::future::Future;
use std::task::Poll;

use super::error::{AcquireError, TryAcquireError};
use super::permits::{self, Pool};
use crate::observe::instrument::{Change, Resource, TRACING};

/// A pool that is shown as a resource.
pub(super) trait Shown: Pool + Sized {
    fn resource(&self) -> &Resource;
}

/// Gives permits back when it is dropped, so that a subscriber's panic loses none.
struct Held<'a, P: Pool>(&'a P, usize);

impl<P: Pool> Drop for Held<'_, P> {
    #[inline]
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

/// [`Pool::take`], as an operation of the public method `source`.
#[inline(always)]
pub(super) fn take<P: Shown>(
    pool: &P,
    source: &'static str,
    wanted: usize,
) -> impl Future<Output = Result<(), AcquireError>> {
    let after_poll = move |poll: &Poll<_>| match poll {
        Poll::Ready(Ok(())) => Some(note_taken(pool, wanted)),
        _ => {
            pool.resource().note(Change::Requested(wanted));
            note_permits(pool);
            None
        }
    };
    (pool.resource().wait(source)).watch(pool.take(wanted), after_poll)
}

/// [`Pool::try_take`].
#[inline(always)]
pub(super) fn try_take(pool: &impl Shown, wanted: usize) -> Result<(), TryAcquireError> {
    pool.try_take(&mut pool.queue().lock(), wanted)?;
    std::mem::forget(note_taken(pool, wanted));
    Ok(())
}

/// [`Pool::release`], for the permits of a lock's guard.
#[inline(always)]
pub(super) fn unlock(pool: &impl Shown, permits: usize) {
    let _released_after_the_note = Held(pool, permits);
    pool.resource().note(Change::Unlocked(permits));
}

#[inline(always)]
fn note_taken<P: Shown>(pool: &P, permits: usize) -> Held<'_, P> {
    let held = Held(pool, permits);
    note_permits(pool);
    pool.resource().note(Change::Locked(permits));
    held
}

/// For a pool whose free permits have changed, and that is not locked.
#[inline(always)]
pub(super) fn note_permits(pool: &impl Shown) {
    if TRACING {
        let free = permits::free_in(pool.queue().word());
        pool.resource().note(Change::Permits(free));
    }
}
