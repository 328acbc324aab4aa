//! A stream's state, passed between its owner and one blocking call at a time.
//!
//! The state always comes back, even from a call that is dropped unrun, and everyone who waits for
//! it is then woken. So the two halves of a split file can wait for the same call.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use crate::coop::{self, RestoreOnPending};
use crate::primitive::{Mutex, MutexGuard};
use crate::sched::contain;
use crate::task::{spawn_blocking, spawn_mandatory_blocking};

pub(crate) struct Baton<S>(Arc<Mutex<Rest<S>>>);

struct Rest<S> {
    /// `None` while somebody holds it.
    state: Option<Box<S>>,
    /// Apart from the others, so that a lone waiter allocates nothing.
    first_waiter: Option<Waker>,
    other_waiters: Vec<Waker>,
}

/// The sole right to the state. Dropping it gives the state back.
pub(crate) struct Held<S> {
    /// `None` only during the drop.
    state: Option<Box<S>>,
    rest: Arc<Mutex<Rest<S>>>,
}

impl<S: Default> Default for Baton<S> {
    fn default() -> Self {
        Baton(Arc::new(Mutex::new(Rest {
            state: Some(Box::default()),
            first_waiter: None,
            other_waiters: Vec::new(),
        })))
    }
}

impl<S> Baton<S> {
    pub(crate) fn try_take(&self) -> Option<Held<S>> {
        let state: Box<S> = self.0.lock().state.take()?;
        Some(self.held(state))
    }

    /// Spends a unit of the task's budget when it succeeds.
    pub(crate) fn poll_take(&self, cx: &mut Context<'_>) -> Poll<Held<S>> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let held: Held<S> = match self.try_take() {
            Some(held) => held,
            None => ready!(self.take_or_enlist(cx.waker().clone())),
        };
        unit.made_progress();
        Poll::Ready(held)
    }

    pub(crate) async fn take(&self) -> Held<S> {
        std::future::poll_fn(|cx| self.poll_take(cx)).await
    }

    /// A `waker` that is not kept is dropped after the lock, as parameters outlive locals.
    fn take_or_enlist(&self, waker: Waker) -> Poll<Held<S>> {
        let mut rest: MutexGuard<'_, Rest<S>> = self.0.lock();
        if let Some(state) = rest.state.take() {
            return Poll::Ready(self.held(state));
        }
        let mut waiters = rest.first_waiter.iter().chain(&rest.other_waiters);
        if rest.first_waiter.is_none() {
            rest.first_waiter = Some(waker);
        } else if !waiters.any(|waiter| waiter.will_wake(&waker)) {
            rest.other_waiters.push(waker);
        }
        Poll::Pending
    }

    fn held(&self, state: Box<S>) -> Held<S> {
        Held {
            state: Some(state),
            rest: self.0.clone(),
        }
    }
}

impl<S: Send + 'static> Held<S> {
    /// Passes the state to a blocking closure.
    #[track_caller]
    pub(crate) fn pass_to(self, call: impl FnOnce(&mut S) + Send + 'static) {
        drop(spawn_blocking(self.closure(call)));
    }

    /// The same for a closure that shutdown has to run. False if it is too late for that.
    #[track_caller]
    pub(crate) fn pass_to_mandatory(self, call: impl FnOnce(&mut S) + Send + 'static) -> bool {
        spawn_mandatory_blocking(self.closure(call)).is_some()
    }

    /// The state comes back when the closure's output is dropped. That is after the scheduler has
    /// timed the call, and when the M is free to run the task that it wakes.
    fn closure(mut self, call: impl FnOnce(&mut S) + Send) -> impl FnOnce() -> Self + Send {
        move || {
            call(&mut self);
            self
        }
    }
}

impl<S> Deref for Held<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.state.as_ref().expect("taken only on drop")
    }
}

impl<S> DerefMut for Held<S> {
    fn deref_mut(&mut self) -> &mut S {
        self.state.as_mut().expect("taken only on drop")
    }
}

impl<S> Drop for Held<S> {
    fn drop(&mut self) {
        let mut rest: MutexGuard<'_, Rest<S>> = self.rest.lock();
        rest.state = self.state.take();
        let first: Option<Waker> = rest.first_waiter.take();
        let others: Vec<Waker> = mem::take(&mut rest.other_waiters);
        drop(rest);
        for waiter in first.into_iter().chain(others) {
            contain(|| waiter.wake());
        }
    }
}
