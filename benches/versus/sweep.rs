//! Runs the shapes: each point of a sweep in pairs of samples, one on each side.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::options::{Options, Points};
use crate::scorecard::{self, Point};
use crate::shape::{Sample, Shape};
use crate::sides::{self, Side};
use crate::{on_gmp, on_tokio, work};

pub fn run(options: &Options) -> Result<(), String> {
    let steps = options.steps.unwrap_or_else(work::calibrate);
    let chosen = choose(options)?;
    if options.here {
        return run_here(options, &chosen, steps);
    }
    let this = env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let other = match &options.baseline {
        Some(program) => (program.as_path(), Side::Gmp),
        None => (this.as_path(), Side::Tokio),
    };

    println!("{} Steps in a µs: {steps:.0}.", options.caption());
    scorecard::print_heading(if options.baseline.is_some() {
        "baseline"
    } else {
        "tokio"
    });
    let mut points = Vec::new();
    for (shape, micros) in chosen {
        let sample =
            |(program, side)| sample_in_child(program, side, shape, micros, steps, options);
        let mut pairs = Vec::new();
        for round in 0..options.runs {
            pairs.push(if round % 2 == 0 {
                (sample(other)?, sample((&this, Side::Gmp))?)
            } else {
                let ours = sample((&this, Side::Gmp))?;
                (sample(other)?, ours)
            });
        }
        let point = Point {
            shape,
            micros,
            pairs,
        };
        scorecard::print_point(&point);
        points.push(point);
    }
    scorecard::print_summary(&points, on_gmp::shapes::ALL.len());
    Ok(())
}

/// The shapes that the options ask for, once for each amount of work.
fn choose(options: &Options) -> Result<Vec<(&'static Shape, u32)>, String> {
    let mut shapes = options.choose(on_gmp::shapes::ALL, |shape| shape.name)?;
    shapes.retain(|shape| options.aside || !shape.aside);
    if shapes.is_empty() {
        return Err("those shapes are kept aside; to judge a change by them, add --aside".into());
    }
    let mut chosen = Vec::new();
    for shape in shapes {
        assert!(shape.sweep.contains(&shape.point));
        let wanted = shape.sweep.iter().filter(|&micros| match &options.points {
            Points::All => true,
            Points::Fixed => *micros == shape.point,
            Points::Listed(listed) => listed.contains(micros),
        });
        chosen.extend(wanted.map(|&micros| (shape, micros)));
    }
    if chosen.is_empty() {
        return Err("none of those shapes has that --work; --help lists their sweeps".into());
    }
    Ok(chosen)
}

fn sample_in_child(
    program: &Path,
    side: Side,
    shape: &Shape,
    micros: u32,
    steps: f64,
    options: &Options,
) -> Result<Sample, String> {
    let mut command = Command::new(program);
    command.args(["--bench", "--shapes", "--aside", "--here", shape.name]);
    command.args(["--only", side.name(), "--work", &micros.to_string()]);
    command.args(["--steps", &steps.to_string()]);
    command.args(options.setup.arguments());
    let failed = |cause| format!("{} at {micros} µs on {}: {cause}", shape.name, side.name());
    match sides::figures(command.stderr(Stdio::inherit())).map_err(failed)?[..] {
        [wall, cpu, p99] => Ok(Sample { wall, cpu, p99 }),
        _ => Err(failed("did not print three figures".into())),
    }
}

/// Takes one sample in this process, and prints its figures, one a line.
fn run_here(options: &Options, chosen: &[(&Shape, u32)], steps: f64) -> Result<(), String> {
    let usage = "--here takes --only with tokio or gmp, one shape's full name, and one --work";
    let all = match options.sides[..] {
        [Side::Tokio] => on_tokio::shapes::ALL,
        [Side::Gmp] => on_gmp::shapes::ALL,
        _ => return Err(usage.into()),
    };
    let named = |shape: &Shape| options.filters == [shape.name];
    let shape = all.iter().find(|shape| named(shape)).ok_or(usage)?;
    let points: Vec<_> = chosen.iter().filter(|(shape, _)| named(shape)).collect();
    let [&(_, micros)] = points[..] else {
        return Err(usage.into());
    };
    crate::start_watchdog(options.setup);
    let Sample { wall, cpu, p99 } = (shape.run)(shape.job(options.setup, micros, steps));
    println!("{wall}\n{cpu}\n{p99}");
    Ok(())
}
