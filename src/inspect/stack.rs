//! A stack with names. Naming is slow, so it is left to the first thread that needs it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::frame::{Frame, OneLine};
use crate::primitive::lock;
use crate::sys::stack::{self, Sample};

/// Lines that a stack is shown in, at the most.
const MOST_LINES: usize = 24;

/// The innermost frames of dependencies that each get a line, above the program's own.
const INNERMOST: usize = 3;

/// The same if the stack has none of the program's own.
const INNERMOST_WITHOUT_OWN: usize = 10;

/// Crates that are named in the line for a run of dependencies' frames.
const MOST_ORIGINS: usize = 4;

/// The frames at each address that has been named. The program's code bounds it.
static NAMED: Mutex<BTreeMap<usize, Arc<[Frame]>>> = Mutex::new(BTreeMap::new());

/// The threads that are reading debug information.
static NAMING: AtomicUsize = AtomicUsize::new(0);

thread_local!(static HAS_NAMED: Cell<bool> = const { Cell::new(false) });

pub(super) fn is_being_named() -> bool {
    NAMING.load(Relaxed) > 0
}

/// For a thread that has done its work. The debug information takes megabytes, which a process
/// would otherwise keep for good after one report. The names that it has given stay.
pub(super) fn release_debug_information() {
    if HAS_NAMED.take() {
        stack::forget_symbols();
    }
}

#[derive(Debug)]
pub(crate) struct Stack {
    pub(crate) sample: Sample,
    /// The address of the futex that its thread sleeps on.
    pub(crate) futex: Option<usize>,
    named: OnceLock<Named>,
}

impl PartialEq for Stack {
    fn eq(&self, other: &Stack) -> bool {
        self.sample == other.sample && self.futex == other.futex
    }
}

#[derive(Debug)]
struct Named {
    frames: Vec<Frame>,
    in_std_lock: bool,
    /// The program was built with line tables.
    has_lines: bool,
}

/// All of them, the innermost first.
pub(super) fn frames_at(address: usize) -> Arc<[Frame]> {
    let known = lock(&NAMED).get(&address).cloned();
    known.unwrap_or_else(|| {
        HAS_NAMED.set(true);
        NAMING.fetch_add(1, Relaxed);
        let frames: Arc<[Frame]> = stack::symbols(address).into_iter().map(Frame).collect();
        NAMING.fetch_sub(1, Relaxed);
        lock(&NAMED).insert(address, frames.clone());
        frames
    })
}

impl Stack {
    pub(crate) fn new(sample: Sample, futex: Option<usize>) -> Arc<Stack> {
        Arc::new(Stack {
            sample,
            futex,
            named: OnceLock::new(),
        })
    }

    fn named(&self) -> &Named {
        self.named.get_or_init(|| {
            let all = Vec::from_iter(self.sample.iter().copied().map(frames_at));
            let all = || all.iter().flat_map(|frames| frames.iter());
            Named {
                frames: all().filter(|it| !it.is_folded()).cloned().collect(),
                in_std_lock: all().any(Frame::is_in_std_lock),
                has_lines: all().any(Frame::shows_line_tables),
            }
        })
    }

    /// The frames that are not folded away, the innermost first.
    pub(crate) fn frames(&self) -> &[Frame] {
        &self.named().frames
    }

    /// The address of the `Mutex` or `RwLock` of std that the thread waits for.
    pub(crate) fn std_lock(&self) -> Option<usize> {
        self.futex.filter(|_| self.named().in_std_lock)
    }

    /// Those that are known to be the program's own, and no dependency's.
    pub(crate) fn own_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames().iter().filter(|it| it.is_own())
    }

    /// The program's own innermost function, or else the innermost of all.
    pub(super) fn title(&self) -> String {
        self.telling().next().map(Frame::title).unwrap_or_default()
    }

    /// The whole stack in one line.
    pub(crate) fn summary(&self) -> Option<String> {
        sum_up(self.frames())
    }

    /// The frames that tell this stack from another: the program's own, if those are known.
    fn telling(&self) -> impl Iterator<Item = &Frame> {
        let any_own = self.frames().iter().any(Frame::is_own);
        (self.frames().iter()).filter(move |it| it.is_own() || !any_own)
    }

    /// A text that is equal for stacks that have the same cause. A thread that `computes` is
    /// caught at any place in its innermost function, so that counts as a whole.
    pub(crate) fn key(&self, computes: bool) -> String {
        let describe = |(depth, frame): (usize, &Frame)| match computes && depth == 0 {
            true => format!("{:?} {:?}\n", frame.function(), frame.file()),
            false if frame.line().is_some() => format!("{frame}\n"),
            false => format!("{}\n", frame.0.offset),
        };
        self.telling().enumerate().map(describe).collect()
    }

    /// The stack for a person to read. Dependencies' frames are summed up, but for the innermost
    /// ones, which tell what the thread is doing, and the one that the program has called last.
    pub(crate) fn lines(&self) -> Vec<String> {
        let frames = self.frames();
        let first_own = frames.iter().position(Frame::is_own);
        let innermost = match first_own {
            Some(first_own) => first_own.min(INNERMOST),
            None if self.named().has_lines => INNERMOST_WITHOUT_OWN,
            // Any of them may be the program's own.
            None => frames.len(),
        };
        let is_summed =
            |at: usize| at >= innermost && Some(at + 1) != first_own && !frames[at].is_own();
        let depths = Vec::from_iter(0..frames.len());
        let runs = depths.chunk_by(|&inner, &outer| is_summed(inner) && is_summed(outer));
        let mut lines = Vec::from_iter(runs.filter_map(|it| sum_up(&frames[it[0]..][..it.len()])));
        if lines.len() > MOST_LINES {
            lines.truncate(MOST_LINES - 1);
            lines.push("... and more".to_owned());
        }
        lines
    }

    /// What the user can do for a better stack.
    pub(crate) fn advice(&self) -> Option<&'static str> {
        let frames = self.frames();
        if self.named().has_lines || self.sample.is_empty() {
            None
        } else if frames.is_empty() || frames.iter().any(|it| it.function().is_some()) {
            Some(
                "The binary has no line tables, so an inlined function is shown as its caller. \
                 For files and lines, build with CARGO_PROFILE_RELEASE_DEBUG=limited",
            )
        } else {
            Some(
                "The binary is stripped, so stacks are addresses. For names, build with \
                 CARGO_PROFILE_RELEASE_STRIP=none and CARGO_PROFILE_RELEASE_DEBUG=limited, or \
                 give the addresses to `addr2line -Cfie UNSTRIPPED-BINARY`",
            )
        }
    }
}

fn sum_up(run: &[Frame]) -> Option<String> {
    if run.len() < 2 {
        return run.first().map(Frame::to_string);
    }
    let mut origins = Vec::new();
    for origin in run.iter().map(Frame::origin) {
        if !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    if origins.len() > MOST_ORIGINS {
        origins.splice(MOST_ORIGINS.., ["others"]);
    }
    let origins = OneLine(origins.join(", "));
    Some(format!("... {} frames in {origins}", run.len()))
}

#[cfg(all(test, not(loom)))]
impl Stack {
    pub(crate) fn made_up(frames: &[(&str, &str, u32)]) -> Arc<Stack> {
        let frames = frames.iter().map(|it| Frame::made_up(it.0, it.1, it.2));
        Arc::new(Stack {
            sample: [].into(),
            futex: None,
            named: OnceLock::from(Named {
                frames: frames.collect(),
                in_std_lock: false,
                has_lines: true,
            }),
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SHA: &str = "/c/registry/src/index/sha2-1.0.0/src/lib.rs";
    const AXUM: &str = "/c/registry/src/index/axum-0.8.0/src/lib.rs";

    #[test]
    fn the_programs_own_frames_stand_out() {
        let (sha, own, axum) = (("round", SHA, 1), ("get", "app.rs", 7), ("poll", AXUM, 2));
        let stack = Stack::made_up(&[sha, sha, sha, sha, axum, axum, own, own, axum, sha, axum]);
        let expected = [
            "round at sha2-1.0.0/src/lib.rs:1",
            "round at sha2-1.0.0/src/lib.rs:1",
            "round at sha2-1.0.0/src/lib.rs:1",
            "... 2 frames in sha2-1.0.0, axum-0.8.0",
            "poll at axum-0.8.0/src/lib.rs:2",
            "get at app.rs:7",
            "get at app.rs:7",
            "... 3 frames in axum-0.8.0, sha2-1.0.0",
        ];
        assert_eq!(stack.lines(), expected);
        assert_eq!(Stack::made_up(&[own; 500]).lines().len(), MOST_LINES);
    }

    #[test]
    fn without_any_of_those_the_dependencys_innermost_do() {
        let (sha, axum) = (("round", SHA, 1), ("poll", AXUM, 2));
        let lines = Stack::made_up(&[[sha; 10], [axum; 10], [axum; 10]].concat()).lines();
        assert_eq!(lines[..10], ["round at sha2-1.0.0/src/lib.rs:1"; 10]);
        assert_eq!(lines[10..], ["... 20 frames in axum-0.8.0"]);
    }

    #[test]
    fn one_computation_has_one_key_wherever_it_is_caught() {
        let at = |inner, line, caller| {
            Stack::made_up(&[
                ("f", SHA, inner),
                ("hash", "a.rs", line),
                ("get", "a.rs", caller),
            ])
        };
        assert_eq!(at(1, 5, 9).key(true), at(2, 6, 9).key(true));
        assert_ne!(at(1, 5, 9).key(true), at(1, 5, 10).key(true));
        assert_ne!(at(1, 5, 9).key(false), at(1, 6, 9).key(false));
    }
}
