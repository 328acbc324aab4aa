//! The rows of `benches/programs`: tokio's API, and published libraries.

use std::process::Command;

use super::package::Built;
use crate::options::Options;
use crate::rig::{Case, Figure};
use crate::sides::{self, Side};
use crate::workload::{Kind, Unit};

/// The rows whose names start so make blocking calls on tokio.
const BLOCKING: [&str; 4] = ["fs/", "blocking/", "net/lookup", "io/copy-file"];

pub fn cases(
    program: &'static str,
    features: &[&str],
    options: &Options,
) -> Result<Vec<Case>, String> {
    let built = Built::new(
        "programs",
        &[&["--bin", program], features].concat(),
        options,
    )?;
    let list = sides::output(Command::new(built.program(Side::Gmp, program)).arg("--list"))?;
    let all = list
        .lines()
        .map(|line| parse(line).ok_or(format!("--list printed {line:?}")));
    let all = all.collect::<Result<Vec<_>, _>>()?;
    let mut chosen = options.choose(&all, |(name, _)| name)?;
    options.leave_aside(&mut chosen, |(_, figure)| figure.aside)?;
    let case = |&(name, figure): &(&str, Figure)| {
        let (built, setup) = (built.clone(), options.setup);
        let arguments = [
            name.into(),
            setup.procs.to_string(),
            setup.scale.to_string(),
        ];
        Case {
            name: name.into(),
            sides: options.pair(),
            figures: vec![figure],
            sample: Box::new(move |side| {
                sides::figures(Command::new(built.program(side, program)).args(&arguments))
            }),
        }
    };
    Ok(chosen.into_iter().map(case).collect())
}

fn parse(line: &str) -> Option<(&str, Figure)> {
    let [name, target, aside] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (title, index) = match name.contains("/p99-") {
        true => ("p99", 2),
        false => ("wall time", 0),
    };
    let figure = Figure {
        cpu: Some(1),
        kind: match name {
            _ if name.starts_with("hurt/") => Kind::Cost,
            _ if BLOCKING.iter().any(|it| name.starts_with(it)) => Kind::Blocking,
            _ => Kind::Throughput,
        },
        target: Some(target.parse().ok()?).filter(|target| *target > 0.0),
        aside: aside.parse().ok()?,
        ..Figure::new(title, index, Unit::Nanoseconds)
    };
    Some((name, figure))
}
