//! What this thread is doing: which runtime is current, which loop runs, and which G it polls.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::task::Waker;

use super::Sched;
use super::current_thread::Driver;
use super::g::GId;
use super::g0::G0;
use super::local_queue::LocalQueue;
use super::scoped::Scoped;

/// Ids that a thread takes from the shared counter at a time.
const ID_BLOCK: u64 = 1024;

/// Whether the code on this thread may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It may: a plain thread, a blocking closure, or the inside of `block_in_place`.
    Blocking,
    /// It is async code, and may block only by announcing it.
    Async,
    /// It is async code on which other tasks wait that cannot move to another thread.
    Pinned,
}

/// The future that this thread is polling.
#[derive(Clone, Copy)]
pub(super) struct Polling {
    id: Option<GId>,
    /// The data of the waker that gmp passed to it.
    waker: *const (),
    /// A task is being dropped, here or further up the stack.
    dropping: bool,
}

impl Polling {
    /// No waker's data is this address: it lies inside the page at zero, and is odd.
    const NO_WAKER: *const () = std::ptr::without_provenance(0x7f);

    #[inline]
    pub(super) fn g(id: GId, waker: &Waker) -> Self {
        Self {
            id: Some(id),
            waker: waker.data(),
            dropping: false,
        }
    }

    /// A root future is no task, so the id around it stays current.
    pub(super) fn root(waker: &Waker) -> Self {
        Self {
            id: current_g_id(),
            waker: waker.data(),
            dropping: is_dropping_a_task(),
        }
    }

    pub(super) fn destructor(id: GId) -> Self {
        Self {
            id: Some(id),
            waker: Self::NO_WAKER,
            dropping: true,
        }
    }
}

/// Needs no destructor, which makes it the cheapest kind of thread-local.
struct Thread {
    g0: Scoped<G0>,
    driver: Scoped<Driver>,
    local_queue: Scoped<LocalQueue>,
    polling: Cell<Polling>,
    mode: Cell<Mode>,
    last_id: Cell<u64>,
}

struct Current {
    sched: RefCell<Option<Arc<Sched>>>,
    /// How many [`Entered`] guards are alive.
    depth: Cell<usize>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            g0: Scoped::new(),
            driver: Scoped::new(),
            local_queue: Scoped::new(),
            polling: Cell::new(Polling { id: None, waker: Polling::NO_WAKER, dropping: false }),
            mode: Cell::new(Mode::Blocking),
            last_id: Cell::new(0),
        }
    };
    static CURRENT: Current = const { Current { sched: RefCell::new(None), depth: Cell::new(0) } };
}

/// Visits this thread's scheduling loop, if the thread is an M.
#[inline(always)]
pub(super) fn with_g0<R>(visit: impl FnOnce(Option<&G0>) -> R) -> R {
    Scoped::with(&THREAD, |thread| &thread.g0, visit)
}

pub(super) fn lend_g0<R>(g0: &G0, body: impl FnOnce() -> R) -> R {
    THREAD.with(|thread| thread.g0.lend(Some(g0), body))
}

/// Visits the `current_thread` runtime that this thread drives, if any.
#[inline]
pub(super) fn with_driver<R>(visit: impl FnOnce(Option<&Driver>) -> R) -> R {
    Scoped::with(&THREAD, |thread| &thread.driver, visit)
}

pub(super) fn lend_driver<R>(driver: &Driver, body: impl FnOnce() -> R) -> R {
    THREAD.with(|thread| thread.driver.lend(Some(driver), body))
}

/// Visits the `LocalSet` whose G this thread is running, if any.
#[inline]
pub(super) fn with_local_queue<R>(visit: impl FnOnce(Option<&LocalQueue>) -> R) -> R {
    Scoped::with(&THREAD, |thread| &thread.local_queue, visit)
}

pub(super) fn lend_local_queue<R>(queue: &LocalQueue, body: impl FnOnce() -> R) -> R {
    THREAD.with(|thread| thread.local_queue.lend(Some(queue), body))
}

#[inline]
pub(super) fn next_g_id() -> GId {
    static HANDED_OUT: AtomicU64 = AtomicU64::new(0);
    THREAD.with(|thread| {
        let mut last: u64 = thread.last_id.get();
        if last % ID_BLOCK == 0 {
            last = HANDED_OUT.fetch_add(ID_BLOCK, Relaxed);
        }
        thread.last_id.set(last + 1);
        GId::MIN.saturating_add(last)
    })
}

#[inline]
pub(crate) fn current_g_id() -> Option<GId> {
    THREAD.with(|thread| thread.polling.get().id)
}

pub(super) fn is_dropping_a_task() -> bool {
    THREAD.with(|thread| thread.polling.get().dropping)
}

/// Tells whether `waker` is the one that gmp passed to the poll in progress, and not one that a
/// combinator or another executor has put in between.
#[inline]
pub(crate) fn is_own_waker(waker: &Waker) -> bool {
    THREAD.with(|thread| thread.polling.get().waker == waker.data())
}

/// Puts back what was being polled before.
pub(super) struct PollGuard(Polling);

#[inline]
pub(super) fn enter_poll(polling: Polling) -> PollGuard {
    PollGuard(THREAD.with(|thread| thread.polling.replace(polling)))
}

impl Drop for PollGuard {
    #[inline]
    fn drop(&mut self) {
        THREAD.with(|thread| thread.polling.set(self.0));
    }
}

#[inline]
pub(crate) fn mode() -> Mode {
    THREAD.with(|thread| thread.mode.get())
}

/// Puts back the mode from before.
pub(crate) struct ModeGuard(Mode);

#[inline]
pub(crate) fn enter_mode(mode: Mode) -> ModeGuard {
    ModeGuard(THREAD.with(|thread| thread.mode.replace(mode)))
}

impl Drop for ModeGuard {
    #[inline]
    fn drop(&mut self) {
        THREAD.with(|thread| thread.mode.set(self.0));
    }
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
        let fix: &str = match self {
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
        .try_with(|current| call(current.sched.borrow().as_ref().ok_or(NoRuntime::NotEntered)))
        .unwrap_or_else(|_| call(Err(NoRuntime::ThreadIsExiting)))
}

/// Keeps a runtime current on this thread.
pub(crate) struct Entered {
    previous: Option<Arc<Sched>>,
    depth: usize,
    /// `Sync`, but not `Send`.
    this_thread: PhantomData<MutexGuard<'static, ()>>,
}

/// Makes `sched` current. `None` if the thread is too far into its exit for that.
pub(crate) fn enter(sched: &Arc<Sched>) -> Option<Entered> {
    let entered = CURRENT.try_with(|current| {
        let previous: Option<Arc<Sched>> = current.sched.replace(Some(sched.clone()));
        current.depth.set(current.depth.get() + 1);
        Entered {
            previous,
            depth: current.depth.get(),
            this_thread: PhantomData,
        }
    });
    entered.ok()
}

impl Drop for Entered {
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
