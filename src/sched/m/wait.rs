//! How a thread with no P waits for another that is likely to answer at once.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::cores::cores;
use super::spin::SpinPolicy;
use crate::sched::tuning::{Nanos, THREAD_WAKE, TURN};

/// After a yield that has cost the thread its core, it does not yield for this many times as long.
const LOST_CORE_PAUSE: u32 = 100;

thread_local! {
    /// Kept for each thread, since one call may wait only once, and so would learn nothing.
    static SPIN: SpinPolicy = SpinPolicy::default();
    static YIELDS_FROM: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Spins until `is_done`, if this thread's waits have been short. Then it calls `sleep`, which
/// has to return at once if the wait is over.
pub(crate) fn spin_then_sleep<R>(is_done: impl Fn() -> bool, sleep: impl FnOnce() -> R) -> R {
    let began = Instant::now();
    if SPIN.with(SpinPolicy::should_spin) && cores() > 1 {
        let mut now = began;
        while !is_done() && now - began < Duration::from_nanos(THREAD_WAKE) {
            now = relax(now);
        }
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
