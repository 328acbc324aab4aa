//! The poll budget: how gmp's operations make a busy task yield.
//!
//! A poll starts with [`OPERATIONS_PER_POLL`] units, and each operation that completes spends
//! one. With none left, operations answer `Pending` and wake the task, which sends it to the back
//! of the queue.
//!
//! Only that count makes a ready operation answer `Pending`, never the clock: a biased `select!` or
//! a timeout above it would change its result. What the scheduler has to do about a long poll, it
//! does in a callback that operations make while a flag is raised.
//!
//! Outside a runtime there is no budget, so the `sync` types work under any executor.

use std::cell::Cell;
use std::future::Future;
use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use crate::observe::leaf;
use crate::observe::waits::{self, WaitKind};
use crate::on_drop::OnDrop;

/// tokio's figure, which programs and tests have come to depend on.
const OPERATIONS_PER_POLL: u8 = 128;

/// A poll that is turned away this often without ending is running another executor's `block_on`,
/// which would spin for ever. It gets a new budget.
const REFUSALS_PER_POLL: u16 = 4096;

/// The units that the current poll has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget(u8);

impl Budget {
    pub(crate) const FULL: Budget = Budget(OPERATIONS_PER_POLL);
    pub(crate) const UNLIMITED: Budget = Budget(u8::MAX);
    const SPENT: Budget = Budget(0);
}

/// Why a poll has returned `Pending` with its task already woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yield {
    #[cfg(feature = "rt")]
    Chosen,
    Forced,
}

static NEVER_RAISED: AtomicBool = AtomicBool::new(false);

/// Called by an operation of a task that is aborted, or whose runtime is closing. If it returns
/// true, the rest of the budget is spent.
pub(crate) static ON_FLAG: OnceLock<fn(aborted: bool) -> bool> = OnceLock::new();

struct ThreadState {
    budget: Cell<Budget>,
    /// Points at [`NEVER_RAISED`], or at the flag lent to a running [`with_closing_flag`].
    closing_flag: Cell<*const AtomicBool>,
    /// The same for [`with_abort_flag`].
    abort_flag: Cell<*const AtomicBool>,
    /// Wakes a task whose operation has been turned away.
    wake_refused: Cell<fn(&Waker)>,
    yielded: Cell<Option<Yield>>,
    /// Operations turned away since the scheduler last saw a yield.
    refusals: Cell<u16>,
    /// The size of the last semaphore that a task has had to queue for.
    #[cfg(any(feature = "sync", feature = "rt"))]
    full_semaphore: Cell<usize>,
}

thread_local! {
    static STATE: ThreadState = const {
        ThreadState {
            budget: Cell::new(Budget::UNLIMITED),
            closing_flag: Cell::new(&NEVER_RAISED),
            abort_flag: Cell::new(&NEVER_RAISED),
            wake_refused: Cell::new(Waker::wake_by_ref),
            yielded: Cell::new(None),
            refusals: Cell::new(0),
            #[cfg(any(feature = "sync", feature = "rt"))]
            full_semaphore: Cell::new(0),
        }
    };
}

impl ThreadState {
    /// The closing flag and the abort flag.
    #[inline]
    fn flags(&self) -> (bool, bool) {
        let (closing, abort) = (self.closing_flag.get(), self.abort_flag.get());
        // SAFETY: each pointer is to a static, or to a flag that is borrowed further up this
        // stack, and unhooked before that borrow ends.
        unsafe { ((*closing).load(Relaxed), (*abort).load(Relaxed)) }
    }

    /// Can an operation go ahead with no help from the scheduler?
    #[inline]
    fn is_clear(&self) -> bool {
        let (closing, abort) = self.flags();
        !((self.budget.get() == Budget::SPENT) | closing | abort)
    }

    /// For an operation that is not clear: makes the callback, and tells whether budget is left.
    #[cold]
    fn may_go_on(&self) -> bool {
        // A root future and a destructor have no abort flag, and are never stopped.
        let is_in_task = !ptr::eq(self.abort_flag.get(), &NEVER_RAISED);
        let must_stop = || ON_FLAG.get().is_some_and(|on_flag| on_flag(self.flags().1));
        if self.budget.get() != Budget::SPENT && is_in_task && must_stop() {
            self.budget.set(Budget::SPENT);
        }
        self.budget.get() != Budget::SPENT
    }
}

/// Runs `body` with `budget`, and then puts the previous one back.
#[inline(always)]
pub(crate) fn with_budget<R>(budget: Budget, body: impl FnOnce() -> R) -> R {
    let outer = STATE.with(|state| state.budget.replace(budget));
    let _restore = OnDrop(move || STATE.with(|state| state.budget.set(outer)));
    body()
}

/// Runs `body`, during which raising `flag` makes the operations of a task call [`ON_FLAG`].
#[cfg(feature = "rt")]
pub(crate) fn with_closing_flag<R>(flag: &AtomicBool, body: impl FnOnce() -> R) -> R {
    let outer = STATE.with(|state| state.closing_flag.replace(ptr::from_ref(flag)));
    let _restore = OnDrop(move || STATE.with(|state| state.closing_flag.set(outer)));
    body()
}

/// Runs a task's `poll`, whose operations call [`ON_FLAG`] while `flag` or the closing flag is raised.
#[cfg(feature = "rt")]
#[inline(always)]
pub(crate) fn with_abort_flag<R>(flag: &AtomicBool, poll: impl FnOnce() -> R) -> R {
    let outer = STATE.with(|state| state.abort_flag.replace(ptr::from_ref(flag)));
    let _restore = OnDrop(move || STATE.with(|state| state.abort_flag.set(outer)));
    poll()
}

/// Runs the poll of a future that is no task, although one may be further up the stack.
#[cfg(feature = "rt")]
#[inline]
pub(crate) fn without_flags<R>(poll: impl FnOnce() -> R) -> R {
    with_abort_flag(&NEVER_RAISED, poll)
}

/// Runs `body`, during which an operation that is turned away passes its waker to `wake`.
#[cfg(feature = "rt")]
pub(crate) fn with_wake_on_refusal<R>(wake: fn(&Waker), body: impl FnOnce() -> R) -> R {
    let outer = STATE.with(|state| state.wake_refused.replace(wake));
    let _restore = OnDrop(move || STATE.with(|state| state.wake_refused.set(outer)));
    body()
}

/// Tells whether the current task may still complete an operation before it has to yield.
///
/// Always `true` outside a runtime and under [`unconstrained`].
#[cfg(any(feature = "rt", feature = "io-util"))]
#[inline]
pub fn has_budget_remaining() -> bool {
    STATE.with(|state| state.budget.get() != Budget::SPENT)
}

/// The units that the current poll has spent, unless it has no budget.
#[cfg(feature = "fs")]
#[inline]
pub(crate) fn spent() -> Option<u8> {
    OPERATIONS_PER_POLL.checked_sub(STATE.with(|state| state.budget.get().0))
}

/// Spends up to so many more units, for an operation that has done the work of several.
#[cfg(feature = "io-util")]
pub(crate) fn spend(units: usize) {
    STATE.with(|state| {
        let before = state.budget.get();
        if before != Budget::UNLIMITED {
            let left = usize::from(before.0).saturating_sub(units);
            state.budget.set(Budget(left as u8));
        }
    });
}

/// Runs `operation` with a whole budget, and then spends what it has used, as far as any is left.
#[cfg(feature = "io-util")]
pub(crate) fn on_credit<R>(operation: impl FnOnce() -> R) -> R {
    let budget = || STATE.with(|state| state.budget.get());
    if budget() == Budget::UNLIMITED {
        return operation();
    }
    let (outcome, left) = with_budget(Budget::FULL, || (operation(), budget()));
    spend(OPERATIONS_PER_POLL.saturating_sub(left.0).into());
    outcome
}

/// Takes one unit of the task's budget, or wakes the task and answers `Pending` if it must yield.
///
/// Call it at the top of a hand-written `poll`. The unit comes back when the returned guard
/// is dropped, unless [`RestoreOnPending::made_progress`] was called.
#[inline]
pub fn poll_proceed(cx: &mut Context<'_>) -> Poll<RestoreOnPending> {
    ready!(leaf::proceed(cx));
    poll_unit(cx)
}

#[inline]
fn poll_unit(cx: &mut Context<'_>) -> Poll<RestoreOnPending> {
    STATE.with(|state| {
        let before: Budget = state.budget.get();
        if before != Budget::UNLIMITED {
            if !state.is_clear() && !state.may_go_on() {
                force_yield(cx);
                return Poll::Pending;
            }
            state.budget.set(Budget(before.0 - 1));
        }
        Poll::Ready(RestoreOnPending {
            before: Cell::new(before),
            _this_thread: PhantomData,
        })
    })
}

/// [`poll_proceed`] for a fast path. `None` has no effect, and leaves the yield to that function.
#[cfg(feature = "sync")]
#[inline]
pub(crate) fn try_proceed() -> Option<RestoreOnPending> {
    if leaf::are_caught() {
        return None;
    }
    STATE.with(|state| {
        let before: Budget = state.budget.get();
        if before != Budget::UNLIMITED {
            if !state.is_clear() {
                return None;
            }
            state.budget.set(Budget(before.0 - 1));
        }
        Some(RestoreOnPending {
            before: Cell::new(before),
            _this_thread: PhantomData,
        })
    })
}

/// Like [`poll_proceed`], for combinators that spend nothing themselves.
#[cfg(feature = "macros")]
#[inline]
pub(crate) fn poll_budget_available(cx: &mut Context<'_>) -> Poll<()> {
    poll_unit(cx).map(drop)
}

/// The wake must not wait for the end of the poll with nobody watching: the caller may be another
/// executor's `block_on` inside that poll.
#[cold]
fn force_yield(cx: &mut Context<'_>) {
    STATE.with(|state| {
        state.yielded.set(Some(Yield::Forced));
        state
            .refusals
            .set((state.refusals.get() + 1) % REFUSALS_PER_POLL);
        if state.refusals.get() == 0 {
            state.budget.set(Budget::FULL);
        }
    });
    STATE.with(|state| state.wake_refused.get())(cx.waker());
    waits::note(cx.waker(), || WaitKind::Turn);
}

#[cfg(feature = "rt")]
#[inline]
pub(crate) fn note_yield() {
    STATE.with(|state| state.yielded.set(Some(Yield::Chosen)));
}

/// Tells the scheduler whether the poll that has just ended has yielded.
#[cfg(feature = "rt")]
#[inline]
pub(crate) fn take_yield() -> Option<Yield> {
    STATE.with(|state| {
        state.refusals.set(0);
        state.yielded.take()
    })
}

#[cfg(feature = "sync")]
#[inline]
pub(crate) fn note_full_semaphore(size: usize) {
    STATE.with(|state| state.full_semaphore.set(size));
}

/// The size of a semaphore that a task has queued for on this thread since the last call, or zero.
#[cfg(feature = "rt")]
pub(crate) fn take_full_semaphore() -> usize {
    STATE.with(|state| state.full_semaphore.take())
}

/// A unit of budget on loan from [`poll_proceed`]. Dropping it gives the unit back.
#[derive(Debug)]
#[must_use = "dropping it at once gives the unit of budget back"]
pub struct RestoreOnPending {
    before: Cell<Budget>,
    _this_thread: PhantomData<*mut ()>,
}

impl RestoreOnPending {
    /// Spends the unit for good, because the operation got something done.
    #[inline]
    pub fn made_progress(&self) {
        self.before.set(Budget::UNLIMITED);
    }
}

impl Drop for RestoreOnPending {
    #[inline]
    fn drop(&mut self) {
        let before: Budget = self.before.get();
        if before != Budget::UNLIMITED {
            STATE.with(|state| state.budget.set(before));
        }
    }
}

pin_project! {
    /// The future that [`cooperative`] returns.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Coop<F: Future> {
        #[pin]
        inner: F,
    }
}

/// Makes a future from another library spend one unit of budget when it completes.
#[cfg(any(feature = "rt", feature = "sync"))]
#[inline]
pub fn cooperative<F: Future>(fut: F) -> Coop<F> {
    Coop { inner: fut }
}

impl<F: Future> Future for Coop<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let unit: RestoreOnPending = ready!(poll_proceed(cx));
        let output: F::Output = ready!(self.project().inner.poll(cx));
        unit.made_progress();
        Poll::Ready(output)
    }
}

pin_project! {
    /// The future that [`unconstrained`] returns.
    #[must_use = "futures do nothing unless polled"]
    pub struct Unconstrained<F> {
        #[pin]
        inner: F,
    }
}

/// Exempts a future from the budget: gmp never makes it yield.
#[cfg(feature = "rt")]
pub fn unconstrained<F>(inner: F) -> Unconstrained<F> {
    Unconstrained { inner }
}

impl<F: Future> Future for Unconstrained<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        with_budget(Budget::UNLIMITED, || self.project().inner.poll(cx))
    }
}

/// Spends one unit of budget, and so yields only when the task has had its turn.
///
/// It suits a long computation that has no other `await`.
#[cfg(feature = "rt")]
pub async fn consume_budget() {
    cooperative(std::future::ready(())).await;
}
