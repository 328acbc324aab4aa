//! A trace as lanes of slices. Times are nanoseconds since its start.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;
use serde::Serialize;

use super::read::{Details, Event};

/// The "process" whose tracks are the Ps.
const PS: u64 = 1;

/// The largest number that a page's script holds exactly.
const LARGEST: u64 = 1 << 53;

#[derive(Clone, Copy, Default)]
pub(super) enum Ending {
    #[default]
    Complete,
    CutOff,
    Damaged {
        line: usize,
    },
}

/// What many slices have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Label {
    /// The event's category, or for a mark its name.
    pub kind: String,
    pub name: String,
    /// Empty but for the user's code.
    pub site: String,
    /// Empty but for a long poll.
    #[serde(flatten)]
    pub caught: Caught,
}

/// The user's function in which a long poll was caught, and the stack that it had.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Caught {
    pub function: String,
    doing: String,
    stack: String,
}

/// A moment in a long poll, and for how long that had been there.
pub(super) type Sighting = (u64, u64, Caught);

pub(super) struct Slice {
    pub start: u64,
    pub end: u64,
    pub label: usize,
    pub task: u64,
    pub p: Option<u32>,
    pub wake: Option<Wake>,
    /// The trace ends before it does.
    pub unfinished: bool,
}

/// Its time, and the `tid` of its M.
type Wake = (u64, u64);

#[derive(Default)]
pub(super) struct Lane {
    pub name: String,
    pub slices: Vec<Slice>,
    pub marks: Vec<Slice>,
    pub sightings: Vec<Sighting>,
    open: Vec<Slice>,
}

#[derive(Default)]
pub struct Trace {
    /// By whether it is an M's, and by `tid`. So the Ps come first.
    pub(super) lanes: BTreeMap<(bool, u64), Lane>,
    pub(super) labels: IndexSet<Label>,
    pub(super) end: u64,
    /// When the count of dropped events went up.
    pub(super) drops: Vec<u64>,
    dropped: u64,
    ending: Ending,
    /// The recording has stopped at the limit on a file's size.
    is_full: bool,
    wakes: HashMap<u64, Wake>,
    /// Spares an allocation for each label that is known already.
    scratch: Label,
}

fn nanos(micros: f64) -> u64 {
    ((micros * 1000.0).round() as u64).min(LARGEST)
}

impl Trace {
    pub(super) fn add(&mut self, event: Event<'_>) {
        let start: u64 = nanos(event.ts);
        let end: u64 = (start + nanos(event.dur)).min(LARGEST);
        self.end = self.end.max(end);
        match (event.ph, &*event.cat) {
            ('M', _) if event.name == "thread_name" => {
                self.lane(&event).name = event.args.name.clone();
            }
            ('M', _) if event.name == "gmp_full" => self.is_full = true,
            ('C', _) if event.args.events > self.dropped => {
                self.dropped = event.args.events;
                self.drops.push(start);
            }
            ('X', "wake") => {
                let wake: Wake = (start, event.tid);
                self.wakes.extend(event.bind_id.map(|arrow| (arrow, wake)));
            }
            ('i', "stack") => {
                let caught = Caught {
                    function: event.name.to_string(),
                    doing: event.args.why.clone(),
                    stack: event.args.stack.clone(),
                };
                let sighting = (start, event.args.held, caught);
                self.lane(&event).sightings.push(sighting);
            }
            ('X' | 'B' | 'i', _) => {
                let slice: Slice = Slice {
                    start,
                    end,
                    label: self.label(&event),
                    task: event.args.task.min(LARGEST),
                    p: event.args.p,
                    wake: event.bind_id.and_then(|arrow| self.wakes.remove(&arrow)),
                    unfinished: event.ph == 'B',
                };
                let lane: &mut Lane = self.lane(&event);
                match event.ph {
                    'X' => lane.slices.push(slice),
                    'B' => lane.open.push(slice),
                    _ => lane.marks.push(slice),
                }
            }
            ('E', _) => {
                let lane: &mut Lane = self.lane(&event);
                lane.slices.extend(lane.open.pop().map(|begun| Slice {
                    end: end.max(begun.start),
                    unfinished: event.args.unfinished > 0,
                    ..begun
                }));
            }
            _ => {}
        }
    }

    fn lane(&mut self, event: &Event<'_>) -> &mut Lane {
        self.lanes.entry((event.pid != PS, event.tid)).or_default()
    }

    fn label(&mut self, event: &Event<'_>) -> usize {
        let (kind, name, site): (&str, &str, &str) = match (event.ph, &event.args.site) {
            ('i', _) => (&event.name, &describe_mark(&event.name, &event.args), ""),
            _ if event.pid == PS => (&event.cat, &event.name, ""),
            (_, Some(site)) => (&event.cat, &event.name, site),
            (_, None) => (&event.cat, "", &event.name),
        };
        kind.clone_into(&mut self.scratch.kind);
        name.clone_into(&mut self.scratch.name);
        shorten(site).clone_into(&mut self.scratch.site);
        let known = self.labels.get_index_of(&self.scratch);
        known.unwrap_or_else(|| self.labels.insert_full(self.scratch.clone()).0)
    }

    pub(super) fn finish(&mut self, ending: Ending) {
        self.ending = ending;
        for lane in self.lanes.values_mut() {
            let end: u64 = self.end;
            (lane.slices).extend(lane.open.drain(..).map(|open| Slice { end, ..open }));
        }
    }

    /// What the reader has to know about what is missing.
    pub fn notes(&self) -> Vec<String> {
        let end: f64 = self.end as f64 / 1e6;
        let ending: Option<String> = match self.ending {
            Ending::Complete => self.is_full.then(|| {
                format!("The trace has stopped after {end:.1} ms, at its limit of 1 GiB.")
            }),
            Ending::CutOff => Some(format!(
                "The trace is cut off after {end:.1} ms: the program was killed, could not write, \
                 or still runs. All up to there is shown."
            )),
            Ending::Damaged { line } => Some(format!(
                "The trace is damaged at line {line}. The {end:.1} ms before that are shown."
            )),
        };
        let dropped: Option<String> = (self.dropped > 0).then(|| {
            format!(
                "{} events were dropped, since they came faster than they could be written. The \
                 lanes have gaps, which end at the red ticks on the time axis.",
                self.dropped
            )
        });
        ending.into_iter().chain(dropped).collect()
    }
}

/// For a file of a dependency that Cargo has fetched, the path from the crate's folder on.
fn shorten(site: &str) -> &str {
    let in_registry = || Some(site.split_once("/registry/src/")?.1.split_once('/')?.1);
    let in_checkout = || Some(site.split_once("/git/checkouts/")?.1);
    in_registry().or_else(in_checkout).unwrap_or(site)
}

fn describe_mark(name: &str, details: &Details) -> String {
    match (name, &*details.why) {
        ("steal", _) => format!("took {} from P{}", details.tasks, details.from),
        ("overflow", _) => "half of the ring went to the global queue".to_owned(),
        ("slow", _) => format!(
            "a task went to the slow queue, where {} wait",
            details.tasks
        ),
        ("handoff", _) => "given to another M before a blocking call".to_owned(),
        ("retake", "announced") => "taken from an M in a blocking call".to_owned(),
        ("retake", why) => format!("taken from an M that was {why}"),
        _ => String::new(),
    }
}
