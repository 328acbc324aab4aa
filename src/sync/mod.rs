//! Locks and channels for tasks.
//!
//! | To | Use |
//! |---|---|
//! | Pass one value | [`oneshot`] |
//! | Pass many values to one consumer | [`mpsc`] |
//! | Pass every value to every consumer | [`broadcast`] |
//! | Publish the latest value | [`watch`] |
//! | Guard data across an `await` | [`Mutex`], [`RwLock`] |
//! | Limit how many tasks do something at once | [`Semaphore`] |
//! | Signal, or meet | [`Notify`], [`Barrier`] |
//! | Set a value once | [`OnceCell`], [`SetOnce`] |
//!
//! They work under any executor, and across executors. Tasks that wait are served in the order in
//! which they came, and waiting allocates nothing. The exception to both is a `watch` receiver whose
//! waits get cancelled: it keeps its place. The `blocking_*` methods are for threads that run no task.

// Every type here is some state behind a `SpinLock`, so an operation costs one atomic
// read-modify-write whether or not it hands over to another task. `queue` adds a list of waiting
// futures to that lock, and `permits` adds fair counting to the list.

#[macro_use]
mod error;

mod permits;
mod queue;
mod senders;
mod traced;
mod wakers;

mod barrier;
mod lock;
mod notify;
mod once;
mod semaphore;

pub mod broadcast;
pub mod mpsc;
pub mod oneshot;
pub mod watch;

#[cfg(all(test, loom))]
mod models;

pub use barrier::{Barrier, BarrierWaitResult};
pub use error::{AcquireError, SetError, SetOnceError, TryAcquireError, TryLockError};
pub use lock::mutex::{
    MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard,
};
pub use lock::rwlock::RwLock;
pub use lock::rwlock_guards::{
    OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard,
    RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};
pub use notify::Notify;
pub use once::{OnceCell, SetOnce};
pub use semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// The futures of this module that have a name.
pub mod futures {
    pub use super::notify::{Notified, OwnedNotified};
}
