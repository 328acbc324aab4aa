//! Decides, from look to look, whether one span is a stall, and when that is reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::trail::{Moment, Trail};
use super::{Stage, Stall, StallKind};
use crate::observe::{Reading, ThreadRecord, names};
use crate::sys::Activity;

/// A poll is reported again when it has lasted this many times as long.
const REPEAT_FACTOR: u32 = 10;

/// Takes a report. What it adds to that stays for the report of the span's end.
type Report<'a> = &'a dyn Fn(&mut Stall);

/// A span that was in progress at the last look.
pub(super) struct Suspect {
    pub(super) thread: Arc<ThreadRecord>,
    pub(super) reading: Reading,
    pub(super) trail: Trail,
    since: Moment,
    last_seen: Instant,
    /// A report that waits for its stack.
    held_back: Option<Stall>,
    pub(super) reported: Option<Stall>,
}

impl Suspect {
    pub(super) fn new((thread, reading): (Arc<ThreadRecord>, Reading)) -> Suspect {
        let since = Moment::now(&thread);
        Suspect {
            thread,
            reading,
            trail: Trail::default(),
            since,
            last_seen: since.at,
            held_back: None,
            reported: None,
        }
    }

    /// False if the span has ended.
    pub(super) fn look(&mut self, threshold: Duration, send: Report<'_>) -> bool {
        // A time counts only if the span was in progress both before and after it was taken.
        let now = Instant::now();
        if self.thread.slot.read() != Some(self.reading) {
            self.close(send);
            return false;
        }
        self.last_seen = now;
        // A stack takes a few looks to get, and a poll may end soon after the threshold.
        if now - self.since.at >= threshold / 2 {
            self.trail.follow(&self.thread, self.reading);
            self.split_if_moved(threshold, send);
            self.examine(threshold, send);
        }
        true
    }

    /// A poll that moves on, and stays for the threshold somewhere else, counts as a new one.
    /// Otherwise a wait for a lock would hide what the poll then does while it holds that.
    fn split_if_moved(&mut self, threshold: Duration, send: Report<'_>) {
        let place = match self.reported.as_ref().map(|it| (it.kind, &it.stack)) {
            Some((StallKind::Computing, _)) => None,
            Some((StallKind::Sleeping, Ok(stack))) => Some(stack),
            _ => return,
        };
        let (now, left) = (self.last_seen, self.trail.left(place));
        if let Some(left) = left.filter(|it| now.duration_since(it.at) >= threshold) {
            self.last_seen = left.at;
            self.close(send);
            (self.since, self.last_seen) = (left, now);
        }
    }

    fn examine(&mut self, threshold: Duration, send: Report<'_>) {
        let held_for = self.last_seen - self.since.at;
        let (stage, due) = match &self.reported {
            None => (Stage::First, threshold),
            Some(last) => (Stage::Repeat, last.held_for.saturating_mul(REPEAT_FACTOR)),
        };
        if held_for < due {
            return;
        }
        let (thread, span) = (&self.thread, self.reading.span);
        let cpu = thread.probe.cpu_time().zip(self.since.cpu);
        let computed_for = cpu.map(|(now, start)| now.saturating_sub(start));
        let kind = verdict(threshold, held_for, computed_for, thread.probe.is_asleep());
        let name = span.task.and_then(names::get);
        // The poll may have ended while the OS was being asked.
        if let Some(kind) = kind.filter(|_| thread.slot.read() == Some(self.reading)) {
            self.held_back = Some(Stall {
                span,
                name,
                seen: (thread.number, self.last_seen),
                held_for,
                kind,
                stage,
                stack: Err(None),
                waiters: 1,
            });
            if !self.trail.expects(kind == StallKind::Computing) {
                self.report(send);
            }
        }
    }

    fn report(&mut self, send: Report<'_>) {
        if let Some(mut stall) = self.held_back.take() {
            stall.stack = self.trail.stack(stall.kind == StallKind::Computing);
            send(self.reported.insert(stall));
        }
    }

    /// Sends what is held back, and the end of a stall that has been reported.
    pub(super) fn close(&mut self, send: Report<'_>) {
        self.trail.collect(&self.thread);
        self.report(send);
        if let Some(mut stall) = self.reported.take() {
            stall.held_for = stall.held_for.max(self.last_seen - self.since.at);
            stall.stage = Stage::Ended;
            send(&mut stall);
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
