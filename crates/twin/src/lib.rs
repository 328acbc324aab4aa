//! Runs seeded random programs on gmp and on tokio, and compares what they log.
//!
//! Both logs include what the shutdown drops, which closures have run, and what the files hold. A
//! difference counts if five runs of tokio agree. The programs use no sockets, signals or child
//! processes. They avoid gmp's documented differences, and what tokio leaves to chance: `select!`
//! without `biased`, several receivers of one `watch`, the order of drops at shutdown, and the turn
//! of a wake from another thread.
//!
//! | File | Job |
//! |---|---|
//! | `program` | What a program is, and how it is printed. |
//! | `vocabulary`, `generate` | Which steps may stand where, and the program of a seed. |
//! | `interpreter` | What each step does. `on_gmp` and `on_tokio` compile it once each. |
//! | `log` | What a run writes, and when two logs agree. |
//! | `compare` | Runs a program on both sides, each in a process of its own. |
//! | `shrink` | Makes a program smaller while it still shows a difference. |

#![cfg(unix)]

mod compare;
mod generate;
mod log;
mod on_gmp;
mod on_tokio;
mod program;
mod shrink;
mod vocabulary;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use compare::Verdict;
use program::Program;

const USAGE: &str = "usage: cargo xtask twin [--seconds N] [--seed S] [--only paused|real] \
                     [--explore N] [--keep-going] [--gmp FOLDER]";

/// A run that takes this long has hung. The slowest take about a second.
const HANG_SECONDS: u32 = 20;

struct Options {
    duration: Duration,
    seed: u64,
    /// Pass over the seeds whose clock is not paused, or those whose clock is.
    only_paused: Option<bool>,
    /// Run gmp's side under so many of its explorer's seeds.
    schedules: Option<u64>,
    keep_going: bool,
}

fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Options, String> {
    let mut options = Options {
        duration: Duration::from_secs(60),
        seed: fastrand::u64(..1 << 40),
        only_paused: None,
        schedules: None,
        keep_going: false,
    };
    while let Some(flag) = arguments.next() {
        let mut value = || arguments.next().unwrap_or_default();
        let no_number = |_| format!("{flag} needs a whole number");
        match flag.as_str() {
            "--seconds" => {
                options.duration = Duration::from_secs(value().parse().map_err(no_number)?);
            }
            "--seed" => options.seed = value().parse().map_err(no_number)?,
            "--only" => match value().as_str() {
                "paused" => options.only_paused = Some(true),
                "real" => options.only_paused = Some(false),
                _ => return Err("--only needs `paused` or `real`".into()),
            },
            "--explore" => options.schedules = Some(value().parse().map_err(no_number)?),
            "--keep-going" => options.keep_going = true,
            _ => return Err(format!("`{flag}` is no option")),
        }
    }
    if let Some(schedules) = options.schedules {
        if schedules == 0 || options.only_paused == Some(true) {
            return Err("--explore needs a number above 0, and the real clock".into());
        }
        // The log of a program on a paused clock depends on its order.
        options.only_paused = Some(false);
    }
    Ok(options)
}

/// Runs the command. The process must have no other thread, since it forks.
pub fn main() -> ExitCode {
    match parse(std::env::args().skip(1)) {
        Ok(options) if search(&options) == 0 => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(why) => {
            eprintln!("error: {why}\n{USAGE}");
            ExitCode::FAILURE
        }
    }
}

/// Counts up from the first seed until time is up. Returns the number of differences.
fn search(options: &Options) -> u32 {
    println!("comparing from seed {}", options.seed);
    let start = Instant::now();
    let (mut paused, mut real, mut unsteady, mut differences) = (0, 0, 0, 0);
    let mut next_seed = options.seed;
    loop {
        let seed = next_seed;
        next_seed = seed.wrapping_add(1);
        let program = generate::program(seed);
        let is_paused = program.setup.is_paused();
        if options.only_paused == Some(!is_paused) {
            continue;
        }
        *(if is_paused { &mut paused } else { &mut real }) += 1;
        match compare::sides(&program, options.schedules, HANG_SECONDS) {
            Verdict::Same => {}
            Verdict::Unsteady(why) => {
                println!("seed {seed} is passed over: {why}");
                if options.duration.is_zero() {
                    print!("{program}");
                }
                unsteady += 1;
            }
            Verdict::Differs(difference) => {
                report(seed, options.schedules, program, difference);
                differences += 1;
            }
        }
        if start.elapsed() >= options.duration || (differences > 0 && !options.keep_going) {
            break;
        }
    }
    println!(
        "{paused} programs on a paused clock and {real} on the real one: {differences} differ, \
         {unsteady} passed over. The next seed is {next_seed}."
    );
    differences
}

fn report(seed: u64, schedules: Option<u64>, program: Program, difference: String) {
    let explore = schedules.map_or_else(String::new, |it| format!(" --explore {it}"));
    println!("\nseed {seed} differs: cargo xtask twin --seed {seed} --seconds 0{explore}");
    let (program, difference) = shrink::smallest(program, difference, |candidate| {
        match compare::sides(candidate, schedules, shrink::HANG_SECONDS) {
            Verdict::Differs(difference) => Some(difference),
            Verdict::Same | Verdict::Unsteady(_) => None,
        }
    });
    println!("{program}{difference}");
}
