//! Where a task waits, on what, and since when.
//!
//! A task that waits has no stack. So a dump wakes it, and its next poll gets a stand-in for its
//! waker. Whatever clones that means to wait, and has its stack taken, in any library. gmp's own
//! operations then say what they wait on. Nothing is refused, so the poll is like any other.

// Without a runtime there is no stand-in, and each feature has only some kinds of wait.
#![cfg_attr(not(all(unix, feature = "full")), allow(dead_code))]

#[cfg(feature = "rt")]
pub(crate) mod coarse;
#[cfg(feature = "rt")]
pub(crate) mod question;
#[cfg(feature = "rt")]
pub(crate) mod stand_in;

use std::num::NonZero;
use std::task::{Poll, Waker};

/// Without this, nothing in this module takes any time or room.
pub(crate) const ON: bool = cfg!(all(
    feature = "stacks",
    not(gmp_no_stacks),
    target_os = "linux",
    target_arch = "x86_64"
));

/// What a [`Wait`](crate::runtime::Wait) is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WaitKind {
    /// A `Mutex` or an `RwLock` of gmp's.
    Lock,
    /// A `JoinHandle`, a `JoinSet` or a `LocalSet`.
    Task,
    /// A message or room in a channel, or in an in-memory pipe.
    Channel,
    /// A `Semaphore`, or a `OnceCell` that another task fills.
    Semaphore,
    /// A `Notify`, a `Barrier` or a `SetOnce`.
    Notification,
    /// A socket, a pipe or another descriptor.
    Socket,
    /// A file, or a standard stream.
    File,
    /// A signal.
    Signal,
    /// A child's exit.
    Process,
    /// A sleep, an interval or a timeout.
    Timer,
    /// Its next turn: it has woken itself.
    Turn,
    /// A future that is not gmp's.
    Other,
    /// Its thread sleeps on a `Mutex` or an `RwLock` of std.
    StdLock,
    /// Its thread sleeps for any other reason.
    BlockingCall,
    /// Its thread uses a CPU.
    Computation,
}

/// A task, or else a thread, in few enough bits that a lock can remember some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Actor(pub(crate) u32);

impl Actor {
    /// No actor has a bit at this place or above.
    pub(crate) const BITS: u32 = 30;
    const IS_THREAD: u32 = 1 << (Self::BITS - 1);

    #[inline]
    pub(crate) fn task(id: NonZero<u64>) -> Actor {
        Actor(id.get() as u32 % Self::IS_THREAD)
    }

    #[inline]
    pub(crate) fn thread(number: u32) -> Actor {
        Actor(Self::IS_THREAD | (number % Self::IS_THREAD))
    }
}

/// How an actor keeps a wait from ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    /// It is the task of the `JoinHandle`.
    Joined,
    /// It has taken the lock.
    Guard,
    /// It has taken the lock with an owned guard, which it may have passed on.
    OwnedGuard,
    /// The lock is its own, as soon as it polls the future that has asked for it.
    Granted,
}

/// What an operation knows of its wait.
#[derive(Clone, Debug)]
pub(crate) struct Reason {
    pub(crate) kind: WaitKind,
    pub(crate) blockers: Vec<(Actor, Hold)>,
    /// It is for a lock, and has begun in this very poll.
    pub(crate) is_new: bool,
}

impl Reason {
    pub(crate) fn joining(task: NonZero<u64>) -> Reason {
        Reason {
            blockers: vec![(Actor::task(task), Hold::Joined)],
            ..WaitKind::Task.into()
        }
    }
}

impl From<WaitKind> for Reason {
    fn from(kind: WaitKind) -> Reason {
        Reason {
            kind,
            blockers: Vec::new(),
            is_new: false,
        }
    }
}

/// For an operation that has just stored `waker`, and answers `Pending`. The outermost one counts.
#[inline(always)]
pub(crate) fn note<R: Into<Reason>>(waker: &Waker, reason: impl FnOnce() -> R) {
    #[cfg(feature = "rt")]
    if ON && stand_in::is_one(waker) {
        stand_in::explain(waker, || reason().into());
    }
    #[cfg(not(feature = "rt"))]
    let _ = (waker, reason);
}

pub(crate) trait WaitsOn: Sized {
    /// [`note`], if this is `Pending`.
    fn waits_on(self, waker: &Waker, kind: WaitKind) -> Self;
}

impl<T> WaitsOn for Poll<T> {
    #[inline(always)]
    fn waits_on(self, waker: &Waker, kind: WaitKind) -> Self {
        if self.is_pending() {
            note(waker, || kind);
        }
        self
    }
}

/// `future`, whose every wait is of that kind.
#[cfg(feature = "sync")]
pub(crate) async fn as_kind<F: Future>(kind: WaitKind, future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|cx| future.as_mut().poll(cx).waits_on(cx.waker(), kind)).await
}
