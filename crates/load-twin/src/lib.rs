//! Runs seeded random services under load on gmp and on tokio, and holds gmp to the bounds.
//!
//! | File | Job |
//! |---|---|
//! | `service` | What a service is, and how it is printed. |
//! | `generate`, `named` | The service of a seed, and the fixed ones. |
//! | `interpreter` | Runs a service. `on_gmp` and `on_tokio` compile it once each. |
//! | `outside` | The threads that send messages, and the backend. |
//! | `ledger`, `figures` | Measuring a run, and what comes of it. |
//! | `bounds` | When one run has fared too much worse than another. |
//! | `trial` | Runs a service on both sides, each in a process of its own. |
//! | `shrink` | The smaller services to try once a bound is broken. |

#![cfg(target_os = "linux")]

mod bounds;
mod figures;
mod generate;
mod ledger;
mod machine;
mod named;
mod on_gmp;
mod on_tokio;
mod options;
mod outside;
mod service;
mod shrink;
mod trial;

use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use bounds::Claim;
use machine::Cores;
use options::{Job, Options};
use trial::{Case, Trial};

pub fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        [trial::CHILD, side, name] => trial::child(side, name),
        _ => options::parse(&arguments)
            .map_err(|why| format!("{why}\n{}", options::USAGE))
            .and_then(run),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            eprintln!("error: {why}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<(), String> {
    let cores = Cores::claim().map_err(|error| format!("cannot choose cores: {error}"))?;
    let twin = Twin { options, cores };
    match &twin.options.job {
        Job::Search => twin.search(),
        Job::Show(names) => twin.show(names),
        Job::Smoke => twin.smoke(),
        Job::List(count) => {
            for seed in (twin.options.seed..).take(*count as usize) {
                print!("seed {seed}\n{}", generate::service(seed));
            }
            Ok(())
        }
    }
}

struct Twin {
    options: Options,
    cores: Cores,
}

/// What came of one seed.
enum Verdict {
    Holds,
    /// A bound was broken in one trial, and held in the next.
    BrokenOnce,
    /// Other processes took too much of the machine to tell.
    Disturbed,
    Broken(Claim, Box<Trial>),
}

impl Twin {
    fn trial(&self, case: &Case) -> Result<Trial, String> {
        Trial::run(case, self.options.side, &self.cores)
    }

    fn search(&self) -> Result<(), String> {
        let (start, mut seed) = (Instant::now(), self.options.seed);
        let (mut held, mut once, mut disturbed, mut broken) = (0, 0, 0, 0);
        println!(
            "holding {} to the bounds from seed {seed}",
            self.options.side
        );
        loop {
            let case = Case::from_name(&seed.to_string())?;
            match self.judge(&case)? {
                Verdict::Holds => held += 1,
                Verdict::BrokenOnce => once += 1,
                Verdict::Disturbed => disturbed += 1,
                Verdict::Broken(claim, trial) => {
                    broken += 1;
                    self.shrink_and_report(case, claim, *trial)?;
                }
            }
            seed = seed.wrapping_add(1);
            let stop = broken > 0 && !self.options.keep_going;
            if stop || start.elapsed() >= self.options.duration {
                break;
            }
        }
        println!(
            "{held} services kept the bounds, {once} broke one only once, {broken} broke one twice \
             running, and {disturbed} were passed over on a busy machine. The next seed is {seed}."
        );
        match (broken, held + once) {
            (1.., _) => Err("a bound is broken".into()),
            (_, 0) => Err("nothing was judged: stop what else is running".into()),
            _ => Ok(()),
        }
    }

    /// A broken bound is tried again even on a busy machine, which could otherwise hide a fault.
    fn judge(&self, case: &Case) -> Result<Verdict, String> {
        let first = self.trial(case)?;
        let breaches = first.breaches();
        for (_, how) in &breaches {
            let percent = 100.0 * first.others;
            println!("seed {}: {how} (others took {percent:.0}%)", case.name);
        }
        if breaches.is_empty() {
            return Ok(match first.was_disturbed() {
                true => Verdict::Disturbed,
                false => Verdict::Holds,
            });
        }
        let second = self.trial(case)?;
        let mut again = second.breaches().into_iter().map(|(claim, _)| claim);
        let twice = again.find(|claim| breaches.iter().any(|(first, _)| first == claim));
        Ok(match twice {
            Some(claim) => Verdict::Broken(claim, Box::new(second)),
            None => Verdict::BrokenOnce,
        })
    }

    /// Keeps each edit after which `claim` is still broken, until none is or time is up.
    fn shrink_and_report(&self, case: Case, claim: Claim, trial: Trial) -> Result<(), String> {
        let deadline = Instant::now() + self.options.shrink;
        let mut smallest = (case, trial);
        let mut edits = smallest.0.edits().into_iter();
        while let Some(case) = edits.next().filter(|_| Instant::now() < deadline) {
            let trial = self.trial(&case)?;
            if !trial.was_disturbed() && trial.breaches().iter().any(|(it, _)| *it == claim) {
                edits = case.edits().into_iter();
                smallest = (case, trial);
            }
        }
        let (case, trial) = smallest;
        println!(
            "\nBroken twice running: cargo xtask twin --load --show {}",
            case.name
        );
        report(&case, &trial);
        Ok(())
    }

    fn show(&self, names: &[String]) -> Result<(), String> {
        let cases = names.iter().map(|name| Case::from_name(name));
        let mut broken = Vec::new();
        for case in cases.collect::<Result<Vec<_>, _>>()? {
            println!("{}", case.name);
            let trial = self.trial(&case)?;
            report(&case, &trial);
            if !trial.breaches().is_empty() {
                broken.push(case.name);
            }
        }
        match broken.is_empty() {
            true => Ok(()),
            false => Err(format!("a bound is broken by {}", broken.join(", "))),
        }
    }

    /// Nothing here goes by time, so the services run all at once.
    fn smoke(&self) -> Result<(), String> {
        let cases = generate::smoke_seeds().into_iter();
        let cases: Result<Vec<_>, _> = cases.map(|it| Case::from_name(&it.to_string())).collect();
        let cases = cases?;
        let check = |case: &Case| match self.trial(case)?.both_served_messages() {
            true => Ok(()),
            false => Err(format!("seed {} has served no message", case.name)),
        };
        thread::scope(|scope| {
            let start = |case| scope.spawn(move || check(case));
            let runs: Vec<_> = cases.iter().map(start).collect();
            runs.into_iter()
                .try_for_each(|run| run.join().expect("a trial has panicked"))
        })?;
        println!("{} services ran on both sides", cases.len());
        Ok(())
    }
}

fn report(case: &Case, trial: &Trial) {
    print!("{}{trial}", case.service);
    for (_, how) in trial.breaches() {
        println!("    BROKEN: {how}");
    }
    println!();
}
