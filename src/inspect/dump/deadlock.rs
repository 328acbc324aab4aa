//! Finds tasks that wait for each other, and locks that were granted to a forgotten future.
//!
//! Tasks are asked one after another, so a busy program can show a cycle that never existed at any
//! one moment. A suspect therefore counts only if each of its waits lasts through more rounds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::group::{Seen, TaskGroup, Wait, group};
use crate::observe::waits::{Actor, Hold, WaitKind};

/// Suspects beyond this many are left out.
const MOST_SUSPECTS: usize = 1024;

/// How the tasks of a [`Deadlock`] are stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeadlockKind {
    /// Each task waits for the next, and the last for the first.
    Cycle,
    /// The first task waits for a lock that has been granted to a future of the last, which no
    /// longer polls that future. They may be the same task.
    ForgottenFuture,
}

/// Tasks that keep each other waiting, over gmp's `Mutex`, `RwLock` and `JoinHandle`s.
///
/// It displays as a heading, and each task with its stack.
///
/// A deadlock is named only if its waits last through three more polls of each task. A dump misses:
///
/// - deadlocks over channels, semaphores, `JoinSet`s or std's locks, or across runtimes;
/// - one in which a task is not polled within a second of the dump's asking;
/// - the readers of an `RwLock` beyond the first four that hold it at one time;
/// - a lock granted to a future that is no longer polled, while no other task wants that lock.
#[derive(Clone, Debug)]
pub struct Deadlock {
    kind: DeadlockKind,
    /// Each has one member.
    tasks: Vec<TaskGroup>,
    /// How each task that waits is kept waiting by the next.
    pub(super) holds: Vec<Hold>,
    /// The tasks that something else may set free, with the kind of that.
    pub(super) ways_out: Vec<(usize, WaitKind)>,
    count: usize,
}

impl Deadlock {
    /// How they are stuck.
    pub fn kind(&self) -> DeadlockKind {
        self.kind
    }

    /// The tasks, each as a group of one. One that waits for the next has only that wait.
    pub fn tasks(&self) -> &[TaskGroup] {
        &self.tasks
    }

    /// False if it may still end: a task also waits on something else, such as a timeout, or may
    /// have passed its owned guard on.
    pub fn is_certain(&self) -> bool {
        self.ways_out.is_empty() && !self.holds.contains(&Hold::OwnedGuard)
    }

    /// How many deadlocks there are with these very stacks, this one included.
    pub fn count(&self) -> usize {
        self.count
    }
}

/// That the task `from`, in that wait of its own, is kept waiting by the task `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Edge {
    from: usize,
    wait: usize,
    to: usize,
    hold: Hold,
}

/// `follow` is given places in `seen`, and does what `Asker::follow` does.
pub(super) fn find(
    seen: &[Seen],
    follow: impl FnOnce(&[usize]) -> Vec<Vec<Vec<Wait>>>,
) -> Vec<Deadlock> {
    let edges = edges(seen);
    // Of all that wait for one grant, the one that owns it tells the most.
    let mut grants = vec![None; seen.len()];
    for edge in edges.iter().flatten().filter(|it| it.hold == Hold::Granted) {
        if edge.from == edge.to || grants[edge.to].is_none() {
            grants[edge.to] = Some(edge);
        }
    }
    let mut suspects = cycles(&edges);
    suspects.extend(grants.into_iter().flatten().map(|edge| vec![*edge]));
    suspects.truncate(MOST_SUSPECTS);

    let tasks = suspects.iter().flatten().flat_map(|it| [it.from, it.to]);
    let tasks = Vec::from_iter(BTreeSet::from_iter(tasks));
    let polls: HashMap<_, _> = tasks.iter().copied().zip(follow(&tasks)).collect();
    let lasts = |edge: &Edge| {
        let blocker = (seen[edge.to].actor, edge.hold);
        let is_it = |wait: &Wait| !wait.reason.is_new && wait.reason.blockers.contains(&blocker);
        [edge.from, edge.to].iter().all(|it| !polls[it].is_empty())
            && polls[&edge.from].iter().all(|it| it.iter().any(is_it))
    };
    suspects.retain(|edges| edges.iter().all(lasts));

    let mut found = BTreeMap::new();
    for edges in suspects {
        let place = |it: &Edge| (seen[it.from].waits[it.wait].key(), it.hold);
        let mut places = Vec::from_iter(edges.iter().map(place));
        places.sort();
        let deadlock = describe(seen, &edges);
        let alike = found.entry((!deadlock.is_certain(), places));
        alike.or_insert(deadlock).count += 1;
    }
    found.into_values().collect()
}

/// Those that leave each task.
fn edges(seen: &[Seen]) -> Vec<Vec<Edge>> {
    let places: HashMap<Actor, usize> = seen.iter().map(|it| it.actor).zip(0..).collect();
    let mut edges = vec![Vec::new(); seen.len()];
    for (from, task) in seen.iter().enumerate() {
        for (wait, blockers) in task.waits.iter().map(|it| &it.reason.blockers).enumerate() {
            edges[from].extend(blockers.iter().filter_map(|&(actor, hold)| {
                let to = *places.get(&actor)?;
                Some(Edge {
                    from,
                    wait,
                    to,
                    hold,
                })
            }));
        }
    }
    edges
}

/// Cycles that have no task in common. It does not recurse, since a chain may be very long.
fn cycles(edges: &[Vec<Edge>]) -> Vec<Vec<Edge>> {
    let mut unfollowed = Vec::from_iter(edges.iter().map(|it| it.iter()));
    // For a task on the path, the place there of the edge that leaves it.
    let mut places: Vec<Option<usize>> = vec![None; edges.len()];
    let (mut found, mut path) = (Vec::new(), Vec::<Edge>::new());
    for start in 0..edges.len() {
        loop {
            let at = path.last().map_or(start, |it| it.to);
            if let Some(place) = places[at] {
                let cycle = path.split_off(place);
                for edge in &cycle {
                    (places[edge.from], unfollowed[edge.from]) = (None, [].iter());
                }
                found.push(cycle);
            } else if let Some(edge) = unfollowed[at].find(|it| it.hold != Hold::Granted) {
                places[at] = Some(path.len());
                path.push(*edge);
            } else if let Some(back) = path.pop() {
                places[back.from] = None;
            } else {
                break;
            }
        }
    }
    found
}

fn describe(seen: &[Seen], edges: &[Edge]) -> Deadlock {
    let alone = |task: usize, waits: &[Wait]| {
        group(vec![Seen {
            waits: waits.to_vec(),
            weight: 1.0,
            ..seen[task].clone()
        }])
    };
    let (mut tasks, mut ways_out) = (Vec::new(), Vec::new());
    for (index, edge) in edges.iter().enumerate() {
        let waits = &seen[edge.from].waits;
        tasks.extend(alone(edge.from, &waits[edge.wait..=edge.wait]));
        let is_way_out = |other: &&Wait| may_end(&waits[edge.wait], other);
        ways_out.extend(waits.iter().find(is_way_out).map(|it| (index, it.kind())));
    }
    let (first, mut kind) = (edges[0], DeadlockKind::Cycle);
    if first.hold == Hold::Granted {
        kind = DeadlockKind::ForgottenFuture;
        if first.to != first.from {
            let waits = &seen[first.to].waits;
            tasks.extend(alone(first.to, waits));
            ways_out.extend(waits.first().map(|it| (1, it.kind())));
        }
    }
    Deadlock {
        kind,
        tasks,
        holds: edges.iter().map(|it| it.hold).collect(),
        ways_out,
        count: 0,
    }
}

/// May the task's `other` wait end the `stuck` one? One that lies around the stuck code does not
/// count, unless it is a timer: a server's task always listens to its socket while a handler runs.
fn may_end(stuck: &Wait, other: &Wait) -> bool {
    let [ours, theirs] = [stuck, other].map(|it| Vec::from_iter(it.stack.own_frames()));
    let lies_around = match ours.is_empty() {
        true => other.kind() == WaitKind::Socket,
        false => ours[1..].ends_with(&theirs),
    };
    let is_same = other.reason.blockers == stuck.reason.blockers;
    !is_same && (other.kind() == WaitKind::Timer || !lies_around)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn cycles_of(pairs: &[(usize, usize)]) -> Vec<Vec<usize>> {
        let mut edges = vec![Vec::new(); pairs.len() + 1];
        for &(from, to) in pairs {
            let (wait, hold) = (0, Hold::Guard);
            edges[from].push(Edge {
                from,
                wait,
                to,
                hold,
            });
        }
        let tasks = |cycle: Vec<Edge>| cycle.iter().map(|it| it.from).collect();
        cycles(&edges).into_iter().map(tasks).collect()
    }

    #[test]
    fn a_cycle_is_found_once_and_without_those_that_wait_behind_it() {
        assert!(cycles_of(&[(0, 1), (0, 2), (1, 3), (2, 3)]).is_empty());
        assert_eq!(cycles_of(&[(0, 1), (1, 2), (2, 1), (3, 2)]), [[1, 2]]);
        let two = [(0, 4), (0, 1), (1, 1), (0, 2), (2, 3), (3, 0)];
        assert_eq!(cycles_of(&two), [vec![1], vec![0, 2, 3]]);
        let long = Vec::from_iter((0..100_000).map(|it| (it, (it + 1) % 100_000)));
        assert_eq!(cycles_of(&long)[0].len(), 100_000);
    }
}
