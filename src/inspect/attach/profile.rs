//! A CPU profile: the stacks of the runtimes' threads, sampled by each thread's own CPU clock.
//!
//! The samples go to the client as they come, so the process keeps only the addresses that it has
//! seen. It names those at the end, since that takes CPU time. Tabs separate the fields of a line.
//!
//! | Line | Fields |
//! |---|---|
//! | `sample` | The thread's number, its CPU time since its last sample in ns, its task, and the numbers of its addresses, the innermost first. |
//! | `stopped` | None. No sample follows. |
//! | `frame` | An address's number; `own`, `dependency` or `runtime`; its crate, function, file and line. Inlining gives an address several, the innermost first. |
//! | `note` | Why stacks are missing or poor. |

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use crate::inspect::stack::frames_at;
use crate::inspect::{Background, Frame, OneLine, Stack, short_site};
use crate::observe::{Span, ThreadRecord, Work, names, thread};
use crate::sys::stack::{Missing, StackSignal};

/// The CPU time between two samples of a thread. The kernel rounds each up to its next tick.
const PERIOD: Duration = Duration::from_millis(5);

/// The time between two looks for samples and for new threads.
const PAUSE: Duration = Duration::from_millis(40);

/// The samples of a thread that may wait for a look.
const ROOM: usize = 16;

/// What the signal's handler learns, beside the stack.
struct Label {
    cpu: Duration,
    span: Option<Span>,
    name: Option<Arc<str>>,
}

#[derive(Default)]
struct Profile {
    /// By the number of their thread.
    signals: HashMap<u32, StackSignal<Label>>,
    /// Why a thread could not be sampled at the last look.
    missing: BTreeSet<Missing>,
    /// The number of each address.
    addresses: HashMap<usize, usize>,
}

/// Samples until its thread is stopped.
pub(super) fn run(mut client: Client, own: &Background) -> io::Result<()> {
    let (mut profile, mut goes_on) = (Profile::default(), true);
    while goes_on {
        profile.follow_threads();
        goes_on = own.pause(PAUSE);
        client.write_all(profile.take_samples().as_bytes())?;
    }
    profile.signals.clear();
    client.say("stopped")?;
    profile.send_names(&mut client)
}

impl Profile {
    fn follow_threads(&mut self) {
        self.missing.clear();
        for thread in thread::all() {
            if let Entry::Vacant(place) = self.signals.entry(thread.number) {
                match sample(&thread) {
                    Ok(signal) => _ = place.insert(signal),
                    // Only a thread that has ended has no clock.
                    Err(why) => self.missing.extend(thread.probe.cpu_time().map(|_| why)),
                }
            }
        }
    }

    fn take_samples(&mut self) -> String {
        let (mut text, alive) = (String::new(), thread::all());
        self.signals.retain(|number, signal| {
            for (label, sample) in signal.take() {
                let (nanos, task) = (label.cpu.as_nanos(), label.task());
                text += &format!("sample\t{number}\t{nanos}\t{task}");
                for &address in &*sample {
                    let new = self.addresses.len();
                    text += &format!("\t{}", self.addresses.entry(address).or_insert(new));
                }
                text.push('\n');
            }
            alive.iter().any(|it| it.number == *number)
        });
        text
    }

    fn send_names(&self, client: &mut Client) -> io::Result<()> {
        for (&address, number) in &self.addresses {
            for frame in &*frames_at(address) {
                client.say(&format!("frame\t{number}\t{}", describe(frame)))?;
            }
        }
        for why in &self.missing {
            client.say(&format!("note\tStacks are missing, because {why}"))?;
        }
        let advice = Stack::new(Arc::from_iter(self.addresses.keys().copied()), None).advice();
        advice.map_or(Ok(()), |advice| client.say(&format!("note\t{advice}")))
    }
}

fn sample(thread: &Arc<ThreadRecord>) -> Result<StackSignal<Label>, Missing> {
    let (own, last) = (thread.clone(), Cell::new(thread.probe.cpu_time()));
    let label = move || {
        let now = own.probe.cpu_time();
        let span = own.slot.read().map(|it| it.span);
        Some(Label {
            cpu: now?.saturating_sub(last.replace(now)?),
            span,
            // A short task has lost its name by the next look.
            name: span.and_then(|it| names::try_get(it.task?)),
        })
    };
    // SAFETY: the closure reads a clock and atomics, tries a lock, and drops no name.
    unsafe { StackSignal::start(&thread.probe, PERIOD, ROOM, label) }
}

impl Label {
    fn task(&self) -> String {
        match (&self.name, self.span) {
            (Some(name), _) => format!("{name:?}"),
            (None, None) => "outside any task".to_owned(),
            (None, Some(Span { work, site, .. })) => {
                let call = match work {
                    Work::Poll | Work::LocalPoll | Work::BlockInPlace => "spawned",
                    Work::RootPoll | Work::BlockOn => "block_on",
                    Work::Closure => "spawn_blocking",
                };
                format!("{call} at {}", short_site(site))
            }
        }
    }
}

fn describe(frame: &Frame) -> String {
    let owner = match frame.is_folded() {
        true => "runtime",
        false if frame.is_own() || frame.is_in_main_crate() => "own",
        false => "dependency",
    };
    let (origin, title) = (OneLine(frame.origin()), OneLine(frame.title()));
    let file = OneLine(frame.short_file().unwrap_or_default());
    let line = frame.line().unwrap_or(0);
    format!("{owner}\t{origin}\t{title}\t{file}\t{line}")
}
