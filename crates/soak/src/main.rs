//! Hunts for hangs, losses and leaks. `cargo xtask soak` builds it with the scheduler's chaos on.
//!
//! | File | Job |
//! |---|---|
//! | `round` | One seed: a runtime, waves of tasks, and a shutdown in the middle of the last. |
//! | `acts`, `traffic` | What those tasks do, and check. |
//! | `ledger` | That each task ends exactly once. |
//! | `footprint` | That threads, descriptors and memory come back. |
//! | `alarm` | What is printed on a failure or a hang. |
//! | `scale` | The checks with many connections, tasks and runtimes. |

mod acts;
mod alarm;
mod footprint;
mod ledger;
mod round;
mod scale;
mod traffic;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use footprint::Footprint;

const USAGE: &str = "usage: cargo xtask soak [--seconds N] [--seed S] [--repeat] [--scale]";

/// How often a long run says how far it is.
const REPORT_EVERY: Duration = Duration::from_secs(60);

struct Options {
    duration: Duration,
    seed: u64,
    /// Run the first seed again and again. A seed fixes the work, and not the order of threads.
    repeat: bool,
    scale: bool,
}

fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Options, String> {
    let mut options: Options = Options {
        duration: Duration::from_secs(60),
        seed: fastrand::u64(..1 << 40),
        repeat: false,
        scale: false,
    };
    while let Some(flag) = arguments.next() {
        let mut number = || -> Result<u64, String> {
            let number: Option<u64> = arguments.next().and_then(|text| text.parse().ok());
            number.ok_or_else(|| format!("{flag} needs a whole number"))
        };
        match flag.as_str() {
            "--seconds" => options.duration = Duration::from_secs(number()?),
            "--seed" => options.seed = number()?,
            "--repeat" => options.repeat = true,
            "--scale" => options.scale = true,
            _ => return Err(format!("`{flag}` is no option")),
        }
    }
    Ok(options)
}

fn main() -> ExitCode {
    let options: Options = match parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(why) => {
            eprintln!("error: {why}\n{USAGE}");
            return ExitCode::FAILURE;
        }
    };
    alarm::install();
    match options.scale {
        true => scale::run(options.duration),
        false => soak(&options),
    }
    ExitCode::SUCCESS
}

fn soak(options: &Options) {
    println!("soaking from seed {}", options.seed);
    let (start, baseline): (Instant, Footprint) = (Instant::now(), Footprint::baseline());
    let mut report_at: Duration = REPORT_EVERY;
    let mut tickets: u64 = 0;
    for rounds in 1_u64.. {
        let step: u64 = if options.repeat { 0 } else { rounds - 1 };
        tickets += round::run(options.seed.wrapping_add(step));
        let after: Footprint = baseline.await_return();
        let elapsed: Duration = start.elapsed();
        if elapsed >= report_at.min(options.duration) {
            report_at += REPORT_EVERY;
            println!("{elapsed:.0?}: {rounds} runtimes, {tickets} tasks and closures; {after}");
        }
        if elapsed >= options.duration {
            return println!("no hang, loss or leak");
        }
    }
}
