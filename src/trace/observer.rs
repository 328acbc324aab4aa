//! The scheduler's one way into this module.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::track::{self, Entered, Hub};
use super::{Event, Span};

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Listens to one runtime.
#[derive(Default)]
pub(crate) struct Observer {
    /// A timeline is being recorded.
    wants_events: AtomicBool,
    /// That, or stalls are being watched for.
    wants_spans: AtomicBool,
    pub(super) hub: Arc<Hub>,
}

impl Observer {
    #[inline]
    pub(crate) fn wants_events(&self) -> bool {
        self.wants_events.load(Relaxed)
    }

    #[inline]
    pub(crate) fn wants_spans(&self) -> bool {
        self.wants_spans.load(Relaxed)
    }

    /// Runs no user code and waits for no I/O, so it may be called under a lock.
    #[inline]
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if self.wants_events() {
            self.record(event());
        }
    }

    #[cold]
    #[inline(never)]
    fn record(&self, event: Event) {
        track::record(&self.hub, event);
    }

    /// Begins a span, which lasts as long as the result. Ask [`Self::wants_spans`] first.
    #[cold]
    pub(crate) fn enter(&self, span: Span) -> Option<Entered> {
        track::enter(&self.hub, span)
    }
}
