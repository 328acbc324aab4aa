//! What an executor does about a G's end, under `--cfg tokio_unstable`.

#![cfg_attr(not(tokio_unstable), allow(dead_code))]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::sched::options::TaskHook;

/// Only the thread that runs the executor's Gs uses the flags, so they need no ordering.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) hook: Option<TaskHook>,
    pub(crate) shuts_down_on_panic: AtomicBool,
    must_shut_down: AtomicBool,
}

impl Ending {
    pub(crate) fn new(hook: Option<TaskHook>, shuts_down_on_panic: bool) -> Self {
        Self {
            hook,
            shuts_down_on_panic: AtomicBool::new(shuts_down_on_panic),
            must_shut_down: AtomicBool::new(false),
        }
    }

    /// Returns the hook, for the caller to call once it may run user code.
    #[inline]
    pub(crate) fn note_end(&self, panicked: bool) -> Option<TaskHook> {
        if panicked && self.shuts_down_on_panic.load(Relaxed) {
            self.must_shut_down.store(true, Relaxed);
        }
        self.hook.clone()
    }

    /// Has a G panicked, on an executor that is not to outlive that?
    #[inline]
    pub(crate) fn must_shut_down(&self) -> bool {
        self.must_shut_down.load(Relaxed)
    }
}
