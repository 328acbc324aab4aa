//! The programs in `shapes/`, each with several amounts of work for a poll.

use crate::options::{Options, Points};
use crate::rig::{Case, Figure};
use crate::shape::{self, Sample, Shape};
use crate::sides::{self, Side};
use crate::workload::{Kind, Unit};
use crate::{on_gmp, on_tokio, work};

pub fn cases(options: &Options) -> Result<Vec<Case>, String> {
    let steps = options.steps.unwrap_or_else(work::calibrate);
    println!("Steps in a µs: {steps:.0}.");
    let mut shapes = options.choose(on_gmp::shapes::ALL, |shape| shape.name)?;
    options.leave_aside(&mut shapes, |shape| shape.aside)?;
    let mut cases = Vec::new();
    for shape in shapes {
        assert!(shape.sweep.contains(&shape.point));
        cases.extend(points(shape, options).map(|micros| case(shape, micros, steps, options)));
    }
    if cases.is_empty() {
        return Err("none of those shapes has that --work; --help lists their sweeps".into());
    }
    Ok(cases)
}

/// The amounts of work that the options ask for.
fn points(shape: &Shape, options: &Options) -> impl Iterator<Item = u32> {
    (shape.sweep.iter().copied()).filter(|micros| match &options.points {
        Points::All => true,
        Points::Fixed => *micros == shape.point,
        Points::Listed(listed) => listed.contains(micros),
    })
}

fn case(shape: &Shape, micros: u32, steps: f64, options: &Options) -> Case {
    let (title, index) = match shape.judged {
        shape::Figure::Wall => ("wall time", 0),
        shape::Figure::Cpu => ("CPU time", 1),
        shape::Figure::P99 => ("p99", 2),
    };
    let figure = Figure {
        cpu: Some(1),
        kind: match micros == shape.point {
            true => Kind::Throughput,
            false => Kind::Cost,
        },
        target: shape.floor,
        aside: shape.aside,
        ..Figure::new(title, index, Unit::Nanoseconds)
    };
    let (work, steps) = (format!("--work={micros}"), format!("--steps={steps}"));
    let arguments = ["--shapes", "--aside", shape.name, &work, &steps];
    Case {
        name: format!("{} at {micros} µs", shape.name),
        sides: options.pair(),
        figures: vec![figure],
        sample: sides::in_this_program(options, arguments.map(String::from).into()),
    }
}

pub fn sample_here(options: &Options) -> Option<Vec<f64>> {
    let all = match options.sides[..] {
        [Side::Tokio] => on_tokio::shapes::ALL,
        [Side::Gmp] => on_gmp::shapes::ALL,
        _ => return None,
    };
    let shape = all.iter().find(|shape| options.filters == [shape.name])?;
    let [micros] = points(shape, options).collect::<Vec<_>>()[..] else {
        return None;
    };
    let steps = options.steps.unwrap_or_else(work::calibrate);
    let Sample { wall, cpu, p99 } = (shape.run)(shape.job(options.setup, micros, steps));
    Some(vec![wall, cpu, p99])
}
