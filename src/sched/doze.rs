//! How long sysmon pauses between its looks, and when it sleeps for good.
//!
//! # It is awake whenever a P is busy
//! To sleep, it says so, **fences**, and checks again that every P is idle. An M that takes a P
//! **fences**, and wakes sysmon if it has said so.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use super::chaos;
use super::tuning::{SYSMON_PAUSE_LIGHT, SYSMON_PAUSE_MAX, SYSMON_PAUSE_MIN, SYSMON_QUIET_LOOKS};
use crate::primitive::{AtomicBool, fence};

/// The handshake by which sysmon goes to sleep.
#[derive(Default)]
pub(super) struct Doze {
    asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Doze {
    pub(super) fn adopt_current_thread(&self) {
        self.thread.get_or_init(thread::current);
    }

    pub(super) fn is_current_thread(&self) -> bool {
        (self.thread.get()).is_some_and(|sysmon| sysmon.id() == thread::current().id())
    }

    /// Calls `park` until woken, unless sysmon turns out to be `needed`.
    pub(super) fn sleep(&self, needed: impl FnOnce() -> bool, park: impl Fn()) {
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
    pub(super) fn must_wake(&self) -> bool {
        // Pairs with the fence in `sleep`.
        fence(SeqCst);
        self.asleep.load(Relaxed) && self.asleep.swap(false, SeqCst)
    }

    pub(super) fn wake(&self) {
        if self.must_wake() {
            self.thread
                .get()
                .expect("set before sysmon first sleeps")
                .unpark();
        }
    }

    /// Also cuts short the pause between two looks.
    pub(super) fn wake_now(&self) {
        self.wake();
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

/// What a look has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    /// Nothing has run since the last look.
    Quiet,
    /// Something has, but every P is idle again.
    Light,
    Busy,
    Acted,
}

/// How soon sysmon looks again.
pub(super) struct Rhythm {
    pause: Duration,
    quiet_looks: u32,
}

impl Rhythm {
    pub(super) fn new() -> Self {
        Self {
            pause: SYSMON_PAUSE_MAX,
            quiet_looks: 0,
        }
    }

    /// `None` if it is to sleep until it is needed.
    pub(super) fn pause_after(&mut self, outcome: Outcome) -> Option<Duration> {
        self.pause = match outcome {
            Outcome::Acted => SYSMON_PAUSE_MIN,
            // The poll in progress may have begun a long pause ago.
            Outcome::Busy if self.pause > SYSMON_PAUSE_MAX => SYSMON_PAUSE_MAX / 4,
            Outcome::Busy => (2 * self.pause).min(SYSMON_PAUSE_MAX),
            Outcome::Quiet | Outcome::Light => (2 * self.pause).min(SYSMON_PAUSE_LIGHT),
        };
        let quiet_looks: u32 = match outcome {
            Outcome::Quiet => self.quiet_looks + 1,
            Outcome::Light | Outcome::Busy | Outcome::Acted => 0,
        };
        self.quiet_looks = quiet_looks % SYSMON_QUIET_LOOKS;
        (quiet_looks < SYSMON_QUIET_LOOKS).then_some(self.pause)
    }
}
