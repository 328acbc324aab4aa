//! Finds the polls that hold their thread for too long, while they still do.
//!
//! A thread of its own reads each thread's slot a few times in each threshold. It goes by threads
//! and not by Ps, so it also sees a poll that has lost its P, or never had one.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use super::Background;
use super::stack::Stack;
use super::trail::{Moment, Trail};
use crate::observe::slot::Reading;
use crate::observe::track::{Hub, Track};
use crate::observe::{Site, TaskId, names};
use crate::primitive::lock;
use crate::sys::Activity;
use crate::sys::stack::{Missing, Sampler};

/// A poll's time counts from the first look that sees it, so this sets how exact that is.
const LOOKS_PER_THRESHOLD: u32 = 4;

const SHORTEST_PAUSE: Duration = Duration::from_micros(250);

/// Looks in a row at which nothing has run, before the watcher dozes.
const QUIET_LOOKS: u32 = 8;

/// A poll wakes the watcher without a fence, which could in principle fail. This backs it up.
const LONGEST_DOZE: Duration = Duration::from_secs(1);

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
pub(crate) enum Stage {
    First,
    Repeat,
    Ended,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub(crate) task: Option<TaskId>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) site: Site,
    /// The number of its thread's track, and a moment within the poll.
    pub(crate) seen: (u64, Instant),
    pub(crate) held_for: Duration,
    pub(crate) kind: StallKind,
    pub(crate) stage: Stage,
    /// Or else why there is none. No reason is known if the poll was too quick to be caught.
    pub(crate) stack: Result<Arc<Stack>, Option<Missing>>,
    /// The long polls that sleep on the same futex as this one, itself included.
    pub(crate) waiters: usize,
}

impl Finding {
    pub(crate) fn stack(&self) -> Option<&Stack> {
        self.stack.as_deref().ok()
    }
}

/// Wants to hear of polls longer than `threshold`. It misses those that find its channel full.
pub(crate) struct Listener {
    pub(crate) threshold: Duration,
    pub(crate) findings: SyncSender<Finding>,
}

/// A poll that was in progress at the last look.
struct Suspect {
    reading: Reading,
    since: Moment,
    last_seen: Instant,
    trail: Trail,
    /// A finding that waits for its stack.
    held_back: Option<Finding>,
    reported: Option<Finding>,
}

/// The suspects, by the number of their track.
type Suspects = HashMap<u64, Suspect>;

/// Starts a watcher. It ends when it is stopped, or when the runtime has shut down.
pub(crate) fn start(hub: &Arc<Hub>, listeners: Vec<Listener>) -> io::Result<Background> {
    let hub = hub.clone();
    Background::spawn("gmp-stalls", move |thread| {
        lock(&hub.watchers).push(thread.clone());
        watch(&hub, &listeners, thread);
        lock(&hub.watchers).retain(|it| !it.is(thread));
    })
}

fn watch(hub: &Hub, listeners: &[Listener], thread: &Background) {
    let shortest: Option<Duration> = listeners.iter().map(|it| it.threshold).min();
    let pause: Duration = (shortest.unwrap_or_default() / LOOKS_PER_THRESHOLD).max(SHORTEST_PAUSE);
    let mut suspects: Vec<Suspects> = listeners.iter().map(|_| Suspects::new()).collect();
    let mut sampler = Sampler::default();
    let (mut turns, mut quiet_looks): (u64, u32) = (0, 0);
    // It says that it dozes one look before it does, so that a poll either hears it or is seen.
    while thread.pause(match quiet_looks > QUIET_LOOKS {
        true => LONGEST_DOZE.max(pause),
        false => pause,
    }) && !hub.closed.load(Relaxed)
    {
        let tracks: Vec<Arc<Track>> = hub.tracks();
        for (listener, suspects) in listeners.iter().zip(&mut suspects) {
            listener.look(&tracks, suspects, &mut sampler);
        }
        let before: u64 =
            std::mem::replace(&mut turns, tracks.iter().map(|it| it.slot.turn()).sum());
        let quiet: bool = before == turns && suspects.iter().all(Suspects::is_empty);
        quiet_looks = if quiet {
            quiet_looks.saturating_add(1)
        } else {
            0
        };
        // Only a poll lowers this, since another watcher may be dozing.
        if quiet_looks >= QUIET_LOOKS {
            hub.watcher_dozes.store(true, Relaxed);
        }
    }
    for (listener, suspects) in listeners.iter().zip(suspects) {
        (suspects.into_values()).for_each(|mut it| listener.close(&mut it));
    }
}

impl Listener {
    fn look(&self, tracks: &[Arc<Track>], suspects: &mut Suspects, sampler: &mut Sampler) {
        let mut earlier = std::mem::take(suspects);
        let mut waiters: HashMap<usize, usize> = HashMap::new();
        for futex in earlier.values().filter_map(|it| it.trail.futex()) {
            *waiters.entry(futex).or_default() += 1;
        }
        for track in tracks {
            // A time counts only if the poll was in progress both before and after it was taken.
            let now = Instant::now();
            let Some(reading) = track.slot.read() else {
                continue;
            };
            let suspect = match earlier.remove(&track.number) {
                Some(mut same) if same.reading == reading => {
                    same.last_seen = now;
                    // A stack takes a few looks to get, and a poll may end soon after the threshold.
                    if now - same.since.at >= self.threshold / 2 {
                        same.trail.follow(track.id, &track.probe, sampler);
                        self.split_if_moved(&mut same);
                        self.examine(track, &mut same, &waiters);
                    }
                    same
                }
                other => {
                    other.into_iter().for_each(|mut it| self.close(&mut it));
                    Suspect::new(track, reading)
                }
            };
            suspects.insert(track.number, suspect);
        }
        earlier.values_mut().for_each(|it| self.close(it));
    }

    /// A poll that moves on, and stays for the threshold somewhere else, counts as a new one.
    /// Otherwise a wait for a lock would hide what the poll then does while it holds that.
    fn split_if_moved(&self, suspect: &mut Suspect) {
        let place = match suspect.reported.as_ref().map(|it| (it.kind, &it.stack)) {
            Some((StallKind::Computing, _)) => None,
            Some((StallKind::Sleeping, Ok(stack))) => Some(stack),
            _ => return,
        };
        let now = suspect.last_seen;
        if let Some(left) = (suspect.trail.left(place)).filter(|it| now - it.at >= self.threshold) {
            suspect.last_seen = left.at;
            self.close(suspect);
            (suspect.since, suspect.last_seen) = (left, now);
        }
    }

    fn examine(&self, track: &Track, suspect: &mut Suspect, waiters: &HashMap<usize, usize>) {
        let held_for = suspect.last_seen - suspect.since.at;
        let (stage, due) = match &suspect.reported {
            None => (Stage::First, self.threshold),
            Some(last) => (Stage::Repeat, last.held_for.saturating_mul(REPEAT_FACTOR)),
        };
        if held_for < due {
            return;
        }
        let computed_for = (track.probe.cpu_time().zip(suspect.since.cpu))
            .map(|(now, start)| now.saturating_sub(start));
        let asleep = track.probe.is_asleep();
        let Some(kind) = verdict(self.threshold, held_for, computed_for, asleep) else {
            return;
        };
        let (trail, computes) = (&suspect.trail, kind == StallKind::Computing);
        let finding = Finding {
            task: suspect.reading.task,
            name: suspect.reading.task.and_then(names::get),
            site: suspect.reading.site,
            seen: (track.number, suspect.last_seen),
            held_for,
            kind,
            stage,
            stack: trail.stack(computes),
            waiters: (trail.futex().and_then(|it| waiters.get(&it))).map_or(1, |&count| count),
        };
        // The poll may have ended while the OS was being asked.
        if track.slot.read() == Some(suspect.reading) {
            suspect.held_back = Some(finding);
            if !trail.expects(computes) {
                self.report(suspect);
            }
        }
    }

    fn report(&self, suspect: &mut Suspect) {
        if let Some(finding) = suspect.held_back.take() {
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
    fn new(track: &Track, reading: Reading) -> Suspect {
        let (at, cpu) = (Instant::now(), track.probe.cpu_time());
        Suspect {
            reading,
            since: Moment { at, cpu },
            last_seen: at,
            trail: Trail::default(),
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
