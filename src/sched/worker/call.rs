//! What an M remembers of the blocking call that it is in, or has promised to make.

use std::cell::Cell;

use crate::sched::blocking::mark::{Announced, Mark};
use crate::sys::thread::Settings;

pub(crate) struct Call {
    /// The announced call in progress, and when it began.
    current: Cell<Option<(Mark, u64)>>,
    /// This M has promised to run a closure when its poll ends.
    owes_closure: Cell<bool>,
    /// The thread's settings after the start hook.
    settings: Settings,
    has_changed_thread: Cell<bool>,
}

impl Call {
    pub(crate) fn new() -> Self {
        Self {
            current: Cell::new(None),
            owes_closure: Cell::new(false),
            settings: Settings::current(),
            has_changed_thread: Cell::new(false),
        }
    }

    #[inline]
    pub(crate) fn mark(&self) -> Option<Mark> {
        self.current.get().map(|(mark, _)| mark)
    }

    pub(crate) fn is_closure(&self) -> bool {
        self.mark()
            .is_some_and(|mark| mark.call == Announced::Closure)
    }

    pub(crate) fn begin(&self, mark: Mark, now: u64) {
        self.current.set(Some((mark, now)));
    }

    /// The call, and when it began.
    pub(crate) fn current(&self) -> Option<(Mark, u64)> {
        self.current.get()
    }

    pub(crate) fn end(&self) {
        self.current.set(None);
    }

    #[inline]
    pub(crate) fn owes_closure(&self) -> bool {
        self.owes_closure.get()
    }

    pub(crate) fn promise_closure(&self) {
        self.owes_closure.set(true);
    }

    pub(crate) fn take_promise(&self) -> bool {
        self.owes_closure.take()
    }

    /// Asks the OS whether a closure has just changed the thread's settings.
    pub(crate) fn check_thread(&self) -> bool {
        let changed = !self.settings.still_hold();
        self.has_changed_thread.set(changed);
        changed
    }

    /// Has a closure changed this thread's settings? Tasks would run under them, so the M then
    /// takes no P any more.
    pub(crate) fn has_changed_thread(&self) -> bool {
        self.has_changed_thread.get()
    }
}
