//! A thread's sleep, with a token of its own.
//!
//! `std::thread::park` has one token for each thread, and that belongs to the user's code. A wake
//! of gmp's that came late would leave it set, and a sleep of gmp's would use up one of theirs.

use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
#[cfg(feature = "rt")]
use std::time::Duration;

use crate::primitive::{Condvar, Mutex};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Awake,
    Asleep,
    Notified,
}

/// One thread at a time sleeps on it, and any may wake that one.
#[derive(Default)]
pub(crate) struct Parker {
    state: Mutex<State>,
    notified: Condvar,
    /// Whether the state is `Notified`, for a thread that spins and must not take the lock.
    has_token: AtomicBool,
}

impl Parker {
    /// Sleeps until [`unpark`](Self::unpark), unless that was called since the last sleep.
    pub(crate) fn park(&self) {
        crate::explore::wait_until(None, || *self.state.lock() == State::Notified);
        let mut state = self.state.lock();
        while *state != State::Notified {
            *state = State::Asleep;
            state = (self.notified.wait(state)).unwrap_or_else(PoisonError::into_inner);
        }
        self.set(&mut state, State::Awake);
    }

    /// The same for at most `limit`. It may also return for no reason.
    #[cfg(feature = "rt")]
    pub(crate) fn park_timeout(&self, limit: Duration) {
        let mut state = self.state.lock();
        if *state != State::Notified {
            *state = State::Asleep;
            let waited = self.notified.wait_timeout(state, limit);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        self.set(&mut state, State::Awake);
    }

    pub(crate) fn unpark(&self) {
        let before = self.set(&mut self.state.lock(), State::Notified);
        if before == State::Asleep {
            self.notified.notify_one();
        }
    }

    /// Would a sleep end at once? It orders nothing, so the caller goes on to sleep.
    #[cfg(any(feature = "net", all(feature = "rt", feature = "sync")))]
    pub(crate) fn has_token(&self) -> bool {
        self.has_token.load(Relaxed)
    }

    fn set(&self, state: &mut State, new: State) -> State {
        self.has_token.store(new == State::Notified, Relaxed);
        std::mem::replace(state, new)
    }
}
