//! How a thread with no P waits for another that is likely to answer at once.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::cores::cores;
use super::spin::SpinPolicy;
use crate::sched::tuning::{Nanos, THREAD_WAKE, TURN};

/// After a yield that has cost the thread its core, it does not yield for this many times as long.
const LOST_CORE_PAUSE: u32 = 100;

/// A spin yields no more often than this, since the answer goes unnoticed during that system call.
const YIELD_PERIOD: Duration = Duration::from_micros(2);

thread_local! {
    /// Kept for each thread, since one call may wait only once, and so would learn nothing.
    static SPIN: SpinPolicy = SpinPolicy::default();
    /// The last spin has ended at a yield, so the other thread may have needed this core.
    static YIELDS_FIRST: Cell<bool> = const { Cell::new(true) };
    static YIELDS_FROM: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Spins until `is_done`, if this thread's waits have been short. Then it calls `sleep`, which
/// has to return at once if the wait is over.
pub(crate) fn spin_then_sleep<R>(is_done: impl Fn() -> bool, sleep: impl FnOnce() -> R) -> R {
    let began = Instant::now();
    if SPIN.with(SpinPolicy::should_spin) && cores() > 1 {
        let (mut now, mut has_yielded) = (began, YIELDS_FIRST.get());
        let mut next_yield = if has_yielded { now } else { now + YIELD_PERIOD };
        while !is_done() && now - began < Duration::from_nanos(THREAD_WAKE) {
            has_yielded = now >= next_yield;
            if has_yielded {
                // From before the yield: one that another thread takes up is followed by the next.
                next_yield = now + YIELD_PERIOD;
                now = relax(now);
            } else {
                hint::spin_loop();
                now = Instant::now();
            }
        }
        YIELDS_FIRST.set(has_yielded);
        SPIN.with(|spin| spin.report(is_done()));
    }
    let outcome = sleep();
    SPIN.with(|spin| spin.slept(began.elapsed().as_nanos() as Nanos));
    outcome
}

/// One step of a spin, from `now` to the time that it returns.
///
/// It yields, since the thread that it waits for may be queued on this very core. But a thread
/// that computes keeps a core that it is given for milliseconds, where a wake would preempt it.
pub(crate) fn relax(now: Instant) -> Instant {
    if YIELDS_FROM.get().is_some_and(|from| now < from) {
        hint::spin_loop();
        return Instant::now();
    }
    thread::yield_now();
    let after = Instant::now();
    if after - now > Duration::from_nanos(TURN) {
        YIELDS_FROM.set(after.checked_add((after - now) * LOST_CORE_PAUSE));
    }
    after
}
