//! What a workload is, whichever runtime it was compiled for.

/// Something to measure. In every figure, less is better.
pub struct Workload {
    /// What the filters on the command line match.
    pub name: &'static str,
    /// One for each figure that `run` returns.
    pub titles: &'static [&'static str],
    pub kind: Kind,
    pub unit: Unit,
    /// Panics if the result is wrong. Returns no figures if this OS cannot supply them.
    pub run: fn(Setup) -> Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Throughput,
    /// Throughput of blocking calls. The designs differ so much here that these rows would
    /// carry the mean, so it is also given without them.
    Blocking,
    /// In no mean, as delay, memory and power are.
    Cost,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    PerSecond,
    /// So many a second, where more is better.
    Rate,
    Count,
}

/// What both sides are given.
#[derive(Clone, Copy)]
pub struct Setup {
    pub procs: usize,
    pub scale: f64,
    /// Multiplies the tasks, timers or connections that there are at once.
    pub crowd: u64,
}

impl Setup {
    /// What passes the workers and the scale on to a child.
    pub fn arguments(self) -> [String; 2] {
        [
            format!("--procs={}", self.procs),
            format!("--scale={}", self.scale),
        ]
    }

    /// `count` at this scale, and at least one.
    pub fn scaled(self, count: u64) -> u64 {
        ((count as f64 * self.scale).round() as u64).max(1)
    }
}

/// The smallest of `values` that `fraction` of them do not exceed.
pub fn percentile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank: usize = (values.len() as f64 * fraction).ceil() as usize;
    values[rank.max(1) - 1]
}
