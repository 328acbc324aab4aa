//! The cases in `overload/`: slow polls that keep coming.

use crate::options::Options;
use crate::rig::{Case, Figure};
use crate::sides::{self, Side};
use crate::sustained::{self, Conditions};
use crate::workload::Unit;
use crate::{on_gmp, on_tokio, work};

const FIGURES: [Figure; 4] = [
    Figure::new("the quick ones' p99", 0, Unit::Nanoseconds),
    Figure::new("slow ones", 1, Unit::Rate),
    Figure::new("threads", 2, Unit::Count),
    Figure::new("peak memory", 3, Unit::Bytes),
];

pub fn cases(options: &Options) -> Result<Vec<Case>, String> {
    let steps = format!("--steps={}", options.steps.unwrap_or_else(work::calibrate));
    let case = |case: &sustained::Case| {
        let arguments = ["--overload", case.name, &steps].map(String::from);
        Case {
            name: case.name.into(),
            sides: options.pair(),
            figures: FIGURES.into(),
            sample: sides::in_this_program(options, arguments.into()),
        }
    };
    let chosen = options.choose(on_gmp::overload::ALL, |case| case.name)?;
    Ok(chosen.into_iter().map(case).collect())
}

pub fn sample_here(options: &Options) -> Option<Vec<f64>> {
    let all = match options.sides[..] {
        [Side::Tokio] => on_tokio::overload::ALL,
        [Side::Gmp] => on_gmp::overload::ALL,
        _ => return None,
    };
    let case = all.iter().find(|case| options.filters == [case.name])?;
    let steps = options.steps.unwrap_or_else(work::calibrate);
    Some((case.run)(Conditions::new(options.setup, steps)).0.into())
}
