//! Takes the samples of every suite: the sides take turns, and their order keeps changing.

use crate::options::Options;
use crate::report::{self, Row};
use crate::sides::Side;
use crate::workload::{Kind, Unit};

/// Takes one sample on a side, and gives its figures.
pub type Sampler = Box<dyn FnMut(Side) -> Result<Vec<f64>, String>>;

/// One program, with one setting.
pub struct Case {
    pub name: String,
    pub sides: Vec<Side>,
    pub figures: Vec<Figure>,
    pub sample: Sampler,
}

/// One line of the report.
#[derive(Clone, Copy)]
pub struct Figure {
    pub title: &'static str,
    /// Its place among a sample's figures.
    pub index: usize,
    /// That of the CPU time that goes with it.
    pub cpu: Option<usize>,
    pub unit: Unit,
    pub kind: Kind,
    /// The least median ratio, for a figure that has a target of its own.
    pub target: Option<f64>,
    /// Run only to judge a change, never to tune one.
    pub aside: bool,
}

impl Figure {
    /// One that counts for no mean.
    pub const fn new(title: &'static str, index: usize, unit: Unit) -> Figure {
        Figure {
            title,
            index,
            cpu: None,
            unit,
            kind: Kind::Cost,
            target: None,
            aside: false,
        }
    }
}

/// Measures the cases, and prints each row as soon as it has it.
pub fn run(cases: Vec<Case>, options: &Options) -> Result<Vec<Row>, String> {
    println!("{}", options.caption());
    report::print_heading(options.other());
    let mut rows = Vec::new();
    for mut case in cases {
        let samples = take_turns(&mut case, options.runs)?;
        for figure in &case.figures {
            let row = Row::new(&case.name, *figure, options.other(), &samples);
            report::print_row(&row);
            rows.push(row);
        }
    }
    report::print_summary(&rows, options.suite.mean());
    Ok(rows)
}

/// Each side's samples, in the order of the rounds.
fn take_turns(case: &mut Case, rounds: usize) -> Result<Vec<(Side, Vec<f64>)>, String> {
    let (mut order, mut samples) = (case.sides.clone(), Vec::new());
    for round in 0..rounds {
        for &side in &order {
            let failed = |cause| format!("{} on {}: {cause}", case.name, side.name());
            samples.push((side, (case.sample)(side).map_err(failed)?));
        }
        // Each side gets each place, and has different ones before it.
        match (round % 2, order.len()) {
            (_, 0) => {}
            (0, _) | (_, 2) => order.rotate_left(1),
            _ => order[1..].reverse(),
        }
    }
    Ok(samples)
}
