//! One poll of a G: the abort flag, panics, the task list, and the output.
//!
//! `async-task` aborts the process if a future's or an output's destructor panics. So both are
//! dropped here instead, where the panic is caught and the G's id is current.

use std::any::Any;
use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::chaos;
use super::context::{self, Polling};
use super::g::{GId, GRef, State};
use super::{home, slice};
use crate::coop;

/// Why a G has no output.
pub(crate) enum Failure {
    Cancelled,
    Panicked(Box<dyn Any + Send>),
}

/// How a G ended, until its joiner takes that.
pub(crate) struct Ended<T> {
    id: GId,
    result: Option<Result<T, Failure>>,
}

impl<T> Ended<T> {
    #[inline]
    pub(crate) fn into_result(mut self) -> Result<T, Failure> {
        self.result.take().expect("set before the G ends")
    }
}

impl<T> Drop for Ended<T> {
    #[inline]
    fn drop(&mut self) {
        let trivial: bool = match &self.result {
            None | Some(Err(Failure::Cancelled)) => true,
            Some(Ok(_)) => !std::mem::needs_drop::<T>(),
            Some(Err(Failure::Panicked(_))) => false,
        };
        if !trivial {
            let _current = context::enter_poll(Polling::destructor(self.id));
            contain(|| self.result = None);
        }
    }
}

/// Runs user code whose panic has nobody to go to. The panic hook has already reported it.
pub(crate) fn contain(user_code: impl FnOnce()) {
    let mut result: std::thread::Result<()> = catch_unwind(AssertUnwindSafe(user_code));
    // The payload's own destructor may panic too.
    while let Err(payload) = result {
        result = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Drops the future, during the unwinding if its poll has panicked.
struct DropFuture<'a, F>(Pin<&'a mut Option<F>>);

impl<F> Drop for DropFuture<'_, F> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(None);
    }
}

#[inline]
pub(super) fn poll<F: Future>(
    future: Pin<&mut Option<F>>,
    g: &GRef,
    cx: &mut Context<'_>,
) -> Poll<Ended<F::Output>> {
    let id: GId = g.meta().id;
    g.meta().set_state(State::Running);
    let _current = context::enter_poll(Polling::g(id, g.waker()));
    let mut ended: Ended<F::Output> = Ended { id, result: None };
    let polled: std::thread::Result<()> = catch_unwind(AssertUnwindSafe(|| {
        let mut guard: DropFuture<'_, F> = DropFuture(future);
        let live: Option<Pin<&mut F>> = guard
            .0
            .as_mut()
            .as_pin_mut()
            .filter(|_| !g.meta().is_aborted());
        let poll = |future: Pin<&mut F>| {
            coop::with_abort_flag(g.meta().abort_flag(), slice::at_operation, || {
                future.poll(cx)
            })
        };
        match live.map(poll) {
            Some(Poll::Ready(output)) => ended.result = Some(Ok(output)),
            Some(Poll::Pending) if g.meta().place().is_some() || home::enlist(g) => {
                g.meta().set_state(State::Waiting);
                std::mem::forget(guard);
            }
            // Aborted, or its executor has closed and would never wake it.
            _ => {
                ended.result = Some(Err(Failure::Cancelled));
                let _dropping = context::enter_poll(Polling::destructor(id));
                drop(guard);
            }
        }
    }));
    match polled {
        Ok(()) if ended.result.is_none() => {
            // It holds nothing, and its destructor would be a call on the hottest path.
            std::mem::forget(ended);
            return Poll::Pending;
        }
        Ok(()) => {}
        Err(payload) => {
            ended = Ended {
                id,
                result: Some(Err(Failure::Panicked(payload))),
            }
        }
    }
    chaos::race_window();
    home::note_end(g.meta());
    Poll::Ready(ended)
}
