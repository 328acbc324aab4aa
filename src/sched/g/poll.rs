//! One poll of a G: the abort flag, panics, the task list, and the output.
//!
//! `async-task` aborts the process if a future's or an output's destructor panics. So both are
//! dropped here instead, where the panic is caught and the G's id is current.

use std::future::Future;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::current::{self, Polling};
use super::meta::GState;
use super::outcome::{Ended, Failure};
use super::raw::GRef;
use super::{Dispatch, traced};
use crate::coop;
use crate::sched::chaos;

pin_project! {
    /// The future that `async-task` runs: the user's, until that has ended.
    pub(crate) struct TaskFuture<D, F> {
        #[pin]
        future: Option<F>,
        dispatch: PhantomData<fn() -> D>,
    }
}

impl<D, F> TaskFuture<D, F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self {
        Self {
            future: Some(future),
            dispatch: PhantomData,
        }
    }
}

impl<D: Dispatch, F: Future> Future for TaskFuture<D, F> {
    type Output = Ended<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: a `TaskFuture` is made only in `G`'s constructors, and polled only by that task.
        let g = unsafe { GRef::from_own_waker(cx.waker()) };
        let own = traced::waker(g);
        // SAFETY: the data of a G's own waker suits the functions of any other G's.
        let own = unsafe { crate::explore::task_poll(&own) };
        let (future, record) = (self.project().future, &g.meta().record);
        match record.begin_poll_unless_asked() {
            true => poll::<D, F>(future, g, &mut Context::from_waker(&own)),
            false => record.answer(&own, |cx| poll::<D, F>(future, g, cx)),
        }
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
fn poll<D: Dispatch, F: Future>(
    future: Pin<&mut Option<F>>,
    g: &GRef,
    cx: &mut Context<'_>,
) -> Poll<Ended<F::Output>> {
    let id = g.meta().id;
    g.meta().set_state(GState::Running);
    let _current = current::enter_poll(Polling::g(id, g.waker()));
    let mut ended = Ended { id, result: None };
    let polled = catch_unwind(AssertUnwindSafe(|| {
        let mut guard = DropFuture(future);
        let live = guard
            .0
            .as_mut()
            .as_pin_mut()
            .filter(|_| !g.meta().is_aborted());
        let poll =
            |future: Pin<&mut F>| coop::with_abort_flag(g.meta().abort_flag(), || future.poll(cx));
        let polled = live.map(poll);
        match polled {
            Some(Poll::Ready(output)) => ended.result = Some(Ok(output)),
            Some(Poll::Pending) if D::enlist(g) => {
                g.meta().set_state(GState::Waiting);
                std::mem::forget(guard);
            }
            // Aborted, or its executor has closed and would never wake it.
            _ => {
                ended.result = Some(Err(Failure::Cancelled));
                let _dropping = current::enter_destructor(id);
                drop(guard);
            }
        }
    }));
    let panicked = polled.is_err();
    match polled {
        Ok(()) if ended.result.is_none() => {
            // `ended` is empty, and its destructor would be a call on the hottest path.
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
    D::ended(g.meta(), panicked);
    Poll::Ready(ended)
}
