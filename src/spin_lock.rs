//! The lock under the `sync` types and the timer wheels: one compare-and-swap to take, a plain
//! store to leave.
//!
//! A mutex that parks its waiters needs a second read-modify-write to unlock, which would double
//! the cost of most operations. Spinning is safe here because no waker, closure or destructor of
//! the user's runs under the lock. A holder that the OS has descheduled is waited for by yielding
//! and then sleeping, so a thread of higher priority cannot keep it off the core.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::explore;
use crate::primitive::{AtomicBool, AtomicUsize, UnsafeCell, const_fn, spin_loop, yield_thread};

/// Rounds of spinning, each twice as long as the last. Backing off lets the holder's core do
/// several operations for one transfer of the cache line.
const SPIN_ROUNDS: u32 = 7;
const YIELD_ROUNDS: u32 = 16;
const NAP: Duration = Duration::from_micros(50);

/// A `T` behind a lock, and one word that only the holder writes but anyone may read.
pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    #[cfg_attr(
        not(feature = "sync"),
        expect(dead_code, reason = "timers publish no word")
    )]
    word: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives `value` to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

// No code that runs under the lock panics with an invariant broken.
impl<T> UnwindSafe for SpinLock<T> {}
impl<T> RefUnwindSafe for SpinLock<T> {}

impl<T> SpinLock<T> {
    const_fn! {
        pub(crate) const fn new(word: usize, value: T) -> Self {
            Self {
                locked: AtomicBool::new(false),
                word: AtomicUsize::new(word),
                value: UnsafeCell::new(value),
            }
        }
    }

    /// Reads the word without the lock. Pairs with [`SpinGuard::set_word`].
    #[cfg(feature = "sync")]
    #[inline]
    pub(crate) fn word(&self) -> usize {
        explore::point_at(&self.locked);
        self.word.load(Acquire)
    }

    #[inline]
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        explore::point_at(&self.locked);
        if !try_take(&self.locked) {
            take_contended(&self.locked);
        }
        self.guard()
    }

    /// Takes the lock with no read-modify-write if it is free.
    ///
    /// # Safety
    /// No other thread will take it while the guard lives. One may still be letting go of it, if
    /// the caller has seen a word that it set.
    #[cfg(feature = "sync")]
    #[inline]
    pub(crate) unsafe fn lock_last(&self) -> SpinGuard<'_, T> {
        // Pairs with the store that drops a guard.
        if self.locked.load(Acquire) {
            take_contended(&self.locked);
        }
        self.guard()
    }

    #[inline]
    fn guard(&self) -> SpinGuard<'_, T> {
        explore::after_lock();
        SpinGuard {
            locked: &self.locked,
            #[cfg(feature = "sync")]
            word: &self.word,
            value: &self.value,
        }
    }
}

/// Loom does not see memory being freed, so it is shown a read that no store may race with.
#[cfg(all(test, loom))]
impl<T> SpinLock<T> {
    pub(crate) fn note_free(&self) {
        // SAFETY: loom runs one thread at a time.
        assert!(!unsafe { self.locked.unsync_load() });
    }
}

#[inline]
fn try_take(locked: &AtomicBool) -> bool {
    // Pairs with the store that drops a guard.
    locked
        .compare_exchange(false, true, Acquire, Relaxed)
        .is_ok()
}

#[cold]
fn take_contended(locked: &AtomicBool) {
    let mut backoff = Backoff::default();
    loop {
        if backoff.will_nap() {
            NapFlag::set_own(true);
        }
        backoff.wait();
        if !locked.load(Relaxed) && try_take(locked) {
            break;
        }
    }
    if backoff.will_nap() {
        NapFlag::set_own(false);
    }
}

/// Waits for another thread to let go of something: by spinning, then yielding, then sleeping.
#[derive(Default)]
pub(crate) struct Backoff {
    round: u32,
}

impl Backoff {
    fn will_nap(&self) -> bool {
        self.round >= SPIN_ROUNDS + YIELD_ROUNDS
    }

    #[cold]
    pub(crate) fn wait(&mut self) {
        explore::give_way();
        let round = self.round;
        if cfg!(all(test, loom)) || (SPIN_ROUNDS..SPIN_ROUNDS + YIELD_ROUNDS).contains(&round) {
            yield_thread();
        } else if round < SPIN_ROUNDS {
            (0..1 << round).for_each(|_| spin_loop());
        } else {
            crate::sys::pause(NAP);
        }
        self.round = round.saturating_add(1);
    }
}

/// Raised while a thread sleeps in wait for a [`SpinLock`]. The scheduler would otherwise blame the
/// task for the delay, and start more threads that wait for the same lock.
///
/// No other user of [`Backoff`] may raise it: one that waits for the user's code needs the rescue.
#[derive(Clone, Default)]
pub(crate) struct NapFlag(Arc<std::sync::atomic::AtomicBool>);

thread_local! {
    static OWN_NAP_FLAG: OnceCell<NapFlag> = const { OnceCell::new() };
}

impl NapFlag {
    /// Makes this the calling thread's flag, if it has none.
    #[cfg(feature = "rt")]
    pub(crate) fn attach(&self) {
        OWN_NAP_FLAG.with(|own| _ = own.set(self.clone()));
    }

    #[cfg(feature = "rt")]
    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[cold]
    fn set_own(raised: bool) {
        _ = OWN_NAP_FLAG.try_with(|own| own.get().map(|flag| flag.0.store(raised, Relaxed)));
    }
}

/// The held lock.
///
/// It refers to the three cells and not to the struct around them, so the next holder may free
/// the lock while this guard's destructor is still returning.
pub(crate) struct SpinGuard<'a, T> {
    locked: &'a AtomicBool,
    #[cfg(feature = "sync")]
    word: &'a AtomicUsize,
    value: &'a UnsafeCell<T>,
}

#[cfg(feature = "sync")]
impl<T> SpinGuard<'_, T> {
    #[inline]
    pub(crate) fn word(&self) -> usize {
        self.word.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_word(&mut self, word: usize) {
        self.word.store(word, Release);
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held for as long as the guard is borrowed.
        self.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held, and its only guard is borrowed exclusively.
        self.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let address = std::ptr::from_ref(self.locked);
        self.locked.store(false, Release);
        explore::after_unlock(address);
    }
}

#[cfg(all(test, not(loom), feature = "rt"))]
mod tests {
    use std::thread;
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_threads_nap_flag_is_raised_only_while_it_waits() {
        let (lock, flag) = (SpinLock::new(0, ()), NapFlag::default());
        let start = Instant::now();
        thread::scope(|scope| {
            let _held = lock.lock();
            scope.spawn(|| (flag.attach(), drop(lock.lock())));
            while !flag.is_raised() {
                assert!(start.elapsed() < Duration::from_secs(60), "never raised");
                thread::yield_now();
            }
        });
        assert!(!flag.is_raised());
    }
}
