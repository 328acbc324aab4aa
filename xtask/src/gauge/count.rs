//! `cargo xtask count`: the instructions of each hot operation, held to those in `counts.txt`.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Gauge, Run, SIDES, in_parallel, numbers, require};
use crate::{Result, cargo};

const RECORD: &str = "xtask/src/gauge/counts.txt";

/// Each operation, and the numbers of workers at which it is counted.
const OPERATIONS: &[(&str, &[usize])] = &[
    ("spawn-join", &[1]),
    ("spawn-join-after-long-poll", &[1]),
    ("spawn-join-one", &[1]),
    ("yield", &[1]),
    ("mutex", &[1]),
    ("ping-pong", &[1, 2, 64, 256]),
    ("wake", &[2, 64, 256]),
    ("socket", &[2, 64, 256]),
    ("timer", &[2, 64, 256]),
];

/// How far a count may be from its record, up or down: with the same compiler, and with another.
const TOLERANCE: f64 = 0.03;
const TOLERANCE_ACROSS_COMPILERS: f64 = 0.15;

/// For one operation, over all threads.
struct Count {
    instructions: f64,
    /// Those of them that lock the bus.
    locked: f64,
    /// callgrind's file.
    profile: PathBuf,
}

pub fn run(options: &[&str]) -> Result {
    require("valgrind", "valgrind")?;
    let mut words = options.to_vec();
    let gauge = Gauge::build(&mut words)?;
    let mut take = |flag: &str| {
        let before = words.len();
        words.retain(|word| *word != flag);
        words.len() < before
    };
    let (record, profile) = (take("--record"), take("--profile"));
    if record && options.len() > 1 {
        return Err(
            "--record counts everything on this checkout, and takes no other option".into(),
        );
    }
    let rows = chosen_rows(&words)?;
    let jobs: Vec<_> = rows
        .iter()
        .flat_map(|row| SIDES.map(|side| (*row, side)))
        .collect();
    let counts = in_parallel(&jobs, |(row, side)| count(&gauge, *row, side))?;

    let mut table = format!("# {}\n", compiler()?);
    let heading = ["tokio", "locked", "gmp", "locked"].map(|word| format!("{word:>8}"));
    writeln!(table, "{:<32}{}", "# operation@workers", heading.concat())?;
    for ((operation, workers), sides) in rows.iter().zip(counts.chunks(2)) {
        write!(table, "{:<32}", format!("{operation}@{workers}"))?;
        for side in sides {
            write!(table, "{:>8.0}{:>8.1}", side.instructions, side.locked)?;
        }
        writeln!(table)?;
    }
    print!("{table}");
    if profile {
        for sides in counts.chunks(2) {
            // It comes with valgrind.
            let mut annotate = Command::new("callgrind_annotate");
            annotate.args(["--auto=no", "--threshold=97"]);
            annotate.arg(&sides[1].profile).status()?;
        }
        return Ok(());
    }
    let path = cargo::root().join(RECORD);
    match record {
        true => Ok(fs::write(path, table)?),
        false => compare(&table, &fs::read_to_string(path)?),
    }
}

/// Each word is an operation, with or without `@WORKERS`. No word chooses all.
fn chosen_rows(words: &[&str]) -> Result<Vec<(&'static str, usize)>> {
    let mut rows = Vec::new();
    let all: Vec<_> = OPERATIONS.iter().map(|(name, _)| *name).collect();
    for word in if words.is_empty() { &all[..] } else { words } {
        let (name, only) = word.split_once('@').unwrap_or((word, ""));
        let found = OPERATIONS.iter().find(|(other, _)| *other == name);
        let unknown = || format!("`{name}` is none of {}", all.join(", "));
        let (name, usual) = found.ok_or_else(unknown)?;
        match only.parse() {
            Ok(workers @ 1..=1024) => rows.push((*name, workers)),
            _ if only.is_empty() => rows.extend(usual.iter().map(|workers| (*name, *workers))),
            _ => return Err(format!("`{word}` needs from 1 to 1024 workers after its @").into()),
        }
    }
    Ok(rows)
}

fn count(gauge: &Gauge, (operation, workers): (&str, usize), side: &str) -> Result<Count> {
    let run = Run {
        side,
        machine: "counted",
        workers: Some(workers),
        program: &format!("count/{operation}"),
    };
    let folder = gauge.folder(run)?;
    let valgrind = [
        "valgrind",
        "--tool=callgrind",
        "--collect-bus=yes",
        "--max-threads=1100",
        "--callgrind-out-file=callgrind",
    ];
    let printed = numbers(gauge.command(&valgrind, run).current_dir(&folder), &folder)?;
    let operations = *printed.first().ok_or("the gauge has printed nothing")? as f64;
    // The first dump is the one that the program has asked for.
    let profile = folder.join("callgrind.1");
    let text = fs::read_to_string(&profile)?;
    let totals = text.lines().find_map(|line| line.strip_prefix("totals:"));
    let totals = totals.ok_or("callgrind has written no totals")?;
    let mut each = totals.split_whitespace().flat_map(str::parse::<f64>);
    let mut next = || each.next().unwrap_or_default() / operations;
    Ok(Count {
        instructions: next(),
        locked: next(),
        profile,
    })
}

fn compiler() -> Result<String> {
    let output = Command::new("rustc").arg("--version").output()?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Holds each side's instructions in `table` to those in `record`, which has the same form.
fn compare(table: &str, record: &str) -> Result {
    let tolerance = match table.lines().next() == record.lines().next() {
        true => TOLERANCE,
        false => TOLERANCE_ACROSS_COMPILERS,
    };
    let mut strays = String::new();
    for (name, counts) in rows_of(table) {
        let Some((_, recorded)) = rows_of(record).find(|(other, _)| *other == name) else {
            println!("{name} has no record");
            continue;
        };
        for ((side, now), then) in SIDES.iter().zip(counts).zip(recorded) {
            let change = now / then - 1.0;
            if change.abs() > tolerance {
                let percent = 100.0 * change;
                writeln!(
                    strays,
                    "  {name} on {side}: {now}, was {then} ({percent:+.0}%)"
                )?;
            }
        }
    }
    match strays.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "these counts have moved:\n{strays}`cargo xtask count NAME --profile` shows where the \
             instructions go, and `cargo xtask count --record` accepts them"
        )
        .into()),
    }
}

/// Each row's name, and its instructions on each side.
fn rows_of(table: &str) -> impl Iterator<Item = (&str, Vec<f64>)> {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((
            words.next()?,
            words.step_by(2).flat_map(str::parse).collect(),
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn a_count_may_move_by_a_few_percent_and_by_more_under_another_compiler() {
        let holds = |compiler: &str, gmp: u32| {
            let table = format!("# {compiler}\nyield@1 600 6.0 {gmp} 9.0\n");
            compare(&table, "# rustc 1\nyield@1 600 6.0 1000 5.0\n").is_ok()
        };
        assert!(holds("rustc 1", 1020) && holds("rustc 2", 1100));
        assert!(!holds("rustc 1", 1040) && !holds("rustc 1", 960) && !holds("rustc 2", 1200));
    }
}
