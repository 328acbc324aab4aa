//! The work that a shape does in a poll: a fixed number of arithmetic steps.
//!
//! A spin on the clock would count the time that a thread waits for a core as work done, and so
//! reward a runtime for having more threads than cores.

use std::hint::black_box;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Work {
    steps_per_micro: f64,
    steps: u64,
}

impl Work {
    pub fn new(micros: u32, steps_per_micro: f64) -> Work {
        let steps = (f64::from(micros) * steps_per_micro).round() as u64;
        Work {
            steps_per_micro,
            steps,
        }
    }

    /// Another amount, by the same calibration.
    pub fn of(self, micros: u32) -> Work {
        Work::new(micros, self.steps_per_micro)
    }

    /// Does the work, and passes `item` on unchanged, so that a shape can check what arrives.
    pub fn on(self, item: u64) -> u64 {
        if self.steps > 0 {
            black_box(churn(item, self.steps));
        }
        item
    }
}

/// The steps that this machine makes in a microsecond, by the quickest of several trials.
pub fn calibrate() -> f64 {
    const STEPS: u64 = 500_000;
    let trial = |seed| {
        let start = Instant::now();
        black_box(churn(black_box(seed), black_box(STEPS)));
        STEPS as f64 / (start.elapsed().as_secs_f64() * 1e6)
    };
    (0..20).map(trial).fold(0.0, f64::max)
}

/// Each step needs the one before, so none can be skipped or overlapped. It is never inlined, so
/// both sides run the same machine code.
#[inline(never)]
fn churn(seed: u64, steps: u64) -> u64 {
    (0..steps).fold(seed, |state, _| {
        (state ^ (state >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}
