//! `cargo xtask lines`: finds the cache lines that all Ps write, though their tasks share nothing.
//!
//! valgrind's lackey logs every store of the program as it was built, so no atomic or lock can
//! bypass the check. `shared_lines.txt` lists the writers that are known, each with its reason.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Command;

use super::{Gauge, Run, in_parallel, numbers, require};
use crate::Result;

const KNOWN: &str = include_str!("shared_lines.txt");

const WORKLOADS: [&str; 7] = [
    "yields",
    "spawns",
    "channels",
    "timers",
    "sockets",
    "long-polls",
    "wakes-from-threads",
];

const PS: usize = 8;

/// All Ps but one, which may be in a long poll.
const SHARERS: usize = PS - 1;

const LINE_BYTES: u64 = 64;

/// The stores to one cache line.
#[derive(Default)]
struct Line {
    threads: BTreeSet<u32>,
    /// How many each instruction has made, by its address.
    stores: BTreeMap<u64, u64>,
}

/// What a place in the source stores to shared lines.
#[derive(Default)]
struct Writer {
    /// The lines, numbered from 1.
    lines: BTreeSet<usize>,
    /// In a millisecond of one P.
    stores: f64,
}

pub fn run(options: &[&str]) -> Result {
    require("valgrind", "valgrind")?;
    require("addr2line", "binutils")?;
    let mut workloads = options.to_vec();
    let gauge = Gauge::build(&mut workloads)?;
    if let Some(word) = workloads.iter().find(|word| !WORKLOADS.contains(word)) {
        return Err(format!("`{word}` is none of {}", WORKLOADS.join(", ")).into());
    }
    if workloads.is_empty() {
        workloads = WORKLOADS.into();
    }
    let findings = in_parallel(&workloads, |workload| trace(&gauge, workload))?;
    let mut unknown = 0;
    for (workload, writers) in workloads.iter().zip(findings) {
        match writers.is_empty() {
            true => println!("{workload}: no shared line"),
            false => {
                println!("{workload}: each P's stores in a millisecond, and the lines by number")
            }
        }
        for (place, Writer { lines, stores }) in writers {
            let is_known = (KNOWN.lines().filter_map(|entry| entry.split_once(" | ")))
                .any(|(of, start)| of == *workload && place.starts_with(start));
            let verdict = if is_known { "known" } else { "NEW" };
            let first = lines.first().copied().unwrap_or_default();
            let lines = match lines.len() - 1 {
                0 => format!("#{first}"),
                more => format!("#{first} +{more}"),
            };
            println!("  {verdict:<6}{stores:>6.1}  {lines:<8}{place}");
            unknown += u32::from(!is_known);
        }
    }
    match unknown {
        0 => Ok(()),
        _ => Err("all Ps write a line that xtask/src/gauge/shared_lines.txt does not list".into()),
    }
}

/// The places that store to shared lines.
fn trace(gauge: &Gauge, workload: &str) -> Result<BTreeMap<String, Writer>> {
    let run = Run {
        side: "gmp",
        machine: "traced",
        workers: Some(PS),
        program: &format!("lines/{workload}"),
    };
    let folder = gauge.folder(run)?;
    let valgrind = [
        "valgrind",
        "--tool=lackey",
        "--basic-counts=no",
        "--trace-mem=yes",
        "--trace-sched=yes",
        "--log-file=log",
    ];
    let printed = numbers(gauge.command(&valgrind, run).current_dir(&folder), &folder)?;
    let [load_address, micros] = printed[..] else {
        return Err("the gauge has not printed its address".into());
    };
    let lines = read_log(BufReader::new(File::open(folder.join("log"))?))?;
    // It has tens of megabytes.
    fs::remove_file(folder.join("log"))?;
    let threads: BTreeSet<_> = lines.values().flat_map(|line| &line.threads).collect();
    if threads.len() < PS {
        return Err(format!("{workload}: the log shows only {} threads", threads.len()).into());
    }

    let shared: Vec<_> = lines
        .values()
        .filter(|line| line.threads.len() >= SHARERS)
        .collect();
    let instructions = shared.iter().flat_map(|line| line.stores.keys().copied());
    let places = locate(gauge, instructions.collect(), load_address)?;
    let mut writers = BTreeMap::<String, Writer>::new();
    for (number, line) in (1..).zip(shared) {
        for (instruction, count) in &line.stores {
            let writer = writers.entry(places[instruction].clone()).or_default();
            writer.lines.insert(number);
            writer.stores += (1000 * count) as f64 / (micros * PS as u64) as f64;
        }
    }
    Ok(writers)
}

/// The stores between the program's `begin` and `end`, but for those inside its simulator.
fn read_log(log: impl BufRead) -> Result<BTreeMap<u64, Line>> {
    let address = |rest: &str| u64::from_str_radix(rest.split(',').next().unwrap_or(rest), 16);
    let mut lines = BTreeMap::<u64, Line>::new();
    let (mut begun, mut thread, mut in_simulator) = (false, 0, HashSet::new());
    let mut instruction = String::new();
    for entry in log.lines() {
        let entry = entry?;
        match entry.split_at_checked(3).unwrap_or_default() {
            ("I  ", _) => instruction = entry,
            (" L ", _) => {}
            (" S " | " M ", rest) => {
                if begun && !in_simulator.contains(&thread) {
                    let line = lines.entry(address(rest)? / LINE_BYTES).or_default();
                    line.threads.insert(thread);
                    *line.stores.entry(address(&instruction[3..])?).or_default() += 1;
                }
            }
            _ if entry.ends_with("** begin") => begun = true,
            _ if entry.ends_with("** end") => return Ok(lines),
            _ if entry.ends_with("** toggle") => {
                if !in_simulator.remove(&thread) {
                    in_simulator.insert(thread);
                }
            }
            _ => {
                if let Some((before, _)) = entry.split_once("]:  acquired lock") {
                    thread = before.rsplit('[').next().unwrap_or_default().parse()?;
                }
            }
        }
    }
    Err("valgrind's log ends early".into())
}

/// Where in the source each instruction is.
fn locate(
    gauge: &Gauge,
    instructions: BTreeSet<u64>,
    load_address: u64,
) -> Result<HashMap<u64, String>> {
    let offsets = instructions
        .iter()
        .map(|at| format!("{:x}", at.wrapping_sub(load_address)));
    let mut addr2line = Command::new("addr2line");
    addr2line.args(["--addresses", "--inlines", "--exe"]);
    let output = addr2line.arg(&gauge.0).args(offsets).output()?;
    let text = String::from_utf8(output.stdout)?;
    // Each answer is the address, and then a line for each inlined function, from the inside out.
    let places = text.split("\n0x").map(|answer| {
        let frames: Vec<_> = answer.lines().skip(1).collect();
        let says_little = |frame: &str| {
            let wrappers = ["/registry/", "/primitive.rs", "/spin_lock.rs"];
            is_in_std(frame) || wrappers.iter().any(|part| frame.contains(part))
        };
        let frame = frames.iter().find(|frame| !says_little(frame));
        let place = frame.or(frames.last()).and_then(|frame| describe(frame));
        place.unwrap_or_else(|| "the C library".into())
    });
    Ok(instructions.into_iter().zip(places).collect())
}

/// The compiler names std's files by their local path once `rust-src` is installed.
fn is_in_std(path: &str) -> bool {
    path.contains("/rustc/") || path.contains("/rustlib/src/")
}

/// Turns `PATH:LINE` into the file and the text of that line, which other edits do not change.
fn describe(frame: &str) -> Option<String> {
    let (path, number) = frame.rsplit_once(':')?;
    let (package, file) = path.rsplit_once("/src/")?;
    if is_in_std(path) {
        return Some(format!("std's {file}"));
    }
    let file = match package.contains("/registry/") {
        true => format!(
            "{}'s {file}",
            package.rsplit('/').next()?.rsplit_once('-')?.0
        ),
        false => file.into(),
    };
    let source = fs::read_to_string(path).unwrap_or_default();
    let index = number
        .parse::<usize>()
        .ok()
        .and_then(|number| number.checked_sub(1));
    let text = index.and_then(|index| source.lines().nth(index));
    Some(format!("{file}: {}", text.unwrap_or_default().trim()))
}

#[cfg(test)]
mod tests {
    use super::read_log;

    #[test]
    fn only_stores_that_are_measured_count_for_a_line() {
        let turn = |thread: u32, entries: &str| {
            format!("--7--   SCHED[{thread}]:  acquired lock (x)\nI  00000a00,4\n{entries}\n")
        };
        let log = [
            turn(1, " S 00001000,8\n**7** begin"),
            turn(2, " S 00001008,8\n**7** toggle"),
            turn(3, " M 00001030,4\n S 00001040,8"),
            turn(4, " L 00001000,8"),
            turn(2, " S 00001040,8\n**7** end"),
        ];
        let lines = read_log(log.concat().as_bytes()).unwrap();
        let threads = lines
            .values()
            .map(|line| Vec::from_iter(line.threads.clone()));
        assert_eq!(Vec::from_iter(threads), [vec![2, 3], vec![3]]);
    }
}
