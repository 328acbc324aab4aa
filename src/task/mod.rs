//! Tasks: spawning them, waiting for them, and blocking without stalling them.
//!
//! A task is a future that the runtime runs by itself: a G, in the scheduler's words. It costs one
//! allocation and no thread.
//!
//! ```
//! # gmp::block_on(async {
//! let sum = gmp::spawn(async { 1 + 2 });
//! let text = gmp::task::spawn_blocking(|| std::fs::read_to_string("Cargo.toml"));
//! assert_eq!(sum.await.unwrap(), 3);
//! assert!(text.await.unwrap().is_ok());
//! # });
//! ```

mod abort;
mod blocking;
mod builder;
mod error;
mod id;
mod join_handle;
mod join_queue;
#[cfg(not(tokio_unstable))]
mod join_set;
#[cfg(tokio_unstable)]
pub mod join_set;
mod join_waker;
mod local_set;
mod spawn;
mod task_local;
mod yield_now;

pub use abort::AbortHandle;
#[cfg(feature = "rt-multi-thread")]
pub use blocking::block_in_place;
pub use blocking::spawn_blocking;
pub(crate) use blocking::spawn_blocking_on;
#[cfg(any(feature = "fs", feature = "io-std"))]
pub(crate) use blocking::spawn_mandatory_blocking;
#[cfg(any(feature = "fs", feature = "io-std", feature = "net"))]
pub(crate) use blocking::spawn_own_blocking;
pub use builder::Builder;
pub use error::JoinError;
pub use id::{Id, id, try_id};
pub use join_handle::JoinHandle;
pub use join_set::JoinSet;
pub use local_set::{LocalEnterGuard, LocalSet, spawn_local};
pub use spawn::spawn;
pub(crate) use spawn::{label, launch_on, new_local_task, new_task};
pub use task_local::LocalKey;
pub use yield_now::yield_now;

/// The futures that this module's types return.
pub mod futures {
    pub use super::task_local::TaskLocalFuture;
}

/// The budget that makes a busy task yield, for those who write their own futures.
///
/// Each poll of a task may complete 128 of gmp's operations. After that they answer `Pending` and
/// the task goes to the back of the queue. Time plays no part in that, except that a task which has
/// been aborted loses the rest of its budget once its poll has lasted 10 ms.
pub mod coop {
    pub use crate::coop::{
        Coop, RestoreOnPending, Unconstrained, consume_budget, cooperative, has_budget_remaining,
        poll_proceed, unconstrained,
    };
}

#[doc(hidden)]
pub use coop::{Unconstrained, consume_budget, unconstrained};
