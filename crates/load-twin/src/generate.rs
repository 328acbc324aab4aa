//! The service of a seed.

use std::time::Duration;

use fastrand::Rng;

use crate::service::{
    Actor, Backend, Entrance, Feed, Handling, Resource, Service, Source, Stage, When, Wrapper, ms,
    us,
};

/// Above this, the senders' threads would take a share of the CPU that shows in the figures.
const MAX_MESSAGES_PER_SECOND: f64 = 4000.0;

/// A call with a shorter timeout fails whenever the kernel is late.
const SHORTEST_TIMEOUT: Duration = ms(20);

/// The most that one burst through a socket or a channel holds.
const FLOOD: u32 = 50_000;

pub fn service(seed: u64) -> Service {
    let mut rng = Rng::with_seed(seed);
    // A run lasts for 40 of its longest polls, so most services have short ones.
    let longest = ms(match rng.u32(..100) {
        0..15 => 2,
        15..70 => 20,
        70..92 => 50,
        92..97 => 120,
        _ => 300,
    });
    let themes = [Theme::Mixed, Theme::Work, Theme::Calls, Theme::Lock];
    let theme = themes[rng.usize(..themes.len())];
    Generator {
        rng,
        longest,
        theme,
    }
    .service()
}

/// A few seeds with short runs, whose services have every kind of part between them.
pub fn smoke_seeds() -> Vec<u64> {
    const WORDS: &str = "Open Closed Burst Batch Loops Ticks Stream Channel Accept Spawn Inline \
        Task Child Block Sleep Call Tell Ask StdMutex Closure (Mutex Semaphore Pool Only";
    let mut missing: Vec<_> = WORDS.split(' ').collect();
    let short = (0..500).map(|seed| (seed, service(seed)));
    let short: Vec<_> = short
        .filter(|(_, service)| service.schedule().end <= ms(4000))
        .map(|(seed, service)| (seed, service.to_string()))
        .collect();
    let mut seeds = Vec::new();
    while !missing.is_empty() {
        let found = |text: &str| missing.iter().filter(|word| text.contains(**word)).count();
        let best = short.iter().max_by_key(|(_, text)| found(text));
        let (seed, text) = best
            .filter(|(_, text)| found(text) > 0)
            .expect("a part is never generated");
        missing.retain(|word| !text.contains(word));
        seeds.push(*seed);
    }
    seeds
}

/// What most sources of a service do. In an even mix, no one kind of stage gets the load that
/// shows its faults.
#[derive(Clone, Copy)]
enum Theme {
    Mixed,
    Calls,
    /// One long stage that computes or blocks.
    Work,
    /// That stage, in half of the sources under the mutex.
    Lock,
}

struct Generator {
    theme: Theme,
    rng: Rng,
    /// The most that the stages of one part may take together.
    longest: Duration,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn service(&mut self) -> Service {
        let mut time = Duration::ZERO;
        let changes = (0..self.pick(&[0, 1, 1, 2])).map(|_| {
            time += ms(self.rng.u64(3..=10) * 100);
            time
        });
        let changes = changes.collect();
        let timeout = self.longest.min(ms(60));
        let mut service = Service {
            workers: self.pick(&[1, 2, 2, 2, 2]),
            changes,
            sources: Vec::new(),
            actors: Vec::new(),
            permits: self.pick(&[1, 2, 4, 16]),
            backend: Backend {
                servers: self.pick(&[1, 1, 2, 8]),
                service_time: timeout / self.pick(&[4, 5, 10]),
                timeout,
                outage: self.rng.u32(..4) == 0,
            },
        };
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            let mut stages = self.stages(0);
            self.end_turn(&mut stages);
            let capacity = self.pick(&[Some(1), Some(16), Some(1024)]);
            service.actors.push(Actor { capacity, stages });
        }
        let levels: Vec<f64> = (0..=service.changes.len())
            .map(|_| self.pick(&[0.1, 0.5, 0.8, 1.2, 2.0, 2.0]))
            .collect();
        let count: u32 = self.pick(&[1, 2, 2, 3, 4]);
        for _ in 0..count {
            let shares = levels.iter().map(|level| level / f64::from(count));
            let source = self.source(&service, shares);
            service.sources.push(source);
        }
        service
    }

    /// `shares` is the load in each phase, as a part of what tokio can serve.
    fn source(&mut self, service: &Service, shares: impl Iterator<Item = f64>) -> Source {
        use Entrance::{Accept, Channel, Spawn, Stream};
        use Handling::{Child, Inline, Task};
        let entrance = self.pick(&[Stream, Stream, Channel, Accept, Accept, Spawn]);
        let handling = self.pick(&[Inline, Task, Task, Task, Child]);
        let feed = match self.rng.u32(..12) {
            0..4 => Feed::Open(entrance, handling),
            4..6 => Feed::Closed(entrance, handling),
            6..8 => Feed::Burst(entrance, handling),
            8 => Feed::Batch,
            9 | 10 => Feed::Loops,
            _ => Feed::Ticks(ms(self.pick(&[1, 10, 50, 200]))),
        };
        let mut stages = self
            .themed_stages()
            .unwrap_or_else(|| self.stages(service.actors.len()));
        // Loops that fight for a lock on two workers wait for it each time, and need no yield.
        let contends = feed == Feed::Loops
            && service.workers > 1
            && (stages.iter()).any(|stage| matches!(stage, Stage::Hold(Resource::Mutex, _)));
        match feed {
            _ if contends => {}
            Feed::Open(_, Inline) | Feed::Closed(_, Inline) | Feed::Burst(_, Inline) => {
                self.end_turn(&mut stages);
            }
            Feed::Ticks(_) => self.end_turn(&mut stages),
            // With no await at all, the loop would never give its worker back.
            Feed::Loops => stages.push(Stage::Yield),
            _ => {}
        }
        let capacity = capacity(service, &stages);
        let amounts = shares.map(|share| match feed {
            Feed::Open(..) => (share * capacity).ceil() as u32,
            Feed::Burst(Stream | Channel, _) if share > 0.4 => FLOOD,
            // So many seconds of work.
            Feed::Burst(..) | Feed::Batch => (share * capacity * self.pick(&[1.0, 3.0])) as u32,
            Feed::Loops if contends => 4 + (share * 16.0) as u32,
            Feed::Closed(..) | Feed::Loops => (share * self.pick(&[4.0, 16.0, 64.0])).ceil() as u32,
            Feed::Ticks(period) => {
                (share * capacity * period.as_secs_f64()).clamp(1.0, 100.0) as u32
            }
        });
        let amounts = amounts.collect();
        Source {
            feed,
            amounts,
            stages,
        }
    }

    /// A loop whose next message is ready serves up to 128 in one poll. Unless they are short, that
    /// poll would outlast the run.
    fn end_turn(&mut self, stages: &mut Vec<Stage>) {
        let is_short = |stage: &Stage| matches!(stage, Stage::Compute(time) if *time <= us(200));
        if !stages.iter().all(is_short) {
            stages.push(Stage::Yield);
        }
    }

    fn themed_stages(&mut self) -> Option<Vec<Stage>> {
        let length = self.longest / self.pick(&[1, 2, 4]);
        let work = self.pick(&[Stage::Compute as fn(_) -> _, Stage::Compute, Stage::Block])(length);
        let stage = match self.theme {
            _ if self.rng.u32(..4) == 0 => return None,
            Theme::Work => work,
            Theme::Calls if self.longest >= SHORTEST_TIMEOUT => Stage::Call,
            Theme::Lock if self.rng.bool() => Stage::Hold(Resource::Mutex, vec![work]),
            Theme::Lock => work,
            Theme::Calls | Theme::Mixed => return None,
        };
        Some(vec![Stage::Compute(us(20)), stage])
    }

    /// The stages of one part, which may name so many `actors`.
    fn stages(&mut self, actors: usize) -> Vec<Stage> {
        let mut stages = vec![Stage::Compute(us(self.pick(&[10, 20, 100])))];
        let count = self.pick(&[0, 1, 1, 1, 2, 2, 3]);
        for _ in 0..count {
            stages.push(self.stage(self.longest / count, actors));
        }
        stages
    }

    fn stage(&mut self, most: Duration, actors: usize) -> Stage {
        match self.rng.u32(..20) {
            0 => Stage::Hold(Resource::Mutex, vec![self.held(most)]),
            1 => Stage::Hold(Resource::Semaphore, vec![self.held(most)]),
            2 | 3 => {
                let pool = Resource::Pool(ms(self.pick(&[20, 100, 500])));
                Stage::Hold(pool, vec![self.held(most)])
            }
            4 => Stage::Only(When::OneIn(self.pick(&[2, 10, 100])), vec![self.work(most)]),
            5 => Stage::Only(When::First(self.pick(&[2, 20])), vec![self.work(most)]),
            6 | 7 if actors > 0 => Stage::Tell(self.rng.usize(..actors)),
            8..11 if actors > 0 => Stage::Ask(self.rng.usize(..actors)),
            11 => Stage::Yield,
            _ => self.held(most),
        }
    }

    /// A stage that may run while a lock or a permit is held.
    fn held(&mut self, most: Duration) -> Stage {
        match self.rng.u32(..10) {
            0 => Stage::Sleep(self.length(most)),
            1 => Stage::Sync(Wrapper::StdMutex, vec![self.work(most)]),
            2 => Stage::Sync(Wrapper::Closure, vec![self.work(most)]),
            3 | 4 if most == self.longest && most >= SHORTEST_TIMEOUT => Stage::Call,
            _ => self.work(most),
        }
    }

    fn work(&mut self, most: Duration) -> Stage {
        match self.rng.bool() {
            true => Stage::Compute(self.length(most)),
            false => Stage::Block(self.length(most)),
        }
    }

    fn length(&mut self, most: Duration) -> Duration {
        let length = most / self.pick(&[1, 1, 2, 4, 10, 20, 100]);
        us(length.as_micros() as u64 / 10 * 10)
    }
}

/// About how many messages a second tokio can take through `stages`, with nothing else to do.
fn capacity(service: &Service, stages: &[Stage]) -> f64 {
    let cost = cost(service, stages);
    let seconds = (cost.workers / service.workers as f64).max(cost.serial);
    (1.0 / seconds).min(MAX_MESSAGES_PER_SECOND / 2.0)
}

/// The seconds that one message takes, on average.
#[derive(Clone, Copy, Default)]
struct Cost {
    /// Of a worker or a core.
    workers: f64,
    /// From start to end, with no queue.
    elapsed: f64,
    /// Of whatever serves only one at a time. A pool of n counts an nth.
    serial: f64,
}

fn cost(service: &Service, stages: &[Stage]) -> Cost {
    let mut sum = Cost::default();
    for stage in stages {
        let one = cost_of_stage(service, stage);
        sum.workers += one.workers;
        sum.elapsed += one.elapsed;
        sum.serial += one.serial;
    }
    sum
}

fn cost_of_stage(service: &Service, stage: &Stage) -> Cost {
    let busy = |time: Duration| Cost {
        workers: time.as_secs_f64(),
        elapsed: time.as_secs_f64(),
        serial: 0.0,
    };
    let shared_by = |places: usize, inner: Cost| Cost {
        serial: inner.serial.max(inner.elapsed / places as f64),
        ..inner
    };
    let inner = cost(service, stage.body());
    match stage {
        Stage::Compute(time) | Stage::Block(time) => busy(*time),
        Stage::Sleep(time) => Cost {
            workers: 0.0,
            ..busy(*time)
        },
        Stage::Call => shared_by(service.backend.servers, busy(service.backend.service_time)),
        Stage::Tell(actor) | Stage::Ask(actor) => {
            shared_by(1, cost(service, &service.actors[*actor].stages))
        }
        Stage::Sync(Wrapper::StdMutex, _) | Stage::Hold(Resource::Mutex, _) => shared_by(1, inner),
        Stage::Hold(..) => shared_by(service.permits, inner),
        Stage::Sync(Wrapper::Closure, _) => inner,
        Stage::Only(When::OneIn(count), _) => Cost {
            workers: inner.workers / *count as f64,
            elapsed: inner.elapsed / *count as f64,
            serial: inner.serial / *count as f64,
        },
        Stage::Only(When::First(_), _) | Stage::Yield | Stage::Rebuild(_) => Cost::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::MAX_PARTS;

    #[test]
    fn most_runs_are_short_and_some_have_polls_of_300_ms() {
        let services: Vec<_> = (0..1000).map(service).collect();
        assert!(services.iter().all(|it| it.parts().count() <= MAX_PARTS));
        let longest: Vec<_> = services.iter().map(Service::longest_poll).collect();
        assert!(longest.iter().filter(|poll| **poll <= ms(75)).count() >= 900);
        assert!((ms(300)..ms(301)).contains(longest.iter().max().unwrap()));
    }
}
