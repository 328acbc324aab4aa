//! The seeded choice of who goes on.
//!
//! The candidate of the highest priority runs, as in PCT (Burckhardt et al., 2010). At a point the
//! running one may be pushed below all others, which pauses it until they have nothing left to do,
//! or are paused in turn. Most races need one such pause, or only an unusual order of polls.
//!
//! No one setting suits all races, so each seed draws its own: where to pause, for how long,
//! and how to order the polls.

use std::collections::HashMap;

use fastrand::Rng;

/// One that may be given the turn.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) actor: usize,
    /// The step from which it has been able to run.
    pub(super) since: u64,
    /// It is in the middle of a poll.
    pub(super) is_paused: bool,
    pub(super) has_yielded: bool,
}

/// How a task that is spawned or woken gets its priority.
#[derive(Clone, Copy)]
enum Order {
    /// A random one for its whole life.
    ByTask,
    /// A new random one each time.
    ByWake,
    FirstInFirstOut,
}

/// Which visits to a place in the code may pause.
#[derive(Clone, Copy)]
enum Pauses {
    Any,
    /// A pause grows less likely with each visit, so that a loop does not draw them all.
    Early,
    /// All or none, so that several tasks are in one window at once, as when they overrun a limit.
    ByPlace,
}

/// What the search knows of one place.
struct Place {
    visits: u64,
    always_pauses: bool,
}

/// A higher class goes first, whatever the number beside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Yielded,
    Paused,
    Normal,
}

#[derive(Clone, Copy)]
struct Rank {
    priority: (Class, u64),
    /// The [`Candidate::since`] that it has been looked at for.
    since: u64,
}

pub(super) struct Search {
    rng: Rng,
    order: Order,
    /// One point in so many pauses.
    odds: u64,
    pauses: Pauses,
    /// Whether some pauses only shuffle the priorities, which lets two polls go on in step.
    shuffles: bool,
    places: HashMap<usize, Place>,
    ranks: Vec<Option<Rank>>,
}

impl Search {
    pub(super) fn new(seed: u64) -> Search {
        let mut rng = Rng::with_seed(seed);
        let orders = [
            Order::ByTask,
            Order::ByWake,
            Order::ByWake,
            Order::FirstInFirstOut,
        ];
        let pauses = [Pauses::Any, Pauses::Early, Pauses::Early, Pauses::ByPlace];
        Search {
            order: orders[rng.usize(..orders.len())],
            odds: 2 << rng.u32(..6),
            pauses: pauses[rng.usize(..pauses.len())],
            shuffles: rng.u32(..4) == 0,
            places: HashMap::new(),
            ranks: Vec::new(),
            rng,
        }
    }

    /// The index of the one to go on. `running` is the actor that is at a point, with its place:
    /// any number that is equal for two visits to the same code.
    pub(super) fn choose(
        &mut self,
        candidates: &[Candidate],
        running: Option<(usize, usize)>,
    ) -> usize {
        for candidate in candidates {
            self.rank(candidate);
        }
        if let Some((actor, place)) = running {
            self.consider_pause(actor, place, candidates);
        }
        // Of equals, the first.
        (0..candidates.len())
            .rev()
            .max_by_key(|&index| self.ranks[candidates[index].actor].map(|it| it.priority))
            .expect("there is a candidate")
    }

    /// Lets one that has waited for long run until it waits or is paused.
    pub(super) fn promote(&mut self, candidate: &Candidate) {
        self.rank(candidate);
        self.set(candidate.actor, (Class::Normal, u64::MAX));
    }

    fn set(&mut self, actor: usize, priority: (Class, u64)) {
        if let Some(rank) = &mut self.ranks[actor] {
            rank.priority = priority;
        }
    }

    /// Gives a priority to one that has become able to run since the last look at it.
    fn rank(&mut self, candidate: &Candidate) {
        if self.ranks.len() <= candidate.actor {
            self.ranks.resize(candidate.actor + 1, None);
        }
        let old = self.ranks[candidate.actor];
        if old.is_some_and(|old| candidate.is_paused || old.since == candidate.since) {
            return;
        }
        let priority = match (self.order, old) {
            // Not always, since a yield on several workers may return before any other has run.
            _ if candidate.has_yielded && self.rng.u32(..4) > 0 => {
                (Class::Yielded, !candidate.since)
            }
            (Order::FirstInFirstOut, _) => (Class::Normal, !candidate.since),
            (Order::ByTask, Some(old)) => old.priority,
            (Order::ByTask | Order::ByWake, _) => (Class::Normal, self.rng.u64(..)),
        };
        let since = candidate.since;
        self.ranks[candidate.actor] = Some(Rank { priority, since });
    }

    fn consider_pause(&mut self, actor: usize, place: usize, candidates: &[Candidate]) {
        let place = self.places.entry(place).or_insert_with(|| Place {
            visits: 0,
            always_pauses: self.rng.u64(..self.odds) == 0,
        });
        place.visits += 1;
        let pauses = match self.pauses {
            Pauses::Any => self.rng.u64(..self.odds) == 0,
            Pauses::Early => self.rng.u64(..self.odds * place.visits) == 0,
            Pauses::ByPlace => place.always_pauses,
        };
        if !pauses {
            return;
        }
        if self.shuffles && self.rng.bool() {
            for candidate in candidates {
                let number = self.rng.u64(..);
                self.set(candidate.actor, (Class::Normal, number));
            }
        } else {
            let number = self.rng.u64(..);
            self.set(actor, (Class::Paused, number));
        }
    }
}
