//! A CPU profile, as a process sends it, and the three forms in which it is shown.
//!
//! `src/inspect/attach/profile.rs` in gmp lists the lines.

mod flame_graph;
mod pprof;
mod summary;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};

use crate::attach::plain;

/// The most that is kept of a process's answer. A stack that comes again takes no more.
const MOST_BYTES: usize = 1 << 30;

/// Frames of one stack beyond so many are left out.
const MOST_FRAMES: usize = 4096;

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    User,
    Dependency,
    /// gmp, std or the C library.
    Runtime,
}

/// Its texts have no control characters. Those that are not known are empty.
#[derive(PartialEq, Eq, Hash)]
struct Frame {
    owner: Owner,
    /// Its crate or library.
    origin: String,
    function: String,
    file: String,
    line: u32,
}

/// The samples that have one task label, stack and thread.
struct Stack<'a> {
    /// A task's name, or else its spawn site.
    task: &'a str,
    /// The innermost first.
    frames: Vec<&'a Frame>,
    samples: u64,
    nanos: f64,
}

#[derive(Default)]
pub struct Profile {
    /// Their count, by task label, the numbers of the addresses, and thread.
    samples: BTreeMap<(String, Vec<u32>, u32), u64>,
    /// Each thread's samples, and the nanoseconds that they share evenly. On a crowded machine they
    /// come at odd intervals, and to weigh each by its own would let a few decide the result. In a
    /// float, no process can make a sum overflow.
    threads: HashMap<u32, (u64, f64)>,
    frames: HashMap<u32, Vec<Frame>>,
    pub notes: Vec<String>,
    kept_bytes: usize,
}

impl Profile {
    /// Takes one line, without its newline.
    pub fn add(&mut self, line: &str) -> Result<()> {
        let fields = Vec::from_iter(line.split('\t').map(plain));
        let is_kept = self.try_add(&Vec::from_iter(fields.iter().map(String::as_str)));
        if is_kept.context("it has sent a line that this cargo-gmp does not know")? {
            self.kept_bytes += fields.iter().map(|it| it.len() + 32).sum::<usize>();
        }
        ensure!(
            self.kept_bytes <= MOST_BYTES,
            "its stacks take more than 1 GiB. Ask for fewer --seconds"
        );
        Ok(())
    }

    /// Tells whether the line takes memory.
    fn try_add(&mut self, fields: &[&str]) -> Option<bool> {
        match *fields {
            ["sample", thread, nanos, task, ref addresses @ ..] => {
                let thread = thread.parse().ok()?;
                let (samples, time) = self.threads.entry(thread).or_default();
                (*samples, *time) = (*samples + 1, *time + nanos.parse::<u64>().ok()? as f64);
                let addresses = addresses.iter().map(|it| it.parse().ok());
                let key = (task.to_owned(), addresses.collect::<Option<_>>()?, thread);
                let count = self.samples.entry(key).or_default();
                *count += 1;
                return Some(*count == 1);
            }
            ["frame", address, owner, origin, function, file, line] => {
                let frames = self.frames.entry(address.parse().ok()?).or_default();
                frames.push(Frame {
                    owner: match owner {
                        "own" => Owner::User,
                        "dependency" => Owner::Dependency,
                        _ => Owner::Runtime,
                    },
                    origin: origin.to_owned(),
                    function: function.to_owned(),
                    file: file.to_owned(),
                    line: line.parse().ok()?,
                });
            }
            ["note", text] => self.notes.push(text.to_owned()),
            _ => return None,
        }
        Some(true)
    }

    /// The CPU time that the samples stand for.
    pub fn seconds(&self) -> f64 {
        self.threads.values().map(|it| it.1).sum::<f64>() / 1e9
    }

    /// Frames of the runtime are left out, but for those inside the innermost other frame. They
    /// tell an allocation or a system call from the caller's own work.
    fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.samples.iter().map(|(key, &samples)| {
            let ((task, addresses, _), (all_samples, time)) = (key, self.threads[&key.2]);
            let all = addresses.iter().filter_map(|it| self.frames.get(it));
            let mut is_innermost = true;
            let is_shown = |frame: &&Frame| {
                is_innermost &= frame.owner == Owner::Runtime;
                is_innermost || frame.owner != Owner::Runtime
            };
            Stack {
                task,
                frames: all.flatten().take(MOST_FRAMES).filter(is_shown).collect(),
                samples,
                nanos: time * samples as f64 / all_samples as f64,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` stands for a tab.
    pub(super) fn profile(lines: &str) -> Result<Profile> {
        let mut profile = Profile::default();
        for line in lines.lines() {
            profile.add(&line.replace('|', "\t"))?;
        }
        Ok(profile)
    }

    /// `get` calls `hash`, which calls a dependency, which allocates.
    pub(super) const SHOP: &str = r#"sample|1|5000000000|spawned at main.rs:9:5|0|1|2|3|4
sample|1|1000000000|spawned at main.rs:9:5|0|1|2|3|4
sample|2|2000000000|"</text>; a 1"|3|3|4
sample|3|1500000000|spawned at main.rs:9:5|1|4
sample|3|500000000|outside any task|4
frame|0|runtime|libc.so.6|malloc||0
frame|1|dependency|sha2-1.0.0|sha2::round|sha2-1.0.0/src/lib.rs|7
frame|2|own|shop|shop::hash|main.rs|20
frame|2|runtime|core|core::iter::fold|iter.rs|1
frame|3|own|shop|shop::get|main.rs|12
frame|4|runtime|gmp|gmp::poll|poll.rs|1"#;

    #[test]
    fn a_line_that_is_not_known_is_an_error() {
        for line in [
            "",
            "sample|1|x|a|1",
            "sample|1|1|a|-1",
            "frame|1|own",
            "what",
        ] {
            assert!(profile(&format!("{line}\n")).is_err(), "{line}");
        }
    }
}
