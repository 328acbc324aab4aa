//! gmp's random numbers: those of `select!`, which a runtime can seed, and the runtime's own.
//!
//! Neither comes from fastrand's thread-local generator, which the program may have seeded for
//! itself. fastrand is built without its `std` feature, so that a use of that does not compile.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

thread_local! {
    static STATE: Cell<u64> = Cell::new(RandomState::new().hash_one(()));
}

/// A new generator for the runtime's own choices. They depend on timing, so they must not disturb
/// a seeded `select!`.
#[cfg(feature = "rt")]
#[inline]
pub(crate) fn generator() -> fastrand::Rng {
    thread_local!(static SEEDS: Cell<u64> = Cell::new(RandomState::new().hash_one(())));
    SEEDS.with(|state| {
        let mut seeds = fastrand::Rng::with_seed(state.get());
        let seed = seeds.u64(..);
        state.set(seeds.get_seed());
        fastrand::Rng::with_seed(seed)
    })
}

/// Zero if `bound` is.
#[cfg(feature = "macros")]
#[inline]
pub fn random_below(bound: u32) -> u32 {
    STATE.with(|state| {
        let mut generator = fastrand::Rng::with_seed(state.get());
        let number = generator.u32(..bound.max(1));
        state.set(generator.get_seed());
        number
    })
}

/// While it lives, this thread's numbers follow from a seed.
#[cfg(feature = "rt")]
pub(crate) struct Seeded {
    before: u64,
}

#[cfg(feature = "rt")]
impl Seeded {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            before: STATE.replace(seed),
        }
    }
}

#[cfg(feature = "rt")]
impl Drop for Seeded {
    fn drop(&mut self) {
        STATE.set(self.before);
    }
}
