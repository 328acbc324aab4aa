//! Leaves out the switches that a failure does not need, by delta debugging.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::parallel;
use super::run::{Failure, Schedule, Switch, Test};

/// No further round begins after this long.
const BUDGET: Duration = Duration::from_secs(30);

/// Few of the `switches`, with which the test still ends in that `failure`.
pub fn fewest(
    test: &Test,
    seed: u64,
    failure: &Failure,
    mut switches: Vec<Switch>,
) -> Result<Vec<Switch>> {
    let began = Instant::now();
    let mut parts = 1;
    while !switches.is_empty() && began.elapsed() < BUDGET {
        let size = switches.len().div_ceil(parts);
        let scripts = smaller(&switches, size);
        let (fewer, _) = parallel::find(test.processes, scripts.len() as u64, |index| {
            let script = scripts[index as usize].build(&switches);
            let outcome = test.run(Schedule::Script(seed, &script))?;
            // The run tells which of them it has made. The rest had lost their place.
            let is_same = outcome.failure.as_ref() == Some(failure);
            Ok((is_same && outcome.switches.len() < switches.len()).then_some(outcome.switches))
        })?;
        match fewer {
            Some(fewer) => (switches, parts) = (fewer, (parts - 1).max(2)),
            None if size == 1 => break,
            None => parts *= 2,
        }
    }
    Ok(switches)
}

/// A way to make a shorter script out of one part of a longer.
enum Cut {
    /// That part alone, with each switch going to whoever is next in line.
    Loosened(Range<usize>),
    Alone(Range<usize>),
    Without(Range<usize>),
}

/// The cuts for parts of `size`, those that leave the least first.
fn smaller(switches: &[Switch], size: usize) -> Vec<Cut> {
    let all = switches.len();
    let parts = || {
        (0..all)
            .step_by(size)
            .map(|start| start..all.min(start + size))
    };
    let alone = parts().filter(|part| part.len() < all);
    let alone = alone.flat_map(|part| [Cut::Loosened(part.clone()), Cut::Alone(part)]);
    alone.chain(parts().map(Cut::Without)).collect()
}

impl Cut {
    fn build(&self, switches: &[Switch]) -> Vec<Switch> {
        match self {
            Cut::Loosened(part) => {
                let loosen = |&switch| Switch { to: 0, ..switch };
                switches[part.clone()].iter().map(loosen).collect()
            }
            Cut::Alone(part) => switches[part.clone()].to_vec(),
            Cut::Without(part) => [&switches[..part.start], &switches[part.end..]].concat(),
        }
    }
}
