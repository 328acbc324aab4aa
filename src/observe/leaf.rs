//! Stops gmp's operations in their tracks, for a caller that wants to know where a future waits.
//!
//! Only `dump::trace_with` does that, which needs `--cfg tokio_unstable` and the feature `taskdump`.
//! In any other build [`proceed`] compiles to nothing.

#![cfg_attr(not(all(tokio_unstable, feature = "taskdump")), allow(dead_code))]

use std::cell::Cell;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};

use crate::on_drop::OnDrop;

/// Is told of an operation that has been stopped, and has to wake it.
type Catcher<'a> = &'a mut dyn FnMut(&Waker);

thread_local! {
    /// Points at the argument of a [`catching`] further up the stack, while nobody else uses that.
    static CATCHER: Cell<Option<NonNull<()>>> = const { Cell::new(None) };
}

/// Runs `body`, during which each operation calls `catcher` and answers `Pending`.
pub(crate) fn catching<R>(mut catcher: Catcher<'_>, body: impl FnOnce() -> R) -> R {
    let outer = CATCHER.replace(Some(NonNull::from(&mut catcher).cast()));
    let _restore = OnDrop(|| CATCHER.set(outer));
    body()
}

#[inline(always)]
pub(crate) fn are_caught() -> bool {
    cfg!(all(tokio_unstable, feature = "taskdump")) && CATCHER.get().is_some()
}

/// For the top of each operation's `poll`. `coop::poll_proceed` includes it.
#[inline(always)]
pub(crate) fn proceed(cx: &mut Context<'_>) -> Poll<()> {
    crate::explore::point();
    if are_caught() {
        stop(cx.waker());
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// A catcher finds the operation's frames above this function's.
#[cold]
#[inline(never)]
pub(crate) fn stop(waker: &Waker) {
    let taken = CATCHER.take();
    let _restore = OnDrop(|| CATCHER.set(taken));
    if let Some(catcher) = taken {
        // SAFETY: `catching` keeps the catcher alive while it is in the slot, and it has left the
        // slot for this call, so this is the only reference to it.
        unsafe { catcher.cast::<Catcher<'_>>().as_mut()(waker) };
    }
}
