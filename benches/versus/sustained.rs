//! What a case of overload is, whichever runtime it was compiled for.

use std::thread;
use std::time::{Duration, Instant};

use crate::os;
use crate::work::Work;
use crate::workload::{Setup, percentile};

/// The start of a run, in which gmp learns which tasks are slow. It does not count.
const LEFT_OUT: Duration = Duration::from_secs(1);

/// What counts, at scale 1.
const MEASURED: Duration = Duration::from_secs(2);

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(Conditions) -> Figures,
}

impl Case {
    pub const fn new(
        name: &'static str,
        title: &'static str,
        run: fn(Conditions) -> Figures,
    ) -> Case {
        Case { name, title, run }
    }
}

#[derive(Clone, Copy)]
pub struct Conditions {
    pub procs: usize,
    pub work: Work,
    measured: Duration,
}

impl Conditions {
    pub fn new(setup: Setup, steps_per_micro: f64) -> Conditions {
        Conditions {
            procs: setup.procs,
            work: Work::new(0, steps_per_micro),
            measured: MEASURED.mul_f64(setup.scale),
        }
    }

    /// One that begins now.
    pub fn schedule(self, period: Duration) -> Schedule {
        Schedule {
            start: Instant::now(),
            period,
            measured: self.measured,
        }
    }
}

/// When an open-loop probe is due.
#[derive(Clone, Copy)]
pub struct Schedule {
    start: Instant,
    period: Duration,
    measured: Duration,
}

impl Schedule {
    pub fn later_by(self, delay: Duration) -> Schedule {
        Schedule {
            start: self.start + delay,
            ..self
        }
    }

    pub fn end(self) -> Instant {
        self.start + LEFT_OUT + self.measured
    }

    pub fn counts(self, time: Instant) -> bool {
        (self.start + LEFT_OUT..self.end()).contains(&time)
    }

    /// Sleeps until each probe is due.
    pub fn pace(self) -> impl Iterator<Item = ()> {
        let times = (0..).map(move |number| self.start + self.period * number);
        (times.take_while(move |&due| due < self.end()))
            .map(|due| thread::sleep(due.saturating_duration_since(Instant::now())))
    }

    /// Of probes that were sent at that time and took so long, in nanoseconds.
    pub fn p99(self, probes: impl IntoIterator<Item = (Instant, Duration)>) -> f64 {
        let counted = probes.into_iter().filter(|&(sent, _)| self.counts(sent));
        percentile(
            counted.map(|(_, took)| took.as_nanos() as f64).collect(),
            0.99,
        )
    }

    pub fn rate(self, done: usize) -> f64 {
        done as f64 / self.measured.as_secs_f64()
    }
}

/// The quick requests' p99, slow ones in a second, threads, and peak bytes.
pub struct Figures(pub [f64; 4]);

impl Figures {
    pub fn new(p99: f64, slow_rate: f64, threads: usize) -> Figures {
        let memory = os::usage().map_or(0, |usage| usage.peak_resident_bytes);
        Figures([p99, slow_rate, threads as f64, memory as f64])
    }
}
