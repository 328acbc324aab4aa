//! Finds the polls that hold their thread for too long, while they still do.
//!
//! A thread of its own reads each thread's slot a few times in each threshold. It goes by threads
//! and not by Ps, so it also sees a poll that has lost its P, or never had one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{io, mem};

use super::Background;
use super::stack::Stack;
use super::trail::{Moment, Trail};
use crate::observe::{Reading, Site, Span, TaskId, ThreadRecord, names, thread};
use crate::sched::Sched;
use crate::sys::Activity;
use crate::sys::stack::{Missing, Sampler};

/// Findings that may wait for their reader. It misses further ones.
pub(super) const BACKLOG: usize = 4096;

/// A poll's time counts from the first look that sees it, so this sets how exact that is.
const LOOKS_PER_THRESHOLD: u32 = 4;

const SHORTEST_PAUSE: Duration = Duration::from_micros(250);

/// Looks in a row at which nothing has run, before the watcher sleeps.
const QUIET_LOOKS: u32 = 8;

/// A poll wakes the watcher without a fence, which could in principle fail. This backs it up.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A poll is reported again when it has lasted this many times as long.
const REPEAT_FACTOR: u32 = 10;

/// What the thread of a [`Stall`](crate::runtime::Stall) is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StallKind {
    /// It waits in the OS: for a lock, a timer, a disk or a blocking socket.
    Sleeping,
    /// It uses a CPU.
    Computing,
    /// The OS does not tell. Only Linux does.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    First,
    Repeat,
    Ended,
}

#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) task: Option<TaskId>,
    pub(super) name: Option<Arc<str>>,
    pub(super) site: Site,
    /// The number of its thread, and a moment within the poll.
    pub(super) seen: (u32, Instant),
    pub(super) held_for: Duration,
    pub(super) kind: StallKind,
    pub(super) stage: Stage,
    /// Or else why there is none. No reason is known if the poll was too quick to be caught.
    pub(super) stack: Result<Arc<Stack>, Option<Missing>>,
    /// The long polls that sleep on the same futex as this one, itself included.
    pub(super) waiters: usize,
}

impl Finding {
    pub(super) fn stack(&self) -> Option<&Stack> {
        self.stack.as_deref().ok()
    }
}

struct Watcher {
    threshold: Duration,
    findings: SyncSender<Finding>,
}

/// A poll that was in progress at the last look.
struct Suspect {
    trail: Trail,
    since: Moment,
    last_seen: Instant,
    /// A finding that waits for its stack.
    held_back: Option<Finding>,
    reported: Option<Finding>,
}

/// The suspects, by the number of their thread.
type Suspects = HashMap<u32, Suspect>;

/// Starts a watcher for polls longer than `threshold`. It ends when it is stopped, or when the
/// runtime has shut down.
pub(super) fn start(
    sched: &Arc<Sched>,
    threshold: Duration,
    findings: SyncSender<Finding>,
) -> io::Result<Background> {
    let (sched, watcher) = (
        sched.clone(),
        Watcher {
            threshold,
            findings,
        },
    );
    Background::spawn("gmp-stalls", move |own| watcher.watch(&sched, own))
}

/// Starts a watcher, and a thread with that name that reads its findings until it has ended.
pub(super) fn with_reader(
    sched: &Arc<Sched>,
    threshold: Duration,
    name: &str,
    read: impl FnOnce(Receiver<Finding>) + Send + 'static,
) -> io::Result<[Background; 2]> {
    let (findings, found) = mpsc::sync_channel(BACKLOG);
    let reader = Background::spawn(name, move |_| read(found))?;
    Ok([start(sched, threshold, findings)?, reader])
}

impl Watcher {
    fn watch(&self, sched: &Sched, own: &Background) {
        let period = (self.threshold / LOOKS_PER_THRESHOLD).max(SHORTEST_PAUSE);
        let (mut suspects, mut sampler) = (Suspects::new(), Sampler::default());
        let (mut last_count, mut quiet_looks, mut pause) = (0, 0_u32, period);
        let waker = own.waker();
        while own.pause(pause) && !sched.observer.closed.load(Relaxed) {
            let (mut polls, count) = thread::in_spans(sched.id.get());
            polls.retain(|(_, reading)| reading.span.work.can_stall());
            self.look(&polls, &mut suspects, &mut sampler);
            if mem::replace(&mut last_count, count) != count || !polls.is_empty() {
                (quiet_looks, pause) = (0, period);
            } else if quiet_looks < QUIET_LOOKS {
                quiet_looks += 1;
            } else {
                pause = LONGEST_SLEEP.max(period);
            }
            // It asks one look before it sleeps, so that a poll either wakes it or is seen.
            if quiet_looks == QUIET_LOOKS {
                sched.observer.wake_at_next_poll(&waker);
            }
        }
        self.look(&[], &mut suspects, &mut sampler);
    }

    fn look(
        &self,
        polls: &[(Arc<ThreadRecord>, Reading)],
        suspects: &mut Suspects,
        sampler: &mut Sampler,
    ) {
        let mut waiters: HashMap<usize, usize> = HashMap::new();
        for futex in suspects.values().filter_map(|it| it.trail.futex()) {
            *waiters.entry(futex).or_default() += 1;
        }
        suspects.retain(|_, suspect| {
            // A time counts only if the poll was in progress both before and after it was taken.
            let now = Instant::now();
            if polls.is_empty() || !suspect.trail.goes_on() {
                suspect.trail.collect(sampler);
                self.close(suspect);
                return false;
            }
            suspect.last_seen = now;
            // A stack takes a few looks to get, and a poll may end soon after the threshold.
            if now - suspect.since.at >= self.threshold / 2 {
                suspect.trail.follow(sampler);
                self.split_if_moved(suspect);
                self.examine(suspect, &waiters);
            }
            true
        });
        for (thread, reading) in polls {
            let new = || Suspect::new(Trail::new(thread.clone(), *reading));
            suspects.entry(thread.number).or_insert_with(new);
        }
    }

    /// A poll that moves on, and stays for the threshold somewhere else, counts as a new one.
    /// Otherwise a wait for a lock would hide what the poll then does while it holds that.
    fn split_if_moved(&self, suspect: &mut Suspect) {
        let place = match suspect.reported.as_ref().map(|it| (it.kind, &it.stack)) {
            Some((StallKind::Computing, _)) => None,
            Some((StallKind::Sleeping, Ok(stack))) => Some(stack),
            _ => return,
        };
        let (now, left) = (suspect.last_seen, suspect.trail.left(place));
        if let Some(left) = left.filter(|it| now.duration_since(it.at) >= self.threshold) {
            suspect.last_seen = left.at;
            self.close(suspect);
            (suspect.since, suspect.last_seen) = (left, now);
        }
    }

    fn examine(&self, suspect: &mut Suspect, waiters: &HashMap<usize, usize>) {
        let held_for = suspect.last_seen - suspect.since.at;
        let (stage, due) = match &suspect.reported {
            None => (Stage::First, self.threshold),
            Some(last) => (Stage::Repeat, last.held_for.saturating_mul(REPEAT_FACTOR)),
        };
        if held_for < due {
            return;
        }
        let (trail, probe) = (&suspect.trail, &suspect.trail.thread.probe);
        let cpu = probe.cpu_time().zip(suspect.since.cpu);
        let computed_for = cpu.map(|(now, start)| now.saturating_sub(start));
        let Some(kind) = verdict(self.threshold, held_for, computed_for, probe.is_asleep()) else {
            return;
        };
        let (Span { task, site, .. }, futex) = (trail.reading.span, trail.futex());
        let finding = Finding {
            task,
            name: task.and_then(names::get),
            site,
            seen: (trail.thread.number, suspect.last_seen),
            held_for,
            kind,
            stage,
            stack: Err(None),
            waiters: futex.and_then(|it| waiters.get(&it).copied()).unwrap_or(1),
        };
        // The poll may have ended while the OS was being asked.
        if trail.goes_on() {
            suspect.held_back = Some(finding);
            if !trail.expects(kind == StallKind::Computing) {
                self.report(suspect);
            }
        }
    }

    fn report(&self, suspect: &mut Suspect) {
        if let Some(mut finding) = suspect.held_back.take() {
            finding.stack = suspect.trail.stack(finding.kind == StallKind::Computing);
            let _missed = self.findings.try_send(finding.clone());
            suspect.reported = Some(finding);
        }
    }

    fn close(&self, suspect: &mut Suspect) {
        self.report(suspect);
        if let Some(finding) = suspect.reported.take() {
            let _missed = self.findings.try_send(Finding {
                held_for: finding.held_for.max(suspect.last_seen - suspect.since.at),
                stage: Stage::Ended,
                ..finding
            });
        }
    }
}

impl Suspect {
    fn new(trail: Trail) -> Suspect {
        let since = Moment::now(&trail.thread);
        Suspect {
            trail,
            since,
            last_seen: since.at,
            held_back: None,
            reported: None,
        }
    }
}

/// What a poll that is past the threshold is doing. `None` if its thread only waits for a CPU,
/// which is no fault of the task's.
fn verdict(
    threshold: Duration,
    held_for: Duration,
    computed_for: Option<Duration>,
    asleep: Option<bool>,
) -> Option<StallKind> {
    // A poll that does both is named after the larger share of its time.
    let mostly_computed = computed_for.is_some_and(|cpu| cpu >= threshold && cpu >= held_for / 2);
    match Activity::of(asleep, computed_for, threshold) {
        Activity::Sleeping if !mostly_computed => Some(StallKind::Sleeping),
        Activity::Sleeping | Activity::Computing => Some(StallKind::Computing),
        Activity::Starved => None,
        Activity::Unknown => Some(StallKind::Unknown),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::StallKind::{Computing, Sleeping, Unknown};
    use super::*;

    #[test]
    fn a_thread_that_only_waits_for_a_cpu_is_not_blamed() {
        let ms = Duration::from_millis;
        // held ms, CPU ms, asleep, verdict
        for (held, cpu, asleep, expected) in [
            (10, Some(0), Some(true), Some(Sleeping)),
            (10, Some(10), Some(false), Some(Computing)),
            (5000, Some(9), Some(false), None),
            (5000, Some(10), Some(false), Some(Computing)),
            // It does both, and the larger share names it.
            (100, Some(90), Some(true), Some(Computing)),
            (100, Some(20), Some(true), Some(Sleeping)),
            (10, Some(0), None, Some(Unknown)),
            (10, None, None, Some(Unknown)),
        ] {
            let found = verdict(ms(10), ms(held), cpu.map(ms), asleep);
            assert_eq!(found, expected, "{held} {cpu:?} {asleep:?}");
        }
    }
}
