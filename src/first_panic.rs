//! Keeps a panic in a waker, a hook or a destructor from costing the code around it anything.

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
        self.run(|| waker.wake());
    }

    #[inline]
    pub(crate) fn run(&mut self, user_code: impl FnOnce()) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(user_code)) {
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

/// Runs user code whose panic has nobody to go to. The panic hook has already reported it.
#[cfg(feature = "rt")]
pub(crate) fn contain(user_code: impl FnOnce()) {
    let mut result: std::thread::Result<()> = panic::catch_unwind(AssertUnwindSafe(user_code));
    // The payload's own destructor may panic too.
    while let Err(payload) = result {
        result = panic::catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}
