//! How sysmon sleeps until a P has gone for a while without a sign of life.
//!
//! sysmon sleeps on an alarm, and the Ms keep that from ringing. One that takes a P sets it, and
//! those that get on with their work put it off. The last to park moves it to just after the next
//! timer, where it will be wanted. So a runtime whose polls are all quick never wakes sysmon.
//!
//! Each move of the alarm is a system call that reprograms a hardware timer. A service pays that
//! for each request, so it gets a later alarm for as long as all its polls are quick.
//!
//! # While a P is held, sysmon is awake or the alarm rings soon
//! To sleep, sysmon says so, **fences**, looks at the Ps again, and sets the alarm if one is busy.
//! An M that has taken a P **fences**, and sets the alarm if sysmon has said so. The alarm changes
//! under one lock, and is moved far off only if every P is idle. So if one M parks as another takes
//! a P, either the first sees that P and leaves the alarm alone, or the second sets it again.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use std::time::Duration;

use crate::primitive::{AtomicBool, AtomicU64, Mutex, fence};
use crate::sched::chaos;
use crate::sched::tuning::{CALM_AFTER, CALM_PATIENCE, Nanos, OVERDUE, SYSMON_PAUSE_MAX, TURN};
use crate::sys::alarm::Alarm;
use crate::sys::thread::OsThread;
use crate::timers::NEVER;

/// The times by which the alarm is set.
#[derive(Clone, Copy)]
struct Patience {
    /// How long after a P's last sign of life the alarm rings.
    delay: Nanos,
    /// An alarm that is nearer than this is put off, so a shorter idle time passes without a ring.
    margin: Nanos,
}

impl Patience {
    const USUAL: Self = Self {
        delay: SYSMON_PAUSE_MAX.as_nanos() as Nanos,
        margin: OVERDUE,
    };
    const CALM: Self = Self {
        delay: CALM_PATIENCE,
        margin: CALM_PATIENCE / Self::USUAL.delay * OVERDUE,
    };
}

#[derive(Default)]
struct Gaps {
    /// When the last P went idle, if none has been taken since.
    idle_since: Option<Nanos>,
    /// Whether the last such gap was too short for the alarm to ring in it.
    are_short: bool,
}

pub(crate) struct SysmonSleep {
    /// `asleep` and `rings_at` change only under the lock of `gaps`.
    asleep: AtomicBool,
    rings_at: AtomicU64,
    gaps: Mutex<Gaps>,
    wanted_after: AtomicU64,
    is_patient: AtomicBool,
    calm_from: AtomicU64,
    alarm: Box<dyn Alarm>,
    thread: OnceLock<OsThread>,
}

impl SysmonSleep {
    pub(crate) fn new(alarm: Box<dyn Alarm>) -> Self {
        Self {
            asleep: AtomicBool::new(false),
            rings_at: AtomicU64::new(NEVER),
            gaps: Mutex::default(),
            wanted_after: AtomicU64::new(NEVER),
            is_patient: AtomicBool::new(false),
            calm_from: AtomicU64::new(0),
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

    /// Has the first M that is at work after `time` wake sysmon. An idle runtime sleeps on.
    pub(crate) fn wake_if_busy_after(&self, time: Nanos) {
        self.wanted_after.store(time, Relaxed);
    }

    #[inline]
    fn wake_if_wanted(&self, now: Nanos) {
        if now > self.wanted_after.load(Relaxed) && self.wanted_after.swap(NEVER, Relaxed) != NEVER
        {
            self.wake_now();
        }
    }

    /// A P has gone without a sign of life for longer than the usual alarm allows. More such polls
    /// are likely to follow, and the later alarm would let the shorter ones pass unseen.
    pub(crate) fn end_calm(&self, now: Nanos) {
        self.calm_from.store(now + CALM_AFTER, Relaxed);
        self.is_patient.store(false, Relaxed);
    }

    /// For an M that takes a P, before [`p_is_busy`](Self::p_is_busy). `next_timer` is `None` unless
    /// it does so for sockets. The choice holds for all Ps until the next is taken, so only an M
    /// that `is_alone` may make the alarm later: another P may be stalled already.
    #[inline]
    pub(crate) fn choose_patience(&self, now: Nanos, next_timer: Option<Nanos>, is_alone: bool) {
        let is_patient = next_timer.is_some_and(|due| due > now + CALM_PATIENCE)
            && now >= self.calm_from.load(Relaxed)
            && (is_alone || self.is_patient.load(Relaxed));
        // Every busy P reads this line, so it is written only for a change.
        if self.is_patient.load(Relaxed) != is_patient {
            self.is_patient.store(is_patient, Relaxed);
        }
    }

    #[inline]
    fn patience(&self) -> Patience {
        match self.is_patient.load(Relaxed) {
            true => Patience::CALM,
            false => Patience::USUAL,
        }
    }

    fn set_asleep(&self, asleep: bool) {
        let _locked = self.gaps.lock();
        self.rings_at.store(NEVER, Relaxed);
        self.asleep.store(asleep, Relaxed);
    }

    /// Moves the alarm to `at`, if sysmon sleeps. The caller holds the lock of `gaps`.
    fn set_alarm(&self, at: Nanos, now: Nanos) {
        if self.asleep.load(Relaxed) && self.rings_at.load(Relaxed) != at {
            self.rings_at.store(at, Relaxed);
            let delay = Duration::from_nanos(at.saturating_sub(now));
            self.alarm.set((at != NEVER).then_some(delay));
        }
    }

    /// For an M that has just taken a P. `oldest_sign` is the oldest of the busy Ps' signs of life.
    #[inline]
    pub(crate) fn p_is_busy(&self, now: Nanos, oldest_sign: impl FnOnce() -> Nanos) {
        // Pairs with the fence in `sleep`.
        fence(SeqCst);
        if !self.asleep.load(Relaxed) {
            return;
        }
        let Patience { delay, margin } = self.patience();
        let mut gaps = self.gaps.lock();
        if let Some(since) = gaps.idle_since.take() {
            gaps.are_short = now < since + margin;
        }
        if self.rings_at.load(Relaxed) > now + delay {
            // At least a turn from now. If the alarm rang at once, sysmon could see one short call
            // on two looks, and take its P.
            self.set_alarm((oldest_sign().min(now) + delay).max(now + TURN), now);
        } else {
            self.put_off(now, oldest_sign);
        }
    }

    /// For an M that has just given a sign of life, `silence` after its last.
    #[inline]
    pub(crate) fn p_gets_on(
        &self,
        now: Nanos,
        silence: Nanos,
        oldest_sign: impl FnOnce() -> Nanos,
    ) {
        if silence > Patience::USUAL.delay {
            self.end_calm(now);
        }
        self.wake_if_wanted(now);
        if self.rings_at.load(Relaxed) < now + self.patience().margin {
            let _locked = self.gaps.lock();
            self.put_off(now, oldest_sign);
        }
    }

    /// Postpones an alarm that is about to ring. The caller holds the lock of `gaps`.
    /// Each move is a system call, so one by less than [`TURN`] is left out.
    fn put_off(&self, now: Nanos, oldest_sign: impl FnOnce() -> Nanos) {
        let rings_at = self.rings_at.load(Relaxed);
        let Patience { delay, margin } = self.patience();
        let later = (rings_at < now + margin).then(|| oldest_sign().min(now) + delay);
        if let Some(later) = later.filter(|&later| later >= rings_at + TURN) {
            self.set_alarm(later, now);
        }
    }

    /// For an M that has parked. If every P is idle, `all_idle` gives the time and that of the
    /// next timer, and the alarm moves to just after that timer. If the runtime's last idle time
    /// was short, it stays: to move it away and back would cost two system calls.
    #[inline]
    pub(crate) fn p_is_idle(&self, all_idle: impl FnOnce() -> Option<(Nanos, Nanos)>) {
        if !self.asleep.load(Relaxed) {
            return;
        }
        let mut gaps = self.gaps.lock();
        if let Some((now, next_timer)) = all_idle() {
            gaps.idle_since = Some(now);
            if !gaps.are_short {
                self.set_alarm(next_timer.saturating_add(Patience::USUAL.delay), now);
            }
        }
    }

    /// Ends sysmon's sleep or pause. It then counts as awake, so no M touches the alarm.
    pub(crate) fn wake_now(&self) {
        let _locked = self.gaps.lock();
        self.asleep.store(false, Relaxed);
        self.rings_at.store(NEVER, Relaxed);
        self.alarm.set(Some(Duration::ZERO));
    }
}
