//! The command line.

use std::time::Duration;

use crate::named;

pub const USAGE: &str = "usage: cargo xtask twin --load [--seconds N] [--seed S] [--keep-going] \
    [--shrink SECONDS] [--named] [--show CASE]... [--list N] [--smoke] [--tokio] [--gmp FOLDER]";

pub enum Job {
    /// Counts up from the seed until time is up.
    Search,
    /// Runs each of these cases once, and prints its figures.
    Show(Vec<String>),
    /// Prints the services of so many seeds, and runs none.
    List(u64),
    /// Sees that every kind of part runs on both sides, and judges no time.
    Smoke,
}

pub struct Options {
    pub job: Job,
    pub duration: Duration,
    pub seed: u64,
    pub keep_going: bool,
    /// How long to go on shrinking each service that breaks a bound.
    pub shrink: Duration,
    /// The runtime that is held against tokio.
    pub side: &'static str,
}

pub fn parse(arguments: &[&str]) -> Result<Options, String> {
    let mut options = Options {
        job: Job::Search,
        duration: Duration::from_secs(60),
        seed: fastrand::u64(..1 << 32),
        keep_going: false,
        shrink: Duration::from_secs(120),
        side: "gmp",
    };
    let mut shown = Vec::new();
    let mut arguments = arguments.iter().copied();
    while let Some(flag) = arguments.next() {
        let mut number = || {
            let value = arguments.next().and_then(|value| value.parse().ok());
            value.ok_or_else(|| format!("{flag} needs a whole number"))
        };
        match flag {
            "--seconds" => options.duration = Duration::from_secs(number()?),
            "--shrink" => options.shrink = Duration::from_secs(number()?),
            "--seed" => options.seed = number()?,
            "--list" => options.job = Job::List(number()?),
            "--smoke" => options.job = Job::Smoke,
            "--keep-going" => options.keep_going = true,
            "--tokio" => options.side = "tokio",
            "--named" => shown.extend(named::all().iter().map(|it| it.name.to_owned())),
            "--show" => shown.push(arguments.next().ok_or("--show needs a case")?.to_owned()),
            _ => return Err(format!("`{flag}` is no option")),
        }
    }
    if !shown.is_empty() {
        options.job = Job::Show(shown);
    }
    Ok(options)
}
