//! How many polls that sleep may go on at once.
//!
//! More sleepers help if each still takes as long, as with calls to a large server. They do not if
//! each then takes longer, as in a queue for a lock or a small server, whose calls then time out.
//!
//! So the limit goes in rounds. Each begins with one sleeper for each P, as on tokio, and measures
//! the mean poll: the *baseline*. The limit then doubles for as long as the mean stays near that,
//! and falls once it does not. One baseline for good would not do: measured during an outage, when
//! every call takes its whole timeout, it would approve of any number.
//!
//! The mean is that of the polls that have ended. That misses the waiters that an unfair lock keeps
//! passing over, so the time spent in all polls, ended or not, gives it a floor.
//!
//! A wait for an async semaphore is in no poll's length. Its G gives the thread back at once, so
//! one sleeper too many would move all the Gs that wait here into its queue, where their timeouts
//! run. So the size of a semaphore that is found full is the most for the rest of the round.

use crate::sched::tuning::{LONG_AGO, Nanos};

/// The fewest polls that make a measurement.
const SAMPLES: usize = 8;

/// A round lasts for at least this many baselines, so that measuring those costs about a tenth.
const ROUND: Nanos = 30;

/// Is `mean` less than 40% above the baseline? Twice as many in one queue take 100% longer.
fn is_near(mean: Nanos, baseline: Nanos) -> bool {
    5 * mean < 7 * baseline
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Baseline,
    Growing,
    /// More sleepers have not helped in this round.
    Settled,
}

/// One measurement.
#[derive(Default)]
struct Window {
    time_in_polls: Nanos,
    /// The polls that have ended, and their whole lengths.
    ended: usize,
    lengths: Nanos,
    /// The most sleepers at once.
    peak: usize,
}

#[derive(Default)]
pub(crate) struct Limit {
    /// The limit, but for the time of a baseline. Zero stands for one for each P.
    sleepers: usize,
    /// The size of the smallest semaphore that was found full in this round.
    most: Option<usize>,
    phase: Phase,
    baseline: Nanos,
    round_ends_at: Nanos,
    /// After a change of the limit it is `None`, until a poll that began after that has ended.
    /// Those from before would tell of the old limit.
    window: Option<Window>,
    changed_at: Nanos,
    /// The mean poll and the most sleepers at once, in the last window that was no baseline.
    last: (Nanos, usize),
    counted_until: Nanos,
}

impl Limit {
    pub(crate) fn get(&self, procs: usize) -> usize {
        match self.phase {
            Phase::Baseline => procs,
            _ => self
                .sleepers
                .min(self.most.unwrap_or(usize::MAX))
                .max(procs),
        }
    }

    /// Counts the time up to `now`, in which `sleepers` were under way. Called before that changes.
    pub(crate) fn advance(&mut self, now: Nanos, sleepers: usize) {
        let passed = now.saturating_sub(self.counted_until);
        self.counted_until += passed;
        if sleepers == 0 && passed >= LONG_AGO {
            // A limit that suited an earlier load could admit hundreds of the next at once.
            *self = Limit {
                counted_until: now,
                ..Limit::default()
            };
        } else if let Some(window) = &mut self.window {
            window.time_in_polls += passed * sleepers as Nanos;
            window.peak = window.peak.max(sleepers);
        }
    }

    /// Counts the end of a sleeper that `began` then. True if that has completed a measurement.
    pub(crate) fn end_poll(&mut self, began: Nanos, now: Nanos, procs: usize) -> bool {
        let Some(window) = &mut self.window else {
            self.window = (began >= self.changed_at).then(Window::default);
            return false;
        };
        window.ended += 1;
        window.lengths += now.saturating_sub(began);
        if window.ended < window.peak.max(SAMPLES) {
            return false;
        }
        let (window, before) = (std::mem::take(window), self.get(procs));
        self.decide(&window, now, procs);
        if self.get(procs) != before {
            (self.window, self.changed_at) = (None, now);
        }
        true
    }

    fn decide(&mut self, window: &Window, now: Nanos, procs: usize) {
        let limit = self.get(procs);
        let floor = window.time_in_polls / (window.ended + window.peak) as Nanos;
        let mean = floor.max(window.lengths / window.ended as Nanos);
        let is_full = window.peak >= limit;
        if self.phase == Phase::Baseline {
            // A burst of retakes is still under way, and may be a queue already.
            if window.peak > 2 * procs {
                return;
            }
            (self.baseline, self.phase) = (mean, Phase::Growing);
            self.round_ends_at = now + LONG_AGO.max(ROUND * mean);
            // Go back to the limit of the last round, if it is still used and still does no harm.
            let (last_mean, last_peak) = self.last;
            let kept = self.sleepers.min(2 * last_peak) * usize::from(is_near(last_mean, mean));
            self.sleepers = kept.max(procs << u32::from(is_full));
            return;
        }
        self.last = (mean, window.peak);
        if !is_near(mean, self.baseline) {
            // In a queue the wait grows with the number, so this many would take the baseline.
            let fitting = (limit as Nanos * self.baseline).div_ceil(mean.max(1)) as usize;
            (self.sleepers, self.phase) = (fitting.min(limit / 2), Phase::Settled);
            self.last.0 = self.baseline;
        } else if is_full && self.phase == Phase::Growing {
            self.sleepers = 2 * limit;
        }
        if now >= self.round_ends_at {
            (self.phase, self.most) = (Phase::Baseline, None);
        }
    }

    /// A semaphore with fewer permits than Ps would be full on tokio too, and tells nothing.
    pub(crate) fn note_full_semaphore(&mut self, size: usize, procs: usize) {
        if size >= procs {
            self.most = Some(self.most.map_or(size, |most| most.min(size)));
        }
    }

    /// For when no poll ends, since those under way may be waiting for one that has not begun.
    pub(crate) fn raise_to(&mut self, sleepers: usize, now: Nanos) {
        self.sleepers = sleepers;
        (self.phase, self.window, self.most) = (Phase::Settled, None, None);
        (self.round_ends_at, self.changed_at) = (now, now);
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;

    const MS: Nanos = 1_000_000;

    /// Runs endless calls on 2 Ps for 10 s. `length` gives a call's milliseconds from the time, and
    /// from how many are under way with it. Returns each call's start, and that number.
    fn calls(length: impl Fn(Nanos, Nanos) -> Nanos) -> Vec<(Nanos, usize)> {
        let (mut limit, mut ends, mut now) = (Limit::default(), BinaryHeap::new(), 0);
        let mut started = Vec::new();
        while now < 10_000 * MS {
            while ends.len() < limit.get(2).min(64) {
                ends.push(Reverse((
                    now + MS * length(now / MS, ends.len() as Nanos + 1),
                    now,
                )));
                started.push((now / MS, ends.len()));
            }
            let began;
            Reverse((now, began)) = *ends.peek().unwrap();
            limit.advance(now, ends.len());
            ends.pop();
            limit.end_poll(began, now, 2);
        }
        started
    }

    fn most_at_once(calls: &[(Nanos, usize)], from: Nanos) -> usize {
        calls
            .iter()
            .filter(|call| call.0 >= from)
            .map(|call| call.1)
            .max()
            .unwrap()
    }

    #[test]
    fn calls_that_do_not_wait_for_each_other_get_most_of_what_they_ask_for() {
        let at_best = 64 * 10_000 / 20;
        assert!(calls(|_, _| 20).len() > at_best * 8 / 10);
    }

    #[test]
    fn a_server_is_never_sent_more_than_twice_what_it_serves_at_once() {
        for (capacity, most) in [(1, 4), (2, 4), (8, 16)] {
            let calls = calls(|_, at_once| 8 * at_once.max(capacity) / capacity);
            assert_eq!(most_at_once(&calls, 0), most);
        }
    }

    #[test]
    fn a_full_semaphore_caps_the_limit_unless_tokio_would_fill_it_too() {
        for (size, expected) in [(0, 16), (1, 16), (2, 2), (5, 5), (40, 16)] {
            let mut limit = Limit::default();
            limit.raise_to(16, 0);
            limit.note_full_semaphore(size, 2);
            limit.note_full_semaphore(500, 2);
            assert_eq!(limit.get(2), expected);
            limit.raise_to(32, 0);
            assert_eq!(limit.get(2), 32, "sleepers that are stuck get more");
        }
    }

    #[test]
    fn sleepers_that_are_stuck_at_a_baseline_do_not_get_the_last_rounds_limit() {
        let mut limit = Limit {
            sleepers: 256,
            ..Limit::default()
        };
        limit.raise_to(4, 0);
        assert_eq!(limit.get(2), 4);
    }

    #[test]
    fn after_an_outage_the_calls_stop_timing_out() {
        let calls = calls(|now, at_once| {
            if now < 3000 {
                56
            } else {
                (8 * at_once).min(56)
            }
        });
        assert_eq!(
            [0, 3000 + 40 * 56].map(|from| most_at_once(&calls, from)),
            [64, 4]
        );
    }
}
