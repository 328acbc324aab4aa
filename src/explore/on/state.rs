//! The players and the queued jobs, and one decision among them.
//!
//! Each decision has a *usual* outcome: a poll goes on to its end, then the one that has waited
//! longest begins, and a paused one goes on only when none can begin. Any other outcome is a
//! *switch*. A schedule is its list of switches, and the tool shrinks it by leaving some out. So
//! that the rest keep their meaning, a switch is placed by an actor's visits to one place in the
//! code, and an actor is known by its line of ancestors.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use super::clock::Anchor;
use super::search::{Candidate, Search};
use super::settings::Settings;
use super::story::{Dump, Story};
use super::turn::Seat;

/// Of a long queue only so many jobs are candidates, which bounds the cost of a decision.
const WINDOW: usize = 32;

/// One decision in so many goes to the longest wait, or a loop that spins could starve the rest.
const STEPS_PER_FAIR_ONE: u64 = 2048;

/// A runtime's timers and sockets.
pub(crate) trait Events: Send + Sync {
    /// Wakes what is due or ready.
    fn fire(&self);

    /// May `fire` find anything to do? This runs none of the program's wakers.
    fn is_due(&self) -> bool;

    /// Moves a paused clock to its next timer, if the runtime has nothing else to do.
    fn skip_ahead(&self) -> bool;

    fn next_deadline(&self) -> Option<Instant>;

    /// Can anything outside the process wake a task?
    fn has_sources(&self) -> bool;

    fn is_over(&self) -> bool;
}

pub(crate) type Work = Box<dyn FnOnce() + Send>;

/// The life of a pool's thread. It takes the program's hook for the start of a thread.
pub(crate) type Serve = Box<dyn FnOnce(&dyn Fn()) + Send>;

/// Starts a thread.
type Spawner = Box<dyn Fn(Serve) -> io::Result<()> + Send + Sync>;

/// Threads that run one kind of job for one runtime.
pub(crate) struct Pool {
    /// The most jobs that may have begun and not ended.
    limit: usize,
    /// Whether jobs are taken first in, first out. Those that are taken together still race.
    keeps_order: bool,
    pub(super) spawn: Spawner,
    pub(super) begun: AtomicUsize,
    /// The jobs that have stepped aside, and do not count as begun meanwhile.
    pub(super) aside: AtomicUsize,
    /// The jobs that have not ended, begun or not.
    pub(super) jobs: AtomicUsize,
    pub(super) threads: AtomicUsize,
    /// Its threads end when they are idle.
    pub(super) is_closed: AtomicBool,
}

impl Pool {
    pub(crate) fn new(limit: usize, keeps_order: bool, spawn: Spawner) -> Arc<Pool> {
        Arc::new(Pool {
            limit,
            keeps_order,
            spawn,
            begun: AtomicUsize::new(0),
            aside: AtomicUsize::new(0),
            jobs: AtomicUsize::new(0),
            threads: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
        })
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn jobs(&self) -> usize {
        self.jobs.load(Relaxed)
    }

    pub(crate) fn jobs_aside(&self) -> usize {
        self.aside.load(Relaxed)
    }

    /// How many of the queue's first jobs may begin.
    fn window(&self) -> usize {
        match self.limit.saturating_sub(self.begun.load(Relaxed)) {
            free if free == 0 || self.keeps_order => free.min(WINDOW),
            _ => WINDOW,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Task,
    Closure,
}

/// One poll of a task, or a closure.
pub(crate) struct Job {
    pub(crate) kind: Kind,
    pub(crate) id: u64,
    pub(crate) site: &'static Location<'static>,
    /// The task was woken during its last poll.
    pub(crate) has_yielded: bool,
    pub(crate) work: Work,
}

/// A task, a closure, or a thread of the program's own.
struct Actor {
    key: u64,
    /// `None` for a thread.
    origin: Option<(Kind, u64, &'static Location<'static>)>,
    children: u64,
    /// How often it has been at each place. Place zero stands for the end of a poll.
    visits: HashMap<usize, u64>,
}

/// Says when a wait is over. The waiting thread lends it for as long as it is [`Status::Waiting`].
pub(super) type Condition = &'static (dyn Fn() -> bool + Sync);

/// Why a player offers the turn.
pub(super) enum Reason {
    /// With the address of the operation's object, or zero.
    Point(usize),
    Yield,
    Wait(Option<Instant>, Condition),
    Idle,
}

pub(super) enum Status {
    Running,
    /// It runs, or sleeps, without the turn. Nobody waits for one that `computes`.
    Loose {
        computes: bool,
    },
    Ready(Candidate),
    Waiting(Option<Instant>, Condition),
    /// A pool's thread that has no job.
    Idle,
}

pub(super) struct Player {
    pub(super) seat: &'static Seat,
    pub(super) actor: usize,
    pub(super) status: Status,
    /// A job that it has been given, with the seed for its `select!`s.
    pub(super) work: Option<(Work, u64)>,
}

struct Queue {
    pool: Arc<Pool>,
    jobs: VecDeque<(Candidate, Work)>,
}

/// Where a candidate is.
#[derive(Clone, Copy)]
enum Source {
    Player(usize),
    Queue(usize, usize),
}

/// The outcome of a decision.
pub(super) enum Next {
    Player(&'static Seat),
    Job(Arc<Pool>, usize, Work),
}

pub(super) struct State {
    /// With `None`, no player can run and the monitor has the turn.
    pub(super) turn: Option<&'static Seat>,
    pub(super) players: Vec<Player>,
    pub(super) events: Vec<Arc<dyn Events>>,
    pub(super) dumps: Vec<Dump>,
    pub(super) story: Story,
    pub(super) last_tick: Anchor,
    /// None is empty.
    queues: Vec<Queue>,
    actors: Vec<Actor>,
    by_id: HashMap<u64, usize>,
    /// The actor that has had the turn last.
    last: usize,
    pub(super) step: u64,
    search: Search,
}

/// The parent of the actors that no player has made.
const OUTSIDE: usize = 0;

fn mix(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl State {
    pub(super) fn new(seed: u64, start: Anchor) -> State {
        let outside = Actor {
            key: 0,
            origin: None,
            children: 0,
            visits: HashMap::new(),
        };
        State {
            turn: None,
            players: Vec::new(),
            events: Vec::new(),
            dumps: Vec::new(),
            story: Story::default(),
            last_tick: start,
            queues: Vec::new(),
            actors: vec![outside],
            by_id: HashMap::new(),
            last: OUTSIDE,
            step: 0,
            search: Search::new(mix(seed)),
        }
    }

    pub(super) fn player(&mut self, seat: &Seat) -> &mut Player {
        let own = self.players.iter_mut().find(|it| it.seat == seat);
        own.expect("a seat has a player until its thread leaves")
    }

    pub(super) fn has_turn(&self, seat: &Seat) -> bool {
        self.turn == Some(seat)
    }

    fn add_actor(&mut self, parent: usize, job: Option<&Job>) -> usize {
        let parent = &mut self.actors[parent];
        parent.children += 1;
        let actor = Actor {
            key: mix((parent.key, parent.children)),
            origin: job.map(|job| (job.kind, job.id, job.site)),
            children: 0,
            visits: HashMap::new(),
        };
        self.actors.push(actor);
        self.actors.len() - 1
    }

    pub(super) fn add_player(&mut self, seat: &'static Seat, status: Status) {
        self.players.push(Player {
            seat,
            actor: OUTSIDE,
            status,
            work: None,
        });
    }

    /// Adds the player of a thread of the program's own. Returns the seed for its `select!`s.
    pub(super) fn add_thread(&mut self, seat: &'static Seat, settings: &Settings) -> u64 {
        let actor = self.add_actor(OUTSIDE, None);
        self.add_player(seat, Status::Running);
        self.player(seat).actor = actor;
        self.seed_of(actor, settings)
    }

    /// It does not depend on the other actors, so that leaving a switch out changes few choices.
    pub(super) fn seed_of(&self, actor: usize, settings: &Settings) -> u64 {
        let actor = &self.actors[actor];
        mix((settings.seed, actor.key, actor.visits.get(&0)))
    }

    pub(super) fn submit(&mut self, pool: &Arc<Pool>, job: Job, from: Option<&Seat>) {
        let actor = self.by_id.get(&job.id).copied().unwrap_or_else(|| {
            let parent = from.map_or(OUTSIDE, |seat| self.player(seat).actor);
            let actor = self.add_actor(parent, Some(&job));
            self.by_id.insert(job.id, actor);
            actor
        });
        let candidate = Candidate {
            has_yielded: job.has_yielded,
            ..self.candidate(actor)
        };
        pool.jobs.fetch_add(1, Relaxed);
        match (self.queues.iter_mut()).find(|it| Arc::ptr_eq(&it.pool, pool)) {
            Some(queue) => queue.jobs.push_back((candidate, job.work)),
            None => self.queues.push(Queue {
                pool: pool.clone(),
                jobs: VecDeque::from([(candidate, job.work)]),
            }),
        }
    }

    fn candidate(&self, actor: usize) -> Candidate {
        Candidate {
            actor,
            since: self.step,
            is_paused: false,
            has_yielded: false,
        }
    }

    /// Notes why a player has stopped.
    pub(super) fn stop(&mut self, seat: &Seat, reason: &Reason) {
        let actor = self.player(seat).actor;
        let mut candidate = self.candidate(actor);
        candidate.is_paused = matches!(reason, Reason::Point(_));
        candidate.has_yielded = matches!(reason, Reason::Yield);
        self.player(seat).status = match *reason {
            Reason::Point(_) | Reason::Yield => Status::Ready(candidate),
            Reason::Wait(deadline, is_over) => Status::Waiting(deadline, is_over),
            Reason::Idle => Status::Idle,
        };
    }

    /// The earliest time at which a player's wait ends.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadline = |player: &Player| match player.status {
            Status::Waiting(deadline, _) => deadline,
            _ => None,
        };
        self.players.iter().filter_map(deadline).min()
    }

    fn candidates(&mut self, now: Instant) -> (Vec<Candidate>, Vec<Source>) {
        let (mut candidates, mut sources) = (Vec::new(), Vec::new());
        for (index, queue) in self.queues.iter().enumerate() {
            for place in 0..queue.pool.window().min(queue.jobs.len()) {
                candidates.push(queue.jobs[place].0);
                sources.push(Source::Queue(index, place));
            }
        }
        for index in 0..self.players.len() {
            if let Status::Waiting(deadline, is_over) = self.players[index].status {
                if deadline.is_some_and(|it| it <= now) || is_over() {
                    let candidate = self.candidate(self.players[index].actor);
                    self.players[index].status = Status::Ready(candidate);
                }
            }
            if let Status::Ready(candidate) = self.players[index].status {
                candidates.push(candidate);
                sources.push(Source::Player(index));
            }
        }
        (candidates, sources)
    }

    /// Picks who goes on, if any can. `point` is the object and the place of the operation at
    /// which the calling thread stands, if it is in the middle of a poll.
    pub(super) fn decide(
        &mut self,
        settings: &Settings,
        now: Instant,
        point: Option<(usize, usize)>,
    ) -> Option<Next> {
        let (candidates, sources) = self.candidates(now);
        if candidates.is_empty() {
            return None;
        }
        self.step += 1;
        let (actor, place) = (&mut self.actors[self.last], point.map_or(0, |it| it.1));
        let visits = actor.visits.entry(place).or_default();
        *visits += 1;
        let moment = (actor.key, place, *visits);
        if let Some((object, _)) = point.filter(|_| settings.explains) {
            let name = self.name(self.last);
            self.story.point(settings, &name, object);
        }
        let chosen = match candidates.len() {
            1 => 0,
            _ => self.choose(settings, &candidates, point, moment),
        };
        if self.last != candidates[chosen].actor {
            self.last = candidates[chosen].actor;
            self.story.resume(self.last);
        }
        Some(match sources[chosen] {
            Source::Player(index) => Next::Player(self.players[index].seat),
            Source::Queue(index, place) => {
                let queue = &mut self.queues[index];
                let pool = queue.pool.clone();
                let (_, work) = queue.jobs.remove(place).expect("it was a candidate");
                if queue.jobs.is_empty() {
                    self.queues.remove(index);
                }
                pool.begun.fetch_add(1, Relaxed);
                Next::Job(pool, self.last, work)
            }
        })
    }

    fn choose(
        &mut self,
        settings: &Settings,
        candidates: &[Candidate],
        point: Option<(usize, usize)>,
        moment: (u64, usize, u64),
    ) -> usize {
        let all = 0..candidates.len();
        if self.step % STEPS_PER_FAIR_ONE == 0 {
            let oldest = all.min_by_key(|&it| candidates[it].since).unwrap_or(0);
            self.search.promote(&candidates[oldest]);
            return oldest;
        }
        let is_running = |&it: &usize| point.is_some() && candidates[it].actor == self.last;
        let next_in_line = (all.clone().filter(|it| !is_running(it)))
            .min_by_key(|&it| (candidates[it].is_paused, candidates[it].since))
            .unwrap_or(0);
        let usual = all.clone().find(is_running).unwrap_or(next_in_line);
        let key = |index: usize| self.actors[candidates[index].actor].key;
        let moment = || mix(moment);
        let chosen = match &settings.script {
            None => (self.search).choose(candidates, point.map(|(_, place)| (self.last, place))),
            // Without the switches that were left out, that actor may not be ready.
            Some(script) => script.get(&moment()).map_or(usual, |&wanted| {
                (all.clone().find(|&it| key(it) == wanted)).unwrap_or(next_in_line)
            }),
        };
        if chosen != usual {
            settings.record(format_args!("switch {} {}", moment(), key(chosen)));
            if settings.explains {
                self.explain(settings, candidates[chosen], candidates[usual], point);
            }
        }
        chosen
    }

    fn explain(
        &mut self,
        settings: &Settings,
        chosen: Candidate,
        usual: Candidate,
        point: Option<(usize, usize)>,
    ) {
        let other = self.title(chosen.actor);
        if point.is_some() {
            let name = self.name(self.last);
            return (self.story).pause(settings, (self.last, &name), &other);
        }
        let verb = if chosen.is_paused { "went on" } else { "ran" };
        let sentence = format!("{other} {verb} before {}", self.title(usual.actor));
        self.story.tell(settings, &sentence);
    }

    fn name(&self, actor: usize) -> String {
        match self.actors[actor].origin {
            Some((Kind::Task, id, _)) => format!("task {id}"),
            Some((Kind::Closure, id, _)) => format!("blocking call {id}"),
            None if actor == OUTSIDE + 1 => "the test's thread".to_owned(),
            None => "another thread".to_owned(),
        }
    }

    /// The name, for a sentence that has no line of this actor's.
    fn title(&self, actor: usize) -> String {
        match self.actors[actor].origin.zip(self.story.namer) {
            Some(((.., site), namer)) => {
                format!("{} (spawned at {})", self.name(actor), (namer.site)(site))
            }
            None => self.name(actor),
        }
    }
}
