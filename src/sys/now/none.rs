//! WebAssembly with no system under it, where `Instant::now` panics. A runtime without timers has to
//! run there, so for the scheduler's own accounts time stands still.

use std::mem;
use std::time::{Duration, Instant};

#[cfg(feature = "time")]
pub(crate) const HAS_CLOCK: bool = false;

pub(crate) fn now() -> Instant {
    // SAFETY: on this target an `Instant` is a `Duration` under another name, and std has no other
    // way to make one. A change of its size would not compile.
    unsafe { mem::transmute::<Duration, Instant>(Duration::ZERO) }
}
