//! What a run measures. Times are in microseconds.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// A figure that each part of a service has. "Judged" is the time in which the bounds apply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// The longest wait for a turn that ended after the last change of load, in full.
    Wait,
    /// The longest wait for a turn, counting only judged time.
    JudgedWait,
    /// The longest wait for a lock, a pool or an actor.
    QueueWait,
    /// The most tasks alive at once in the whole run. Part 0 holds it for all parts.
    Tasks,
    /// Without those that wait for a lock, a pool or an actor. Those pile up on tokio too, whenever
    /// a worker is free.
    JudgedTasks,
    /// The most messages that had begun their stages and not ended them.
    UnderWay,
    /// Messages that have been through their stages.
    Done,
    JudgedDone,
    /// Time spent computing or blocking, as the stages ask, and in calls that were answered.
    Work,
    JudgedWork,
    /// Calls to the backend and requests to the pool that ended in judged time.
    Calls,
    Timeouts,
    /// Those that timed out, and the requests to the pool that would have if the task's wait for
    /// its turn had counted. A task that gets its turn sooner starts its timeout sooner.
    Late,
    /// How many threads have polled a task. Part 0 holds it.
    Threads,
    /// The process's peak resident memory in KiB. Part 0 holds it.
    Memory,
}

impl Figure {
    pub const COUNT: usize = Self::Memory as usize + 1;
}

/// The figures of one run, by figure and part. A child process prints them for its parent.
#[derive(Clone, Debug, Default)]
pub struct Figures(BTreeMap<(usize, usize), u64>);

impl Figures {
    pub fn set(&mut self, figure: Figure, part: usize, value: u64) {
        self.0.insert((figure as usize, part), value);
    }

    pub fn of_part(&self, figure: Figure, part: usize) -> u64 {
        let value = self.0.get(&(figure as usize, part));
        value.copied().unwrap_or_default()
    }

    pub fn sum(&self, figure: Figure) -> u64 {
        self.of_all_parts(figure).map(|(_, value)| value).sum()
    }

    /// Is this figure higher than `other`'s in any part?
    pub fn exceeds(&self, other: &Figures, figure: Figure) -> bool {
        (self.of_all_parts(figure)).any(|(part, value)| value > other.of_part(figure, part))
    }

    /// The part with the largest value, and that value.
    pub fn largest(&self, figure: Figure) -> (usize, u64) {
        let largest = self.of_all_parts(figure).max_by_key(|(_, value)| *value);
        largest.unwrap_or_default()
    }

    fn of_all_parts(&self, figure: Figure) -> impl Iterator<Item = (usize, u64)> {
        let row = figure as usize;
        let cells = self.0.range((row, 0)..(row + 1, 0));
        cells.map(|((_, part), value)| (*part, *value))
    }
}

impl FromIterator<((usize, usize), u64)> for Figures {
    fn from_iter<I: IntoIterator<Item = ((usize, usize), u64)>>(cells: I) -> Self {
        Self(cells.into_iter().collect())
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((figure, part), value) in &self.0 {
            writeln!(f, "{figure} {part} {value}")?;
        }
        Ok(())
    }
}

impl FromStr for Figures {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cell = |line: &str| {
            let mut words = line.split(' ');
            let place = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            Some((place, words.next()?.parse().ok()?))
        };
        let cells = text.lines().map(|line| cell(line).ok_or(line));
        let figures = cells.collect::<Result<Self, _>>();
        figures.map_err(|line| format!("it printed `{line}`"))
    }
}
