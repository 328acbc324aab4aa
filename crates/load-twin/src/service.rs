//! What a service is, and how it is printed.

use std::fmt;
use std::time::Duration;

/// A service has at most this many sources and actors together.
pub const MAX_PARTS: usize = 6;

/// The bounds are checked for this long, at the end of a run.
const JUDGED: Duration = Duration::from_secs(2);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub workers: usize,
    /// When the load changes, counted from the start. There is one phase more than changes.
    pub changes: Vec<Duration>,
    pub sources: Vec<Source>,
    pub actors: Vec<Actor>,
    /// The size of the one semaphore, and of the one pool.
    pub permits: usize,
    pub backend: Backend,
}

/// Work that keeps coming. Each message, turn or tick goes through `stages`.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub feed: Feed,
    /// One for each phase. `Feed` says what they count.
    pub amounts: Vec<u32>,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    /// So many messages a second, whatever becomes of them.
    Open(Entrance, Handling),
    /// So many clients, which each wait for an answer before they ask again.
    Closed(Entrance, Handling),
    /// So many messages as the phase begins, as fast as the entrance takes them.
    Burst(Entrance, Handling),
    /// As the phase begins, one task spawns so many.
    Batch,
    /// So many tasks, which go through the stages again and again.
    Loops,
    /// So many tasks, which go through the stages once in each period.
    Ticks(Duration),
}

/// How a message gets from its sender's thread into the runtime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entrance {
    /// One task reads them all from a socket.
    Stream,
    /// One task receives them all from a bounded channel.
    Channel,
    /// Each is a connection, which an accept loop takes.
    Accept,
    /// The sender's thread spawns a task for each.
    Spawn,
}

/// Who takes a message through the stages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    /// The task that has received it.
    Inline,
    /// A task of its own.
    Task,
    /// A task of its own, which a quick one in between spawns.
    Child,
}

/// A task that serves a channel. Its stages name no actor.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    /// `None` for an unbounded channel.
    pub capacity: Option<usize>,
    pub stages: Vec<Stage>,
}

/// Threads outside the runtime, which answer blocking calls in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backend {
    pub servers: usize,
    pub service_time: Duration,
    pub timeout: Duration,
    /// It answers nothing during the first phase, if there is a second.
    pub outage: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Compute(Duration),
    /// Puts the thread to sleep.
    Block(Duration),
    /// Awaits a timer.
    Sleep(Duration),
    Yield,
    /// Makes a blocking call to the backend.
    Call,
    /// Builds a table of so many MiB of small allocations, in place of the last one.
    Rebuild(u32),
    /// Sends a message to this actor.
    Tell(usize),
    /// Sends a message to this actor, and awaits the answer.
    Ask(usize),
    /// Runs the stages, none of which may await, in the way that `Wrapper` says.
    Sync(Wrapper, Vec<Stage>),
    /// Runs the stages while it holds something. They take nothing further but the std mutex.
    Hold(Resource, Vec<Stage>),
    /// Runs the stages for some of the messages.
    Only(When, Vec<Stage>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wrapper {
    StdMutex,
    /// In a closure of `spawn_blocking`.
    Closure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Mutex,
    Semaphore,
    /// A second semaphore, for which a task waits only so long.
    Pool(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    OneIn(u64),
    First(u64),
}

impl When {
    pub fn includes(self, message: u64) -> bool {
        match self {
            Self::OneIn(count) => message % count == count - 1,
            Self::First(count) => message < count,
        }
    }
}

impl Stage {
    /// The stages inside this one.
    pub fn body(&self) -> &[Stage] {
        match self {
            Self::Sync(_, body) | Self::Hold(_, body) | Self::Only(_, body) => body,
            _ => &[],
        }
    }

    /// Whether this stage, or one inside it, passes `test`.
    fn any(&self, test: &impl Fn(&Stage) -> bool) -> bool {
        test(self) || self.body().iter().any(|stage| stage.any(test))
    }
}

/// The times of a run, counted from its start.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub last_change: Duration,
    /// The bounds apply from here on.
    pub settled: Duration,
    pub end: Duration,
}

impl Service {
    /// The stages of each part: the sources, and then the actors.
    pub fn parts(&self) -> impl Iterator<Item = &[Stage]> {
        let sources = self.sources.iter().map(|source| &source.stages[..]);
        sources.chain(self.actors.iter().map(|actor| &actor.stages[..]))
    }

    pub fn part_name(&self, part: usize) -> String {
        match part.checked_sub(self.sources.len()) {
            None => format!("source {part}"),
            Some(actor) => format!("actor {actor}"),
        }
    }

    pub fn uses(&self, test: impl Fn(&Stage) -> bool) -> bool {
        self.parts().flatten().any(|stage| stage.any(&test))
    }

    /// The longest that one message can keep a thread between two awaits that are sure to wait.
    pub fn longest_poll(&self) -> Duration {
        let runs = self.parts().flat_map(|stages| {
            stages.split(|stage| matches!(stage, Stage::Sleep(_) | Stage::Yield))
        });
        let lengths = runs.map(|run| self.thread_time(run));
        lengths.max().unwrap_or_default()
    }

    fn thread_time(&self, stages: &[Stage]) -> Duration {
        let time = |stage: &Stage| match stage {
            Stage::Compute(time) | Stage::Block(time) => *time,
            Stage::Call => self.backend.timeout,
            _ => self.thread_time(stage.body()),
        };
        stages.iter().map(time).sum()
    }

    pub fn schedule(&self) -> Schedule {
        let last_change = self.changes.last().copied().unwrap_or_default();
        let settled = last_change + ms(1000).max(40 * self.longest_poll());
        Schedule {
            last_change,
            settled,
            end: settled + JUDGED,
        }
    }

    pub fn phase_at(&self, time: Duration) -> usize {
        self.changes.partition_point(|change| *change <= time)
    }

    /// When each phase begins and ends.
    pub fn phases(&self) -> Vec<(Duration, Duration)> {
        let edges = [&[Duration::ZERO][..], &self.changes, &[self.schedule().end]].concat();
        edges.windows(2).map(|pair| (pair[0], pair[1])).collect()
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (workers, changes) = (self.workers, &self.changes);
        let Schedule { settled, end, .. } = self.schedule();
        writeln!(
            f,
            "    workers: {workers}, load changes at {changes:?}, judged from {settled:.1?} to {end:.1?}"
        )?;
        for (index, source) in self.sources.iter().enumerate() {
            let (feed, amounts, stages) = (source.feed, &source.amounts, &source.stages);
            writeln!(f, "    source {index}: {feed:?} {amounts:?} -> {stages:?}")?;
        }
        for (index, Actor { capacity, stages }) in self.actors.iter().enumerate() {
            writeln!(f, "    actor {index}: capacity {capacity:?} -> {stages:?}")?;
        }
        if self.uses(|it| matches!(it, Stage::Hold(Resource::Semaphore | Resource::Pool(_), _))) {
            writeln!(f, "    permits: {}", self.permits)?;
        }
        if self.uses(|stage| *stage == Stage::Call) {
            writeln!(f, "    {:?}", self.backend)?;
        }
        Ok(())
    }
}
