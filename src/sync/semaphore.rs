//! The counting semaphore and its permits.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, mem, ptr};

use super::error::{AcquireError, TryAcquireError};
use super::permits::{self, Pool};
use super::queue::WaitQueue;
use super::traced::{self, Shown};
use crate::blocking_wait::blocking_wait;
use crate::observe::instrument::{Kind, Resource};
use crate::primitive::const_fn;

/// A pool of permits that tasks take and give back.
///
/// Requests are served strictly in order: one for many permits holds up those behind it, even if
/// they want fewer. Cancelling a request loses its place in the queue, and no permit. What a task
/// did before it released a permit is visible to whoever acquires one later.
///
/// ```
/// # futures::executor::block_on(async {
/// let connections = gmp::sync::Semaphore::new(2);
/// let first = connections.acquire().await.unwrap();
/// let _second = connections.acquire().await.unwrap();
/// assert!(connections.try_acquire().is_err());
/// drop(first);
/// assert_eq!(connections.available_permits(), 1);
/// # });
/// ```
pub struct Semaphore(pub(super) RawSemaphore);

/// The semaphore without its permit types.
pub(super) struct RawSemaphore {
    queue: WaitQueue,
    resource: Resource,
    /// The most permits that have been free at once. The slow queue takes it as a hint.
    size: AtomicUsize,
}

impl RawSemaphore {
    const_fn! {
        pub(super) const fn new(permits: usize) -> Self {
            Self::with_word(permits::word_of(permits))
        }
    }

    const_fn! {
        pub(super) const fn with_word(word: usize) -> Self {
            Self {
                queue: WaitQueue::new(word, ()),
                resource: Resource::none(),
                size: AtomicUsize::new(permits::free_in(word)),
            }
        }
    }
}

impl Shown for RawSemaphore {
    fn resource(&self) -> &Resource {
        &self.resource
    }
}

impl Pool for RawSemaphore {
    type State = ();

    #[inline]
    fn queue(&self) -> &WaitQueue {
        &self.queue
    }

    #[inline]
    fn wait_begins(&self) {
        crate::coop::note_full_semaphore(self.size.load(Relaxed));
    }

    #[inline]
    #[track_caller]
    fn release(&self, permits: usize) {
        let fitted: bool = permits::add(&mut self.queue.lock(), permits);
        assert!(
            fitted,
            "number of added permits ({permits}) would overflow MAX_PERMITS ({})",
            Semaphore::MAX_PERMITS
        );
        traced::note_permits(self);
    }
}

#[track_caller]
const fn within_limit(permits: usize) -> usize {
    assert!(
        permits <= Semaphore::MAX_PERMITS,
        "a semaphore may not have more than MAX_PERMITS permits (usize::MAX >> 3)"
    );
    permits
}

impl Semaphore {
    /// The most permits that a semaphore can hold: `usize::MAX >> 3`.
    pub const MAX_PERMITS: usize = permits::MAX_PERMITS;

    /// Makes a semaphore with `permits` free.
    ///
    /// # Panics
    /// If that is more than [`Self::MAX_PERMITS`].
    #[track_caller]
    pub fn new(permits: usize) -> Self {
        let mut semaphore = Self::const_new(permits);
        semaphore.0.resource = Resource::new(Kind::Semaphore { permits });
        semaphore
    }

    const_fn! {
        /// [`Self::new`], for a `static`.
        #[track_caller]
        pub const fn const_new(permits: usize) -> Self {
            Self(RawSemaphore::new(within_limit(permits)))
        }
    }

    /// How many permits are free. None is while a task waits.
    pub fn available_permits(&self) -> usize {
        permits::free_in(self.0.queue().word())
    }

    /// Makes `n` new permits.
    ///
    /// # Panics
    /// If more than [`Self::MAX_PERMITS`] would be free.
    #[track_caller]
    pub fn add_permits(&self, n: usize) {
        self.0.release(n);
        let size = self.available_permits().max(n);
        if size > self.0.size.load(Relaxed) {
            self.0.size.store(size, Relaxed);
        }
    }

    /// Destroys up to `n` free permits, and says how many it found.
    pub fn forget_permits(&self, n: usize) -> usize {
        let forgotten = permits::take_up_to(&mut self.0.queue().lock(), n);
        traced::note_permits(&self.0);
        forgotten
    }

    /// Fails every request, waiting or yet to come. Permits already held stay valid.
    pub fn close(&self) {
        permits::close(&mut self.0.queue().lock());
    }

    /// Tells whether [`Self::close`] has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        permits::is_closed(self.0.queue().word())
    }

    /// Waits for a permit. Fails if the semaphore is closed.
    pub async fn acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        traced::take(&self.0, "Semaphore::acquire", 1).await?;
        Ok(SemaphorePermit::new(self, 1))
    }

    /// Waits for `n` permits. Fails if the semaphore is closed.
    ///
    /// # Panics
    /// If `n` is more than [`Self::MAX_PERMITS`], which it can be on a 32-bit target.
    pub async fn acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        traced::take(&self.0, "Semaphore::acquire_many", within_limit(n as usize)).await?;
        Ok(SemaphorePermit::new(self, n))
    }

    /// [`Self::acquire`], for a permit that borrows nothing.
    pub async fn acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        traced::take(&self.0, "Semaphore::acquire_owned", 1).await?;
        Ok(OwnedSemaphorePermit::new(self, 1))
    }

    /// [`Self::acquire_many`], for a permit that borrows nothing.
    pub async fn acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        traced::take(
            &self.0,
            "Semaphore::acquire_many_owned",
            within_limit(n as usize),
        )
        .await?;
        Ok(OwnedSemaphorePermit::new(self, n))
    }

    /// Takes a permit if one is free.
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.try_acquire_many(1)
    }

    /// Takes `n` permits if that many are free.
    pub fn try_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        traced::try_take(&self.0, n as usize)?;
        Ok(SemaphorePermit::new(self, n))
    }

    /// [`Self::try_acquire`], for a permit that borrows nothing.
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.try_acquire_many_owned(1)
    }

    /// [`Self::try_acquire_many`], for a permit that borrows nothing.
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        traced::try_take(&self.0, n as usize)?;
        Ok(OwnedSemaphorePermit::new(self, n))
    }

    /// [`Self::acquire`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        blocking_wait(self.acquire())
    }

    /// [`Self::acquire_many`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        blocking_wait(self.acquire_many(n))
    }

    /// [`Self::acquire_owned`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        blocking_wait(self.acquire_owned())
    }

    /// [`Self::acquire_many_owned`], blocking the thread. Panics inside a task.
    #[track_caller]
    pub fn blocking_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        blocking_wait(self.acquire_many_owned(n))
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("permits", &self.available_permits())
            .field("closed", &self.is_closed())
            .finish()
    }
}

macro_rules! permit {
    ($(#[$doc:meta])* $name:ident $(<$a:lifetime>)?, $handle:ty, $lent:ty) => {
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use = "dropping it gives the permits back"]
        #[clippy::has_significant_drop]
        pub struct $name$(<$a>)? {
            semaphore: $handle,
            permits: usize,
        }

        impl$(<$a>)? $name$(<$a>)? {
            fn new(semaphore: $handle, permits: u32) -> Self {
                Self { semaphore, permits: permits as usize }
            }

            /// Destroys the permits instead of giving them back.
            pub fn forget(mut self) {
                self.permits = 0;
            }

            /// Takes over the permits of `other`.
            ///
            /// # Panics
            /// If they come from another semaphore, or their sum overflows.
            #[track_caller]
            pub fn merge(&mut self, mut other: Self) {
                assert!(
                    ptr::eq::<Semaphore>(&*self.semaphore, &*other.semaphore),
                    "merging permits from different semaphore instances"
                );
                let sum: Option<usize> = self.permits.checked_add(mem::take(&mut other.permits));
                self.permits = sum.expect("number of permits overflowed");
            }

            /// Moves `n` of the permits into a value of their own, if there are that many.
            pub fn split(&mut self, n: usize) -> Option<Self> {
                self.permits = self.permits.checked_sub(n)?;
                Some(Self { semaphore: <$handle>::clone(&self.semaphore), permits: n })
            }

            /// The semaphore that they come from.
            pub fn semaphore(&self) -> $lent {
                &self.semaphore
            }

            /// How many permits this holds.
            pub fn num_permits(&self) -> usize {
                self.permits
            }
        }

        impl$(<$a>)? Drop for $name$(<$a>)? {
            #[inline]
            fn drop(&mut self) {
                if self.permits > 0 {
                    self.semaphore.0.release(self.permits);
                }
            }
        }
    };
}

permit! {
    /// Permits of a [`Semaphore`], which go back to it when this is dropped.
    SemaphorePermit<'a>, &'a Semaphore, &Semaphore
}

permit! {
    /// A [`SemaphorePermit`] that keeps its semaphore alive.
    OwnedSemaphorePermit, Arc<Semaphore>, &Arc<Semaphore>
}
