//! Wakes many wakers so that one that panics costs the others nothing.

use std::any::Any;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;
use std::thread;

/// The first panic of a run of wakes, held back until the run is over.
#[derive(Default)]
pub(crate) struct FirstPanic(Option<Box<dyn Any + Send>>);

impl FirstPanic {
    #[inline]
    pub(crate) fn wake(&mut self, waker: Waker) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| waker.wake())) {
            self.keep(payload);
        }
    }

    #[cold]
    fn keep(&mut self, payload: Box<dyn Any + Send>) {
        match self.0 {
            None => self.0 = Some(payload),
            // The hook has reported it. Its destructor may panic in turn.
            Some(_) => {
                panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget)
            }
        }
    }

    /// Lets the panic go on, unless the thread is unwinding already and would abort.
    #[inline]
    pub(crate) fn resume(self) {
        if let Some(payload) = self.0.filter(|_| !thread::panicking()) {
            panic::resume_unwind(payload);
        }
    }
}
