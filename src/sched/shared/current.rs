//! The runtime that is current on this thread.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::{Arc, MutexGuard};

use super::Sched;

struct Current {
    sched: RefCell<Option<Arc<Sched>>>,
    /// How many [`RuntimeGuard`] guards are alive.
    depth: Cell<usize>,
}

thread_local! {
    static CURRENT: Current = const { Current { sched: RefCell::new(None), depth: Cell::new(0) } };
}

/// Why no runtime is current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoRuntime {
    NotEntered,
    ThreadIsExiting,
}

impl NoRuntime {
    /// tokio's words, which programs match on.
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::NotEntered => {
                "there is no reactor running, must be called from the context of a Tokio 1.x runtime"
            }
            Self::ThreadIsExiting => "The Tokio context thread-local variable has been destroyed.",
        }
    }

    #[cold]
    #[track_caller]
    pub(crate) fn panic(self) -> ! {
        let fix = match self {
            Self::NotEntered => {
                ". Start a gmp runtime with `#[gmp::main]` or `gmp::block_on(async { .. })`, or \
                 call `Handle::enter` on this thread."
            }
            Self::ThreadIsExiting => {
                " Use a `Handle` that was taken before the thread began to exit."
            }
        };
        panic!("{}{fix}", self.message());
    }
}

/// Visits the current runtime. `visit` must not enter another, so it runs no user code.
#[inline]
pub(crate) fn with_current<R>(visit: impl FnOnce(Result<&Arc<Sched>, NoRuntime>) -> R) -> R {
    let mut visit = Some(visit);
    let mut call =
        |found: Result<&Arc<Sched>, NoRuntime>| visit.take().expect("called once")(found);
    CURRENT
        .try_with(|current| {
            let sched = current.sched.borrow();
            // A wake may call an event loop's host, which is user code and may enter a runtime.
            #[cfg(tokio_unstable)]
            if let Some(own) = sched
                .as_ref()
                .filter(|it| it.netpoller().calls_host())
                .cloned()
            {
                drop(sched);
                return call(Ok(&own));
            }
            call(sched.as_ref().ok_or(NoRuntime::NotEntered))
        })
        .unwrap_or_else(|_| call(Err(NoRuntime::ThreadIsExiting)))
}

/// Keeps a runtime current on this thread.
pub(crate) struct RuntimeGuard {
    previous: Option<Arc<Sched>>,
    depth: usize,
    /// `Sync`, but not `Send`.
    this_thread: PhantomData<MutexGuard<'static, ()>>,
}

/// Makes `sched` current. `None` if the thread is too far into its exit for that.
#[inline]
pub(crate) fn enter(sched: &Arc<Sched>) -> Option<RuntimeGuard> {
    let entered = CURRENT.try_with(|current| {
        let previous = current.sched.replace(Some(sched.clone()));
        current.depth.set(current.depth.get() + 1);
        RuntimeGuard {
            previous,
            depth: current.depth.get(),
            this_thread: PhantomData,
        }
    });
    entered.ok()
}

impl Drop for RuntimeGuard {
    #[inline]
    fn drop(&mut self) {
        let _left = CURRENT.try_with(|current| {
            if current.depth.get() != self.depth {
                assert!(
                    std::thread::panicking(),
                    "`EnterGuard` values dropped out of order. Drop the guard from the latest \
                     `enter()` first."
                );
                return None;
            }
            current.depth.set(self.depth - 1);
            current.sched.replace(self.previous.take())
        });
    }
}
