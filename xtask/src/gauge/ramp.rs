//! `cargo xtask ramp`: how long it takes until a burst of tasks has put every idle worker to work.

use super::{Gauge, Run, SIDES, median, numbers};
use crate::Result;

/// The most that gmp may take, as a share of tokio's time, with a simulated core for each worker.
const TARGET: f64 = 0.5;

/// The same on the real cores. Where those are few they do the kernel's wakes one after another,
/// and bare threads that wake each other already take half of tokio's time.
const REAL_TARGET: f64 = 0.9;

/// The sides take turns so often on the real machine. The simulated one repeats itself.
const ROUNDS: usize = 3;

pub fn run(options: &[&str]) -> Result {
    let mut options = options.to_vec();
    let gauge = Gauge::build(&mut options)?;
    let machines = match options[..] {
        [] => &[("simulated", 1, TARGET), ("real", ROUNDS, REAL_TARGET)][..],
        ["--simulated"] => &[("simulated", 1, TARGET)],
        _ => return Err(format!("`{}` is no option", options.join(" ")).into()),
    };
    println!("machine    workers  tokio, µs   gmp, µs   ratio");
    let mut missed = Vec::new();
    for &(machine, rounds, target) in machines {
        for workers in [64, 192] {
            let mut times = [Vec::new(), Vec::new()];
            for (side, index) in SIDES.into_iter().zip(0..).cycle().take(2 * rounds) {
                times[index].extend(bursts(&gauge, side, machine, workers)?);
            }
            let [tokio, gmp] = times.map(median);
            let ratio = gmp as f64 / tokio as f64;
            println!("{machine:<10}{workers:>8}{tokio:>11}{gmp:>10}{ratio:>8.2}");
            if ratio > target {
                missed.push(format!("{target} with {workers} {machine} workers"));
            }
        }
    }
    match missed.is_empty() {
        true => Ok(()),
        false => Err(format!("gmp's share of tokio's time is over {}", missed.join(", ")).into()),
    }
}

fn bursts(gauge: &Gauge, side: &str, machine: &str, workers: usize) -> Result<Vec<u64>> {
    let run = Run {
        side,
        machine,
        workers: Some(workers),
        program: "ramp",
    };
    let mut command = gauge.command(&[], run);
    // The sleeps stand for computing on cores of their own, which nothing would retake.
    numbers(command.env("GMP_RETAKE", "never"), &gauge.folder(run)?)
}
