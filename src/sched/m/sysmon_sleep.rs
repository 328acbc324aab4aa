//! How sysmon goes to sleep, and is woken.
//!
//! # It is awake whenever a P is busy
//! To sleep, it says so, **fences**, and checks again that every P is idle. An M that takes a P
//! **fences**, and wakes sysmon if it has said so.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, Thread};

use crate::primitive::{AtomicBool, fence};
use crate::sched::chaos;

/// The handshake by which sysmon goes to sleep.
#[derive(Default)]
pub(crate) struct SysmonSleep {
    asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

impl SysmonSleep {
    pub(crate) fn adopt_current_thread(&self) {
        self.thread.get_or_init(thread::current);
    }

    pub(crate) fn is_current_thread(&self) -> bool {
        (self.thread.get()).is_some_and(|sysmon| sysmon.id() == thread::current().id())
    }

    /// Calls `park` until woken, unless sysmon turns out to be `needed`.
    pub(crate) fn sleep(&self, needed: impl FnOnce() -> bool, park: impl Fn()) {
        chaos::race_window();
        self.asleep.store(true, Relaxed);
        // Pairs with the fence in `must_wake`.
        fence(SeqCst);
        if needed() {
            self.asleep.store(false, Relaxed);
        }
        while self.asleep.load(Relaxed) {
            park();
        }
    }

    /// For a thread that has just made sysmon needed. If this is true, it must unpark sysmon.
    #[must_use]
    pub(crate) fn must_wake(&self) -> bool {
        // Pairs with the fence in `sleep`.
        fence(SeqCst);
        self.asleep.load(Relaxed) && self.asleep.swap(false, SeqCst)
    }

    pub(crate) fn wake(&self) {
        if self.must_wake() {
            self.thread
                .get()
                .expect("set before sysmon first sleeps")
                .unpark();
        }
    }

    /// Also cuts short the pause between two looks.
    pub(crate) fn wake_now(&self) {
        self.wake();
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}
