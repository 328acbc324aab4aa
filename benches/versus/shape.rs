//! What a shape is, whichever runtime it was compiled for.

use std::time::Duration;

use crate::work::Work;
use crate::workload::Setup;

/// The microseconds of work for each poll that a shape is run with.
pub const SWEEP: &[u32] = &[0, 1, 10, 100, 1000];

/// About how long a sample takes on 2 cores, at scale 1.
const SAMPLE: Duration = Duration::from_millis(20);

/// A small program in the shape of a real one. In every figure, less is better.
pub struct Shape {
    pub name: &'static str,
    pub title: &'static str,
    /// Panics if the result is wrong.
    pub run: fn(Job) -> Sample,
    pub size: Size,
    /// The part of [`SWEEP`] that fits in a sample.
    pub sweep: &'static [u32],
    /// The point of the sweep that counts for the geometric mean.
    pub point: u32,
    pub judged: Figure,
    /// The least median ratio, for a shape that has a target of its own.
    pub floor: Option<f64>,
    /// Run only to judge a change, never to tune one.
    pub aside: bool,
}

/// An estimate of what an item takes. It only sets how many of them a sample has, on both sides.
#[derive(Clone, Copy)]
pub struct Size {
    /// Items come in multiples of this, so that the shape's tasks can share them evenly.
    pub grain: u64,
    /// The wall time of an item with no work.
    pub micros: f64,
    /// What each microsecond of work for a poll adds to that.
    pub per_work: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Wall,
    Cpu,
    P99,
}

/// What one sample is to do.
#[derive(Clone, Copy)]
pub struct Job {
    pub procs: usize,
    pub items: u64,
    pub grain: u64,
    pub work: Work,
}

/// Nanoseconds. The times are for each item, and a figure that was not measured is zero.
#[derive(Clone, Copy)]
pub struct Sample {
    pub wall: f64,
    pub cpu: f64,
    pub p99: f64,
}

impl Shape {
    /// A shape that is judged by its wall time, over the whole sweep.
    pub const fn new(
        name: &'static str,
        title: &'static str,
        point: u32,
        (grain, micros, per_work): (u64, f64, f64),
        run: fn(Job) -> Sample,
    ) -> Shape {
        Shape {
            name,
            title,
            run,
            size: Size {
                grain,
                micros,
                per_work,
            },
            sweep: SWEEP,
            point,
            judged: Figure::Wall,
            floor: None,
            aside: false,
        }
    }

    pub const fn sweep(self, sweep: &'static [u32]) -> Shape {
        Shape { sweep, ..self }
    }

    pub const fn judged(self, judged: Figure, floor: f64) -> Shape {
        Shape {
            judged,
            floor: Some(floor),
            ..self
        }
    }

    pub const fn aside(self) -> Shape {
        Shape {
            aside: true,
            ..self
        }
    }

    pub fn job(&self, setup: Setup, micros: u32, steps_per_micro: f64) -> Job {
        let each = self.size.micros + self.size.per_work * f64::from(micros);
        let grains = SAMPLE.as_micros() as f64 * setup.scale / each / self.size.grain as f64;
        Job {
            procs: setup.procs,
            items: (grains.round() as u64).max(1) * self.size.grain,
            grain: self.size.grain,
            work: Work::new(micros, steps_per_micro),
        }
    }
}

impl Job {
    /// The items of each of `tasks` tasks.
    pub fn share(self, tasks: u64) -> u64 {
        assert_eq!(self.grain % tasks, 0, "the shape's grain fits its tasks");
        self.items / tasks
    }
}
