//! How sysmon sleeps: it looks at least once in [`PATIENCE`] at a P that is held for that long.
//!
//! It sleeps on an alarm. An M that takes the first P sets that, or puts it off if it is near. The
//! last to park moves it to just after the next timer, where it will be wanted. So a runtime that
//! keeps going idle never wakes sysmon, and a busy one never touches the alarm.
//!
//! Each move is a system call that reprograms a hardware timer. It is made under a lock, so that
//! the kernel's alarm and `rings_at` agree. Only an M that has such a call to make takes that lock.
//!
//! # While a P is held, sysmon is awake or the alarm rings soon
//! To sleep, sysmon says so, **fences**, looks at the Ps again, and sets the alarm if one is busy.
//! To move the alarm far off, an M says so, **fences**, and does it only if every P is still idle.
//! An M that has taken a P **fences**, and sets the alarm if it sees what either has said.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::primitive::{AtomicBool, AtomicU64, Mutex, fence};
use crate::sched::chaos;
use crate::sched::tuning::{Nanos, PATIENCE};
use crate::sys::alarm::Alarm;
use crate::sys::thread::OsThread;
use crate::timers::NEVER;

/// An alarm that is nearer than this is put off, so a shorter idle time passes without a ring.
const MARGIN: Nanos = PATIENCE * 2 / 5;

pub(crate) struct SysmonSleep {
    /// These two change only under the lock of `moving`.
    asleep: AtomicBool,
    rings_at: AtomicU64,
    moving: Mutex<()>,
    /// When the last P went idle, and whether the idle time before that was within [`MARGIN`].
    idle_since: AtomicU64,
    gaps_are_short: AtomicBool,
    wanted_after: AtomicU64,
    alarm: Box<dyn Alarm>,
    thread: OnceLock<OsThread>,
}

impl SysmonSleep {
    pub(crate) fn new(alarm: Box<dyn Alarm>) -> Self {
        Self {
            asleep: AtomicBool::new(false),
            rings_at: AtomicU64::new(NEVER),
            moving: Mutex::default(),
            idle_since: AtomicU64::new(NEVER),
            gaps_are_short: AtomicBool::new(false),
            wanted_after: AtomicU64::new(NEVER),
            alarm,
            thread: OnceLock::new(),
        }
    }

    pub(crate) fn adopt_current_thread(&self) {
        self.thread.get_or_init(OsThread::current);
    }

    /// sysmon's thread, once that has started.
    pub(crate) fn thread(&self) -> Option<OsThread> {
        self.thread.get().copied()
    }

    /// For sysmon, between two looks. [`wake_now`](Self::wake_now) cuts it short.
    pub(crate) fn pause(&self, length: Duration) {
        self.alarm.wait(Some(length));
    }

    /// Sleeps until the alarm rings. `look_again` calls [`p_is_busy`](Self::p_is_busy) if any P
    /// is, and may return a limit for the sleep.
    pub(crate) fn sleep(&self, look_again: impl FnOnce() -> Option<Duration>) {
        chaos::race_window();
        self.set_asleep(true);
        // Pairs with the fence in `p_is_busy`.
        fence(SeqCst);
        self.alarm.wait(look_again());
        self.set_asleep(false);
    }

    /// Lets the alarm ring after `time` even if the Ps keep going idle. An idle runtime sleeps on.
    pub(crate) fn wake_if_busy_after(&self, time: Nanos) {
        self.wanted_after.store(time, Relaxed);
    }

    fn set_asleep(&self, asleep: bool) {
        let _moving = self.moving.lock();
        self.rings_at.store(NEVER, Relaxed);
        self.asleep.store(asleep, Relaxed);
    }

    fn ring_at(&self, at: Nanos, now: Nanos) {
        let delay = Duration::from_nanos(at.saturating_sub(now));
        self.alarm.set((at != NEVER).then_some(delay));
    }

    /// For an M that has just taken a P. It may put the alarm off only if it `is_alone`, since
    /// another P may be stalled.
    #[inline]
    pub(crate) fn p_is_busy(&self, now: Nanos, is_alone: bool) {
        // Pairs with the fences in `sleep` and `all_ps_are_idle`.
        fence(SeqCst);
        if !self.asleep.load(Relaxed) {
            return;
        }
        if is_alone {
            if now > self.wanted_after.load(Relaxed) {
                return self.wake_now();
            }
            let gap = now.checked_sub(self.idle_since.load(Relaxed));
            self.gaps_are_short
                .store(gap.is_some_and(|gap| gap < MARGIN), Relaxed);
        }
        let must_move = || {
            let rings_at = self.rings_at.load(Relaxed);
            rings_at > now + PATIENCE || is_alone && rings_at < now + MARGIN
        };
        if must_move() {
            let _moving = self.moving.lock();
            if self.asleep.load(Relaxed) && must_move() {
                self.rings_at.store(now + PATIENCE, Relaxed);
                self.ring_at(now + PATIENCE, now);
            }
        }
    }

    /// For an M that has parked and seen every P idle. It moves the alarm to just after the next
    /// timer. If the runtime's last idle time was short, that stays: to move it away and back would
    /// cost two system calls.
    #[inline]
    pub(crate) fn all_ps_are_idle(
        &self,
        now: Nanos,
        next_timer: impl FnOnce() -> Nanos,
        still_are: impl FnOnce() -> bool,
    ) {
        self.idle_since.store(now, Relaxed);
        if !self.asleep.load(Relaxed) || self.gaps_are_short.load(Relaxed) {
            return;
        }
        let at = next_timer().saturating_add(PATIENCE);
        let _moving = self.moving.lock();
        let before = self.rings_at.load(Relaxed);
        if self.asleep.load(Relaxed) && before != at {
            // Not yet `at`: an M that found that near enough would count on an alarm that is not set.
            self.rings_at.store(NEVER, Relaxed);
            // Pairs with the fence in `p_is_busy`.
            fence(SeqCst);
            match still_are() {
                true => {
                    self.rings_at.store(at, Relaxed);
                    self.ring_at(at, now);
                }
                false => self.rings_at.store(before, Relaxed),
            }
        }
    }

    /// Ends sysmon's sleep or pause. It then counts as awake, so no M touches the alarm.
    pub(crate) fn wake_now(&self) {
        let _moving = self.moving.lock();
        self.asleep.store(false, Relaxed);
        self.rings_at.store(NEVER, Relaxed);
        self.alarm.set(Some(Duration::ZERO));
    }
}
