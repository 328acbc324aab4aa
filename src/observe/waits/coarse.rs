//! A clock that costs one load to read, so that every poll can note when it has begun.
//!
//! It has no thread. Those that poll move it on after each sleep, and now and then while busy.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::ON;
use crate::sys::stack::coarse_time;

const TICKS_PER_SECOND: u32 = 8;

/// Times wrap around after 8 years, and leave the top bit to whoever stores them.
pub(super) const MASK: u32 = u32::MAX >> 1;

/// A busy loop that reads no clock of its own moves this one once in so many turns.
const TURNS_PER_UPDATE: u8 = 16;

static NOW: CachePadded<AtomicU32> = CachePadded::new(AtomicU32::new(0));

#[inline]
pub(crate) fn now() -> u32 {
    NOW.load(Relaxed)
}

/// It takes some 5 ns.
#[inline]
pub(crate) fn update() {
    if ON {
        let time = coarse_time();
        let fraction = time.subsec_nanos() / (1_000_000_000 / TICKS_PER_SECOND);
        let ticks = (time.as_secs() * u64::from(TICKS_PER_SECOND)) as u32;
        let ticks = (ticks + fraction) & MASK;
        if now() != ticks {
            NOW.store(ticks, Relaxed);
        }
    }
}

#[inline]
pub(crate) fn update_now_and_then() {
    thread_local!(static TURNS: Cell<u8> = const { Cell::new(0) });
    if ON && TURNS.replace(TURNS.get().wrapping_add(1)) % TURNS_PER_UPDATE == 0 {
        update();
    }
}

/// Zero for a time that is ahead: a thread that was slow in [`update`] can set the clock back.
pub(super) fn since(ticks: u32) -> Duration {
    let passed = Some(now().wrapping_sub(ticks) & MASK).filter(|&it| it < MASK / 2);
    Duration::from_secs(passed.unwrap_or(0).into()) / TICKS_PER_SECOND
}
