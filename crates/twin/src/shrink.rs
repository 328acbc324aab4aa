//! Makes a program smaller, one edit at a time, while it still shows a difference.
//!
//! No edit puts a step inside another, so a program that does not depend on the order of tasks
//! stays that way.

use std::time::{Duration, Instant};

use crate::program::{Op, Program, Step};

/// While shrinking, a run that takes this long counts as hung. Every edit that keeps a hang costs
/// this much.
pub const HANG_SECONDS: u32 = 3;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// `differs` describes the difference that a program shows, if any.
pub fn smallest(
    mut program: Program,
    mut difference: String,
    mut differs: impl FnMut(&Program) -> Option<String>,
) -> (Program, String) {
    let start = Instant::now();
    let mut candidates = edits(&program);
    let (mut next, mut refused) = (0, 0);
    while refused < candidates.len() && start.elapsed() < TIME_LIMIT {
        next %= candidates.len();
        if let Some(found) = differs(&candidates[next]) {
            (program, difference) = (candidates.swap_remove(next), found);
            (candidates, refused) = (edits(&program), 0);
        } else {
            (next, refused) = (next + 1, refused + 1);
        }
    }
    (program, difference)
}

/// Every program that is one edit smaller.
fn edits(program: &Program) -> Vec<Program> {
    let mut setups = [program.setup; 4];
    setups[0].capacity = 1;
    setups[1].event_interval = None;
    setups[2].blocking_threads = 512;
    setups[3].neighbours = program.setup.neighbours.saturating_sub(1);
    let setups = setups.into_iter().filter(|setup| *setup != program.setup);
    (edits_of_list(&program.steps).into_iter())
        .map(|steps| (program.setup, steps))
        .chain(setups.map(|setup| (setup, program.steps.clone())))
        .map(|(setup, steps)| Program { setup, steps })
        .collect()
}

fn edits_of_list(steps: &[Step]) -> Vec<Vec<Step>> {
    let replace = |at: usize, with: &[Step]| [&steps[..at], with, &steps[at + 1..]].concat();
    let mut lists: Vec<_> = (0..steps.len()).map(|at| replace(at, &[])).collect();
    for (at, step) in steps.iter().enumerate() {
        if !step.body.is_empty() && !matches!(step.op, Op::Root(_)) {
            lists.push(replace(at, &step.body));
        }
        lists.extend(edits_of_step(step).into_iter().map(|to| replace(at, &[to])));
    }
    lists
}

fn edits_of_step(step: &Step) -> Vec<Step> {
    let with = |object, amount, body| Step {
        object,
        amount,
        body,
        ..*step
    };
    let bodies = edits_of_list(&step.body).into_iter();
    let mut steps: Vec<_> = bodies
        .map(|body| with(step.object, step.amount, body))
        .collect();
    if step.amount > 0 {
        steps.push(with(step.object, step.amount / 2, step.body.clone()));
    }
    if step.object > 0 {
        steps.push(with(0, step.amount, step.body.clone()));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate;
    use crate::program::Flow;

    #[test]
    fn only_the_step_that_matters_is_left() {
        let culprit = format!("{:?}", Op::from(Flow::Select));
        let differs =
            |program: &Program| Some(program.to_string()).filter(|p| p.contains(&culprit));
        let guilty = (0..)
            .map(generate::program)
            .filter(|p| differs(p).is_some());
        for program in guilty.take(10) {
            let (small, _) = smallest(program, String::new(), differs);
            let [root] = &small.steps[..] else {
                panic!("{small}")
            };
            assert!(
                matches!(&root.body[..], [only] if only.body.is_empty()),
                "{small}"
            );
        }
    }
}
