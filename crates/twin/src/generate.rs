//! Makes the program of a seed.
//!
//! On a paused clock any steps may be mixed. On the real one the outcome must not depend on the
//! order of tasks: self-contained steps work on their task's own objects, and only `Shared` steps
//! reach other tasks.

use fastrand::Rng;

use crate::program::{
    Blocking, File, Flavor, Flow, OBJECTS, Op, Program, Root, Setup, Shared, Step, Time,
};
use crate::vocabulary::{self, Body, Word};

/// One seed in so many has the real clock. Such a program takes about as long as all the others.
const REAL_CLOCK_EVERY: u64 = 24;

/// The computing and blocking in one program, before `Crowd` multiplies it.
const DELAY_MILLISECONDS: u32 = 70;

const MAX_DEPTH: u32 = 5;

pub fn program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let setup = setup(&mut rng, seed % REAL_CLOCK_EVERY != 0);
    let mut themes = vocabulary::self_contained();
    let mut words = vocabulary::combinators();
    let mut shared = Vec::new();
    if setup.is_paused() {
        themes.extend(vocabulary::ordered());
        // Without some of the common steps, the others meet in ways that they seldom would.
        words.retain(|_| rng.u32(..3) != 0);
        words.extend(vocabulary::tasks());
    } else {
        words.extend(vocabulary::delays());
        shared = vocabulary::shared();
        for theme in [vocabulary::files(), vocabulary::left_behind()] {
            shared.extend(theme.into_iter().filter(|_| rng.bool()));
        }
    }
    rng.shuffle(&mut themes);
    words.extend(themes.drain(..rng.usize(1..=3)).flatten());

    let mut generator = Generator {
        setup,
        words,
        shared,
        objects: rng.usize(1..=OBJECTS),
        steps_left: rng.u32(10..150),
        delay_left: DELAY_MILLISECONDS,
        last_id: 0,
        rng,
    };
    let steps = (0..generator.rng.u32(1..=4))
        .map(|_| generator.root())
        .collect();
    Program { setup, steps }
}

fn setup(rng: &mut Rng, paused: bool) -> Setup {
    let flavor = match rng.usize(..5) {
        _ if paused => Flavor::Paused,
        0 => Flavor::CurrentThread,
        workers => Flavor::Workers(workers.div_ceil(2)),
    };
    Setup {
        flavor,
        capacity: pick(rng, &[1, 2, 3, 200]),
        // With so short an interval, tokio's workers can starve the global queue.
        event_interval: pick(rng, &[None, None, None, Some(1), Some(3)]).filter(|_| paused),
        // When wakes from other threads get their turn depends, on tokio, on how often it has
        // parked. So they either always come first, or always last.
        global_queue_interval: paused.then(|| pick(rng, &[1, u32::MAX])),
        blocking_threads: pick(rng, &[1, 2, 512, 512]),
        neighbours: if paused { 0 } else { pick(rng, &[0, 1, 3, 3]) },
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// What surrounds a step.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: u32,
    /// Directly in a task on the real clock, and not inside one of its combinators.
    may_share: bool,
    repeated: bool,
    /// In a task that may be cancelled at any point.
    doomed: bool,
    /// In a `LocalSet`.
    local: bool,
}

struct Generator {
    rng: Rng,
    setup: Setup,
    words: Vec<Word>,
    shared: Vec<Word>,
    objects: usize,
    steps_left: u32,
    delay_left: u32,
    last_id: u32,
}

impl Generator {
    fn root(&mut self) -> Step {
        let mut roots = vocabulary::roots();
        if !self.setup.is_paused() {
            roots.retain(|word| matches!(word.op, Op::Root(Root::BlockOn | Root::RunUntil)));
        }
        let word = self.draw(&roots);
        let mut root = self.step(word, Place::default());
        if self.setup.is_paused() && self.rng.u32(..4) != 0 {
            root.body = (root.body.into_iter().map(|step| self.with_limit(step))).collect();
        }
        root
    }

    /// Puts a timeout around a step. Many wait for what never comes, and the rest would not run.
    fn with_limit(&mut self, step: Step) -> Step {
        if step.op == Flow::Defer.into() {
            return step;
        }
        self.last_id += 1;
        Step {
            id: self.last_id,
            op: Time::Timeout.into(),
            object: 0,
            amount: 100,
            body: vec![step],
        }
    }

    fn draw(&mut self, words: &[Word]) -> Word {
        let total: usize = words.iter().map(|word| word.weight).sum();
        let mut ticket = self.rng.usize(..total);
        for word in words {
            match ticket.checked_sub(word.weight) {
                Some(rest) => ticket = rest,
                None => return *word,
            }
        }
        unreachable!("the ticket is below the sum of the weights")
    }

    fn fits(&self, word: &Word, place: Place) -> bool {
        let threads_to_spare = self.setup.blocking_threads > 2;
        match word.op {
            Op::Flow(Flow::Repeat) => !place.repeated,
            Op::Flow(Flow::Compute | Flow::Block) => !place.repeated && self.delay_left > 0,
            // A closure that waits for a cancelled task, or for a thread, would wait for ever.
            Op::Blocking(Blocking::Call) => threads_to_spare,
            Op::Shared(Shared::Closure) => threads_to_spare && !place.doomed,
            Op::Shared(Shared::InPlace) => {
                let allowed = matches!(self.setup.flavor, Flavor::Workers(_)) && !place.local;
                allowed && threads_to_spare && !place.doomed
            }
            // On a paused clock, no task runs during a step on a file.
            Op::File(File::Relay | File::CancelCopy | File::Pipeline) => !self.setup.is_paused(),
            Op::Shared(Shared::Local) => place.local,
            _ => true,
        }
    }

    fn steps(&mut self, count: u32, place: Place) -> Vec<Step> {
        let mut steps = Vec::new();
        while steps.len() < count as usize && self.steps_left > 0 && place.depth <= MAX_DEPTH {
            self.steps_left -= 1;
            let mut words = match place.may_share && self.rng.u32(..5) < 2 {
                true => self.shared.clone(),
                false => self.words.clone(),
            };
            words.retain(|word| self.fits(word, place));
            let word = self.draw(&words);
            steps.push(self.step(word, place));
        }
        steps
    }

    fn step(&mut self, word: Word, place: Place) -> Step {
        self.last_id += 1;
        let (id, op) = (self.last_id, word.op);
        let amount = self.rng.choice(word.amounts).copied().unwrap_or(0);
        if matches!(op, Op::Flow(Flow::Compute | Flow::Block)) {
            self.delay_left = self.delay_left.saturating_sub(amount);
        }
        let inside = Place {
            depth: place.depth + 1,
            may_share: word.body == Body::Apart && !self.setup.is_paused(),
            repeated: place.repeated || op == Flow::Repeat.into(),
            doomed: place.doomed || matches!(op, Op::Shared(Shared::Cancel | Shared::Linger)),
            local: matches!(op, Op::Root(Root::RunUntil) | Op::Shared(Shared::Local)),
        };
        let count = match word.body {
            Body::None => 0,
            Body::Inline => self.rng.u32(0..=3),
            Body::Branches => self.rng.u32(2..=3),
            Body::Apart if place.depth == 0 => self.rng.u32(4..=14),
            Body::Apart => self.rng.u32(1..=6),
        };
        Step {
            id,
            op,
            object: self.rng.usize(..self.objects),
            amount,
            body: self.steps(count, inside),
        }
    }
}
