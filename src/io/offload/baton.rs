//! A stream's state, passed between its owner and one blocking call at a time.
//!
//! The state always comes back, even from a call that is dropped unrun, and everyone who waits for
//! it is then woken. So the two halves of a split file can wait for the same call.
//!
//! A call on a terminal may never end, so waiting must not pile up wakers. Each [`Seat`] holds only
//! its latest one, and a [`Guest`] takes its own away.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use crate::coop::{self, RestoreOnPending};
use crate::first_panic::contain;
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::primitive::{Mutex, MutexGuard};
use crate::task::spawn_mandatory_blocking;

pub(crate) struct Baton<S>(Arc<Mutex<Rest<S>>>);

struct Rest<S> {
    /// `None` while somebody holds it.
    state: Option<Box<S>>,
    /// It has come back from a call, and nobody has taken it since.
    has_result: bool,
    /// Apart from the others, so that a lone waiter allocates nothing.
    first_waiter: Option<Waiter>,
    other_waiters: Vec<Waiter>,
}

type Waiter = (Seat, Waker);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    Main,
    #[cfg(feature = "fs")]
    Read,
    #[cfg(feature = "fs")]
    Seek,
    Guest(u64),
}

/// One of any number who may wait at once. It has a seat of its own for as long as it lives.
pub(crate) struct Guest<'a, S> {
    baton: &'a Baton<S>,
    /// `None` until it is polled.
    seat: Option<Seat>,
}

/// The sole right to the state. Dropping it gives the state back.
pub(crate) struct Held<S> {
    /// `None` only during the drop.
    state: Option<Box<S>>,
    rest: Arc<Mutex<Rest<S>>>,
    in_call: bool,
}

impl<S: Default> Default for Baton<S> {
    fn default() -> Self {
        Baton(Arc::new(Mutex::new(Rest {
            state: Some(Box::default()),
            has_result: false,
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

    /// Spends a unit of the task's budget if the state comes from a call. As on tokio, a stream
    /// that is idle needs none.
    pub(crate) fn poll_take(&self, cx: &mut Context<'_>) -> Poll<Held<S>> {
        self.poll_take_in(Seat::Main, cx)
    }

    /// The same for a stream that can have several operations pending, each in its own seat.
    pub(crate) fn poll_take_in(&self, seat: Seat, cx: &mut Context<'_>) -> Poll<Held<S>> {
        if let Some(held) = self.take_if_idle() {
            return Poll::Ready(held);
        }
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let held: Held<S> = match self.try_take() {
            Some(held) => held,
            None => ready!(
                self.take_or_enlist(seat, cx.waker().clone())
                    .waits_on(cx.waker(), WaitKind::File)
            ),
        };
        unit.made_progress();
        Poll::Ready(held)
    }

    pub(crate) fn guest(&self) -> Guest<'_, S> {
        Guest {
            baton: self,
            seat: None,
        }
    }

    #[cfg(feature = "fs")]
    pub(crate) async fn take(&self) -> Held<S> {
        let mut guest: Guest<'_, S> = self.guest();
        std::future::poll_fn(|cx| guest.poll_take(cx)).await
    }

    fn take_if_idle(&self) -> Option<Held<S>> {
        let mut rest = self.0.lock();
        let is_idle = !rest.has_result;
        let state = rest.state.take_if(|_| is_idle)?;
        Some(self.held(state))
    }

    /// A waker that is not kept is dropped after the lock, as parameters outlive locals.
    fn take_or_enlist(&self, seat: Seat, mut waker: Waker) -> Poll<Held<S>> {
        let mut guard: MutexGuard<'_, Rest<S>> = self.0.lock();
        let rest: &mut Rest<S> = &mut guard;
        if let Some(state) = rest.state.take() {
            return Poll::Ready(self.held(state));
        }
        let mut waiters = rest.first_waiter.iter_mut().chain(&mut rest.other_waiters);
        if let Some((_, earlier)) = waiters.find(|(taken, _)| *taken == seat) {
            mem::swap(earlier, &mut waker);
        } else if rest.first_waiter.is_none() {
            rest.first_waiter = Some((seat, waker));
        } else {
            rest.other_waiters.push((seat, waker));
        }
        Poll::Pending
    }

    /// Returns the seat's waiter, so that it is dropped after the lock.
    fn vacate(&self, seat: Seat) -> Option<Waiter> {
        let mut rest: MutexGuard<'_, Rest<S>> = self.0.lock();
        let first: Option<Waiter> = rest.first_waiter.take_if(|(taken, _)| *taken == seat);
        first.or_else(|| {
            let index: usize = (rest.other_waiters.iter()).position(|(taken, _)| *taken == seat)?;
            Some(rest.other_waiters.remove(index))
        })
    }

    fn held(&self, state: Box<S>) -> Held<S> {
        Held {
            state: Some(state),
            rest: self.0.clone(),
            in_call: false,
        }
    }
}

impl<S> Guest<'_, S> {
    pub(crate) fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Held<S>> {
        static GUESTS: AtomicU64 = AtomicU64::new(0);
        let new_seat = || Seat::Guest(GUESTS.fetch_add(1, Relaxed));
        self.baton
            .poll_take_in(*self.seat.get_or_insert_with(new_seat), cx)
    }
}

impl<S> Drop for Guest<'_, S> {
    fn drop(&mut self) {
        drop(self.seat.and_then(|seat| self.baton.vacate(seat)));
    }
}

impl<S: Send + 'static> Held<S> {
    /// Notes that the state goes to a call, so that taking it back costs a unit of budget.
    pub(crate) fn begin_call(&mut self) {
        self.in_call = true;
    }

    /// Passes the state to a blocking closure.
    #[cfg(any(feature = "fs", all(windows, feature = "process")))]
    #[track_caller]
    pub(crate) fn pass_to(self, call: impl FnOnce(&mut S) + Send + 'static) {
        drop(crate::task::spawn_own_blocking(self.closure(call)));
    }

    /// The same for a closure that shutdown has to run. False if it is too late for that.
    #[track_caller]
    pub(crate) fn pass_to_mandatory(self, call: impl FnOnce(&mut S) + Send + 'static) -> bool {
        spawn_mandatory_blocking(self.closure(call)).is_some()
    }

    /// The state comes back when the closure's output is dropped. That is after the scheduler has
    /// timed the call, and when the M is free to run the task that it wakes.
    fn closure(mut self, call: impl FnOnce(&mut S) + Send) -> impl FnOnce() -> Self + Send {
        self.begin_call();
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
        rest.has_result = self.in_call;
        let first: Option<Waiter> = rest.first_waiter.take();
        let others: Vec<Waiter> = mem::take(&mut rest.other_waiters);
        drop(rest);
        for (_, waker) in first.into_iter().chain(others) {
            contain(|| waker.wake());
        }
    }
}
