//! Whether sysmon should take the P of a poll that does not end, and the caps on doing so.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Sched;
use super::tuning::{MAX_COMPUTING_PER_P, MAX_RETAKEN, TIME_SLICE};

/// Why an M that is inside a poll has no P.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Reason {
    #[default]
    None,
    /// It runs a blocking closure. Those are capped before they start.
    Closure,
    /// It is in `block_in_place`.
    InPlace,
    /// It sleeps in the OS without having said so.
    Sleeping,
    Computing,
    /// Its time slice was over, and it has passed the P on at an operation.
    SliceOver,
}

impl Reason {
    /// For a trace.
    pub(super) fn word(self) -> &'static str {
        match self {
            Reason::None | Reason::Closure | Reason::InPlace => "announced",
            Reason::Sleeping => "sleeping",
            Reason::Computing | Reason::SliceOver => "computing",
        }
    }
}

/// What sysmon knows of a poll that it has seen on two looks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    /// The announced call that it was in on both.
    pub(super) announced: Option<Reason>,
    /// Queued Gs, a due timer, or ready sockets that nobody watches.
    pub(super) work_waits: bool,
    pub(super) retake_enabled: bool,
    pub(super) held_for: Duration,
    /// The thread's own CPU time in that span, if the OS tells.
    pub(super) computed_for: Option<Duration>,
    /// Whether the thread sleeps or wants a CPU, if the OS tells.
    pub(super) asleep: Option<bool>,
}

/// The reason to take the P, if there is one.
pub(super) fn verdict(seen: Observation) -> Option<Reason> {
    if seen.announced.is_some() {
        return seen.announced;
    }
    if !seen.work_waits || !seen.retake_enabled {
        return None;
    }
    let cpu: Duration = seen.computed_for.unwrap_or_default();
    match seen.asleep {
        Some(true) => Some(Reason::Sleeping),
        _ if cpu >= TIME_SLICE => Some(Reason::Computing),
        // It wants a CPU and gets little. More threads would make such a machine worse.
        Some(false) => None,
        // With no word on its state, a thread that uses next to no CPU for a whole slice sleeps.
        None => {
            (seen.held_for >= TIME_SLICE && cpu < seen.held_for / 10).then_some(Reason::Sleeping)
        }
    }
}

/// What a poll's CPU time counts for, while it shares the `cores` with `computing` Ms that have lost
/// their P. Those would otherwise stretch each further stall by their own number.
pub(super) fn crowded_time(
    cpu: Duration,
    held_for: Duration,
    computing: usize,
    cores: usize,
) -> Duration {
    let slowdown: usize = (1 + computing / cores).min(1 + MAX_COMPUTING_PER_P);
    (cpu * slowdown as u32).min(held_for).max(cpu)
}

/// How many Ms have lost their P and are still in that poll, for each cap.
#[derive(Default)]
pub(super) struct Detached {
    in_place: AtomicUsize,
    /// The sleeping and the computing ones.
    retaken: AtomicUsize,
    computing: AtomicUsize,
}

fn try_increment(count: &AtomicUsize, cap: usize) -> bool {
    count
        .fetch_update(Relaxed, Relaxed, |count| (count < cap).then_some(count + 1))
        .is_ok()
}

impl Detached {
    pub(super) fn in_place_and_retaken(&self) -> (usize, usize) {
        (self.in_place.load(Relaxed), self.retaken.load(Relaxed))
    }

    pub(super) fn computing(&self) -> usize {
        self.computing.load(Relaxed)
    }

    pub(super) fn is_in_place_full(&self, reason: Reason, sched: &Sched) -> bool {
        reason == Reason::InPlace
            && self.in_place.load(Relaxed) >= sched.config.max_blocking_threads
    }

    /// Counts one more, unless that would pass a cap.
    #[must_use]
    pub(super) fn try_add(&self, reason: Reason, sched: &Sched) -> bool {
        match reason {
            Reason::None | Reason::Closure => true,
            Reason::InPlace => try_increment(&self.in_place, sched.config.max_blocking_threads),
            Reason::Sleeping => try_increment(&self.retaken, MAX_RETAKEN),
            Reason::Computing => self.try_add_computing(MAX_COMPUTING_PER_P * sched.procs()),
            // Such a poll has operations at which other runtimes would have let the others in.
            Reason::SliceOver => self.try_add_computing(MAX_RETAKEN),
        }
    }

    fn try_add_computing(&self, cap: usize) -> bool {
        if !try_increment(&self.computing, cap) {
            return false;
        }
        let added = try_increment(&self.retaken, MAX_RETAKEN);
        if !added {
            self.computing.fetch_sub(1, Relaxed);
        }
        added
    }

    #[inline]
    pub(super) fn remove(&self, reason: Reason) {
        let counts: &[&AtomicUsize] = match reason {
            Reason::None | Reason::Closure => &[],
            Reason::InPlace => &[&self.in_place],
            Reason::Sleeping => &[&self.retaken],
            Reason::Computing | Reason::SliceOver => &[&self.retaken, &self.computing],
        };
        for count in counts {
            count.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Reason::{Closure, Computing, InPlace, Sleeping};
    use super::*;

    #[test]
    fn cpu_time_counts_for_more_only_when_retaken_polls_crowd_the_cores() {
        let ms = Duration::from_millis;
        // CPU ms, held ms, computing, cores, counted ms
        for (cpu, held, computing, cores, counted) in [
            (5, 50, 0, 2, 5),
            (5, 50, 8, 64, 5),
            (5, 50, 2, 2, 10),
            (5, 7, 2, 2, 7),
            (1, 50, 200, 2, 5),
            (0, 50, 8, 2, 0),
        ] {
            assert_eq!(
                crowded_time(ms(cpu), ms(held), computing, cores),
                ms(counted)
            );
        }
    }

    #[test]
    fn a_p_is_retaken_only_from_a_thread_that_sleeps_computes_or_has_announced() {
        // announced, work waits, enabled, held ms, CPU ms, asleep, verdict
        let table = [
            (None, true, true, 0, Some(0), Some(true), Some(Sleeping)),
            (None, true, true, 50, Some(9), Some(false), None),
            (None, true, true, 10, Some(10), Some(false), Some(Computing)),
            // Descheduled, however long.
            (None, true, true, 5000, Some(0), Some(false), None),
            // Nothing waits, or the user has said no.
            (None, false, true, 50, Some(0), Some(true), None),
            (None, false, true, 50, Some(50), Some(false), None),
            (None, true, false, 50, Some(0), Some(true), None),
            (None, true, false, 50, Some(50), Some(false), None),
            // Neither stops the rescue of an announced call.
            (Some(Closure), false, false, 0, None, None, Some(Closure)),
            (Some(InPlace), false, false, 0, None, None, Some(InPlace)),
            // The OS does not tell the state, or anything.
            (None, true, true, 9, Some(0), None, None),
            (None, true, true, 10, Some(0), None, Some(Sleeping)),
            (None, true, true, 12, Some(6), None, None),
            (None, true, true, 20, Some(10), None, Some(Computing)),
            (None, true, true, 10, None, None, Some(Sleeping)),
        ];
        for (announced, work_waits, retake_enabled, held, cpu, asleep, expected) in table {
            let seen = Observation {
                announced,
                work_waits,
                retake_enabled,
                held_for: Duration::from_millis(held),
                computed_for: cpu.map(Duration::from_millis),
                asleep,
            };
            assert_eq!(verdict(seen), expected, "{seen:?}");
        }
    }
}
