//! A runtime's clock: the OS's monotonic clock, until a test pauses it. It never goes back.

use crossbeam_utils::CachePadded;
#[cfg(feature = "test-util")]
use std::fmt;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::NEVER;
use crate::primitive::lock;
use crate::sys;

/// Never paused: the clock is the OS's, and reading it takes no lock.
const REAL: u8 = 0;
const PAUSED: u8 = 1;
/// Running again, at an offset from the OS's clock.
#[cfg(feature = "test-util")]
const RESUMED: u8 = 2;

/// Has to know when a test pauses, resumes or advances the clock.
pub(super) trait Follower: Send + Sync {
    #[cfg(feature = "test-util")]
    fn clock_changed(&self);
}

/// Every P reads it, so it shares no cache line with anything that is written.
#[repr(align(128))]
pub(crate) struct Clock {
    origin: Instant,
    pausable: bool,
    /// Timers that outlive the runtime count as elapsed, where they would otherwise panic.
    #[cfg(feature = "time")]
    pub(crate) elapses_at_shutdown: crate::unstable::Unstable<std::sync::atomic::AtomicBool>,
    /// Changes only while `setting` is locked.
    mode: AtomicU8,
    setting: Mutex<Setting>,
    followers: Mutex<Vec<Weak<dyn Follower>>>,
    /// The latest reading by which any wheel has fired timers.
    fired_by: CachePadded<AtomicU64>,
}

/// The clock was last set to `nanos`, and has run since `running_since`, if it runs.
struct Setting {
    nanos: u64,
    running_since: Option<Instant>,
    /// While it is paused: what it read when the scheduler last looked at the timers.
    looked_at: u64,
}

impl Setting {
    fn read(&self) -> u64 {
        let run: u64 = self
            .running_since
            .map_or(0, |since| saturating_nanos(now() - since));
        self.nanos.saturating_add(run).min(NEVER - 1)
    }
}

impl Clock {
    /// A clock that reads zero now.
    pub(crate) fn new(pausable: bool, start_paused: bool) -> Arc<Clock> {
        let origin = now();
        Arc::new(Clock {
            origin,
            pausable,
            #[cfg(feature = "time")]
            elapses_at_shutdown: Default::default(),
            mode: AtomicU8::new(if start_paused { PAUSED } else { REAL }),
            setting: Mutex::new(Setting {
                nanos: 0,
                running_since: (!start_paused).then_some(origin),
                looked_at: 0,
            }),
            followers: Mutex::default(),
            fired_by: CachePadded::default(),
        })
    }

    pub(super) fn note_firing(&self, now: u64) {
        self.fired_by.fetch_max(now, Ordering::Relaxed);
    }

    /// May a timer with a later deadline have fired? Each has its own slack, so the earlier one may
    /// not be due yet. It counts as elapsed, or a timeout could beat a sleep that it should outlast.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn has_fired_past(&self, deadline: u64) -> bool {
        deadline < self.fired_by.load(Ordering::Relaxed) && !self.is_paused()
    }

    /// Only the clock of a `current_thread` runtime is.
    #[cfg(feature = "time")]
    pub(crate) fn is_pausable(&self) -> bool {
        self.pausable
    }

    /// The time now.
    #[inline]
    pub(crate) fn nanos(&self) -> u64 {
        match self.real_now() {
            Some(now) => self.nanos_at(now),
            None => self.read_setting(),
        }
    }

    /// The time up to which a timer that is armed now is due at once. After a test has advanced a
    /// paused clock, that is the time from before until [`Self::note_look`]: as on tokio, a new
    /// timer does not overtake the older ones that the clock has passed too.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn settled(&self) -> u64 {
        match self.is_paused() {
            true => lock(&self.setting).looked_at,
            false => self.nanos(),
        }
    }

    /// For the scheduler, each time that it looks at the timers.
    #[inline]
    pub(crate) fn note_look(&self) {
        if self.is_paused() {
            let mut setting = lock(&self.setting);
            setting.looked_at = setting.nanos;
        }
    }

    /// The time now, as users see it.
    #[cfg(feature = "time")]
    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.real_now()
            .unwrap_or_else(|| self.instant_at(self.read_setting()))
    }

    /// Converts a time to what users see.
    #[cfg(feature = "time")]
    pub(crate) fn instant_at(&self, nanos: u64) -> Instant {
        self.origin + Duration::from_nanos(nanos)
    }

    /// Converts a time as users see it. Saturates at zero and at [`NEVER`].
    #[inline]
    pub(crate) fn nanos_at(&self, instant: Instant) -> u64 {
        saturating_nanos(instant.saturating_duration_since(self.origin))
    }

    #[inline]
    pub(crate) fn is_paused(&self) -> bool {
        self.mode.load(Relaxed) == PAUSED
    }

    /// When, by the OS's clock, this one reads `nanos`. `None` if waiting will not get it there.
    pub(crate) fn real_instant(&self, nanos: u64) -> Option<Instant> {
        if nanos == NEVER {
            return None;
        }
        if self.mode.load(Relaxed) == REAL {
            return self.origin.checked_add(Duration::from_nanos(nanos));
        }
        let setting: MutexGuard<'_, Setting> = lock(&self.setting);
        match setting.running_since {
            Some(since) => {
                since.checked_add(Duration::from_nanos(nanos.saturating_sub(setting.nanos)))
            }
            None => (nanos <= setting.nanos).then_some(self.origin),
        }
    }

    /// Auto-advance: moves a paused clock forward to `nanos`. Does nothing to a running clock, or
    /// for [`NEVER`].
    pub(crate) fn advance_to(&self, nanos: u64) {
        let mut setting: MutexGuard<'_, Setting> = lock(&self.setting);
        if setting.running_since.is_none() && nanos != NEVER {
            setting.nanos = setting.nanos.max(nanos);
        }
    }

    #[cfg(feature = "test-util")]
    pub(crate) fn pause(&self) -> Result<(), ClockError> {
        self.change(|setting| {
            if !self.pausable {
                return Err(ClockError::NotPausable);
            }
            if setting.running_since.is_none() {
                return Err(ClockError::AlreadyPaused);
            }
            // Before the last reading, and paired with the second load in `real_now`.
            self.mode.store(PAUSED, SeqCst);
            setting.nanos = setting.read();
            setting.running_since = None;
            setting.looked_at = setting.nanos;
            Ok(())
        })
    }

    #[cfg(feature = "test-util")]
    pub(crate) fn resume(&self) -> Result<(), ClockError> {
        self.change(|setting| {
            if setting.running_since.is_some() {
                return Err(ClockError::NotPaused);
            }
            setting.running_since = Some(now());
            self.mode.store(RESUMED, Relaxed);
            Ok(())
        })
    }

    #[cfg(feature = "test-util")]
    pub(crate) fn advance(&self, by: Duration) -> Result<(), ClockError> {
        self.change(|setting| {
            if setting.running_since.is_some() {
                return Err(ClockError::NotPaused);
            }
            match setting.nanos.saturating_add(saturating_nanos(by)) {
                NEVER => return Err(ClockError::OutOfRange),
                later => setting.nanos = later,
            }
            Ok(())
        })
    }

    pub(super) fn add_follower(&self, follower: Weak<dyn Follower>) {
        if self.pausable {
            lock(&self.followers).push(follower);
        }
    }

    #[cfg(feature = "test-util")]
    fn change(
        &self,
        edit: impl FnOnce(&mut Setting) -> Result<(), ClockError>,
    ) -> Result<(), ClockError> {
        edit(&mut lock(&self.setting))?;
        let followers: Vec<Weak<dyn Follower>> = lock(&self.followers).clone();
        for follower in followers.iter().filter_map(Weak::upgrade) {
            follower.clock_changed();
        }
        Ok(())
    }

    /// The OS's time, if this clock has never been paused.
    #[inline]
    fn real_now(&self) -> Option<Instant> {
        if self.mode.load(Relaxed) != REAL {
            return None;
        }
        let now = now();
        // If another thread has paused the clock meanwhile, `now` may lie past where it stopped.
        // Pairs with the store in `pause`.
        (self.mode.load(SeqCst) == REAL).then_some(now)
    }

    #[cold]
    fn read_setting(&self) -> u64 {
        lock(&self.setting).read()
    }
}

/// Why the clock refused a change. The first words of each message are tokio's, which tests match.
#[cfg(feature = "test-util")]
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ClockError {
    NotPausable,
    AlreadyPaused,
    NotPaused,
    OutOfRange,
}

#[cfg(feature = "test-util")]
impl fmt::Display for ClockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotPausable => {
                "`time::pause()` requires the `current_thread` Tokio runtime: \
                 build one with `Builder::new_current_thread`, or use `#[gmp::test]`"
            }
            Self::AlreadyPaused => "time is already frozen: call `time::resume()` first",
            Self::NotPaused => "time is not frozen: call `time::pause()` first",
            Self::OutOfRange => {
                "overflow when advancing time: a clock ends 584 years after its runtime was built"
            }
        })
    }
}

/// The OS's time, unless a test is being explored.
#[inline]
fn now() -> Instant {
    crate::explore::now().unwrap_or_else(sys::now)
}

#[inline]
pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(NEVER)
}
