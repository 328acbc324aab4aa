//! The chance that `select!` uses, which a runtime can seed.
//!
//! It keeps off fastrand's own generator, which the program may have seeded for itself.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

thread_local! {
    static STATE: Cell<u64> = Cell::new(RandomState::new().hash_one(()));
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
