//! Makes the scheduler's rare paths common, in builds with `--cfg gmp_chaos`.
//!
//! Choices come from `GMP_CHAOS_SEED`, which is read whenever a runtime is built. The OS still
//! orders the threads, so a seed makes the same run likely and not certain.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{hint, thread};

use fastrand::Rng;

static SEED: AtomicU64 = AtomicU64::new(0);
/// The threads that have drawn from this seed.
static THREADS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// It has no destructor, so it still works inside the destructors of other thread-locals.
    static DICE: RefCell<Option<(u64, Rng)>> = const { RefCell::new(None) };
}

pub(super) fn reseed() {
    let text = crate::sys::variable("GMP_CHAOS_SEED").unwrap_or_else(|| "0".into());
    let Ok(seed) = text.to_string_lossy().trim().parse() else {
        panic!("GMP_CHAOS_SEED has to be a whole number, not {text:?}");
    };
    SEED.store(seed, Relaxed);
    THREADS.store(0, Relaxed);
}

fn roll(sides: u32) -> u32 {
    let seed = SEED.load(Relaxed);
    DICE.with_borrow_mut(|dice| {
        dice.take_if(|(old, _)| *old != seed);
        let fresh = || {
            (
                seed,
                Rng::with_seed(seed ^ THREADS.fetch_add(1, Relaxed) << 48),
            )
        };
        dice.get_or_insert_with(fresh).1.u32(..sides)
    })
}

/// True once in 8, 64 or 512 calls, by the seed. The odds vary since some races show only while
/// the other threads are seldom held up.
pub(super) fn strikes() -> bool {
    let odds = 8 << (3 * Rng::with_seed(SEED.load(Relaxed)).u32(..3));
    roll(odds) == 0
}

/// Now and then holds this thread up, between two steps that another thread could come between.
pub(super) fn race_window() {
    if strikes() {
        match roll(16) {
            0 => thread::sleep(Duration::from_micros(roll(200).into())),
            1..=3 => thread::yield_now(),
            _ => (0..roll(200)).for_each(|_| hint::spin_loop()),
        }
    }
}
