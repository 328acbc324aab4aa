//! Finds out about a seed that has failed, and says it.

use std::fmt::Write;

use anyhow::Result;

use super::run::{Failure, Outcome, Schedule, Test};
use super::{Plan, parallel, shrink};

/// How often a failing seed is run again.
pub const REPEATS: u64 = 10;

/// How many seeds have to pass on one thread, for a failure to be blamed on the workers.
const SEEDS_ON_ONE_THREAD: u64 = 20;

/// The most switches, and lines of the test's output, that are shown.
const MOST_SWITCHES: usize = 12;
const MOST_LINES: usize = 40;

/// How often `seed` fails again. Until it has, it runs alone, since copies can upset each other.
pub fn repeat(test: &Test, seed: u64) -> Result<u64> {
    let fails = || Ok(test.run(Schedule::Seed(seed))?.failure.is_some());
    let (first, tried) = parallel::find(1, REPEATS, |_| Ok(fails()?.then_some(())))?;
    let rest = vec![(); (REPEATS - tried) as usize];
    let rest = parallel::map(test.processes, &rest, |()| fails())?;
    Ok(rest.iter().filter(|&&it| it).count() as u64 + u64::from(first.is_some()))
}

/// For a test that fails as it is.
pub fn plain(test: &Test, failure: &Failure, outcome: &Outcome) -> String {
    let verdict = verdict(test, failure);
    let output = output(outcome);
    format!("{} fails without exploring: {verdict}{output}", test.name)
}

pub fn seed(
    test: &Test,
    plan: &Plan,
    options: &[&String],
    seed: u64,
    first: Outcome,
    repeats: u64,
) -> Result<String> {
    let failure = first.failure.clone().expect("the seed has failed");
    let of = match plan.replays {
        true => String::new(),
        false => format!(" of {}", plan.seeds.end()),
    };
    let verdict = verdict(test, &failure);
    let mut text = format!("{} fails on seed {seed}{of}: {verdict}", test.name);

    let switches = shrink::fewest(test, seed, &failure, first.switches.clone())?;
    let (explained, _) = parallel::find(1, 3, |_| {
        let outcome = test.run(Schedule::Explained(seed, &switches))?;
        Ok((outcome.failure.as_ref() == Some(&failure)).then_some(outcome))
    })?;
    text += &match &explained {
        Some(outcome) => story(outcome),
        None => indented(["its switches cannot be shown, since they did not make it fail again"]),
    };
    if first.is_widened && passes_on_one_thread(test, seed)? {
        text += "\n  It needs several workers, and the test has one thread. If that is all that \
                 this code will ever have,\n  add the test to `one-thread` under \
                 [package.metadata.gmp.explore] in Cargo.toml.";
    }
    let words = options.iter().copied().chain([&test.name]);
    let words = String::from_iter(words.map(|word| format!(" {}", quoted(word))));
    write!(text, "\n  again: cargo gmp test --seed {seed}{words}")?;
    write!(
        text,
        "\n  The seed failed again {} times in {REPEATS}.",
        repeats
    )?;
    if repeats < REPEATS {
        text += " Sockets, std's threads, locks and clock, and a HashMap's order do not repeat.";
    }
    let shown = explained.as_ref().unwrap_or(&first);
    text += &output(shown);
    if !shown.dump.is_empty() {
        write!(text, "\n  Its tasks:{}", indented(shown.dump.lines()))?;
    }
    Ok(text.replace(&format!(" {}/", plan.root.display()), " "))
}

fn passes_on_one_thread(test: &Test, seed: u64) -> Result<bool> {
    let (failure, _) = parallel::find(test.processes, SEEDS_ON_ONE_THREAD, |index| {
        Ok((test.run(Schedule::OneThread(seed.wrapping_add(index)))?).failure)
    })?;
    Ok(failure.is_none())
}

fn verdict(test: &Test, failure: &Failure) -> String {
    match failure {
        Failure::Exit(_, Some(place)) => format!("a panic at {place}"),
        Failure::Exit(status, None) => format!("it ended with {status}"),
        Failure::Hang => "no task can run".to_owned(),
        Failure::Limit => format!("it has not ended after {:.0?}", test.limit),
    }
}

fn story(outcome: &Outcome) -> String {
    let mut lines = Vec::from_iter(outcome.story.values().take(MOST_SWITCHES).cloned());
    match outcome.story.len() {
        0 => lines.push(
            "it needs no switch: each poll ran to its end, in the order of the wakes, with this \
             seed's choices for `select!`"
                .to_owned(),
        ),
        all if all > lines.len() => lines.push(format!("and {} more switches", all - lines.len())),
        _ => {}
    }
    indented(lines)
}

fn output(outcome: &Outcome) -> String {
    let lines = Vec::from_iter(outcome.own_lines());
    match lines.len().saturating_sub(MOST_LINES) {
        _ if lines.is_empty() => String::new(),
        0 => format!("\n  Its output:{}", indented(lines)),
        // A backtrace can push the panic's message out of the last lines.
        left_out => format!(
            "{}\n  The end of its output:{}",
            indented(outcome.panic_lines()),
            indented(&lines[left_out..])
        ),
    }
}

pub fn indented(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let indent = |line: &str| format!("\n    {line}").trim_end_matches(' ').to_owned();
    String::from_iter(lines.into_iter().map(|line| indent(line.as_ref())))
}

/// A word as a shell needs it.
fn quoted(word: &str) -> String {
    match word
        .chars()
        .all(|it| it.is_alphanumeric() || "-_=:,./@".contains(it))
    {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
