//! The slow Gs that wait, and the polls that go on without a P. One lock guards both.
//!
//! # No G is left waiting
//! Whoever changes what may be admitted asks for the next G afterwards: the M that has pushed one,
//! and the M that has given up a [`Place`]. Both steps are under the lock, so the second of two
//! sees the first. sysmon is behind them: it keeps looking for as long as
//! [`needs_looks`](SlowQueue::needs_looks), and whoever makes that true is told to wake it.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;

use super::admission::{Bounds, Claim, Load, Standing};
use super::controller::Plan;
use super::record::{Kind, Ticket};
use super::tuning::EXPECTED_IF_GRANTED;
use crate::primitive::{AtomicUsize, Mutex, MutexGuard};
use crate::sched::tuning::{LONG_POLL, Nanos};

/// Gs that the same rule admits, by how long their poll is expected to be and then in the order of
/// their pushes. With each is the time of its push.
type Lane<G> = BTreeMap<(Nanos, u64), (G, Nanos)>;

/// A G's lane, and its key there.
type Position = (usize, (Nanos, u64));

/// The kind and the claim of each lane.
const LANES: [(Kind, Claim); 6] = [
    (Kind::Sleeping, Claim::Slow),
    (Kind::Sleeping, Claim::New),
    (Kind::Sleeping, Claim::Doubtful),
    (Kind::Computing, Claim::Slow),
    (Kind::Computing, Claim::New),
    (Kind::Computing, Claim::Doubtful),
];

/// A poll that goes on without a P. `M` is what sysmon needs to look at its thread.
pub(crate) struct Detached<M> {
    pub(crate) standing: Standing,
    /// `None` while its G is on the way to an M.
    pub(crate) m: Option<M>,
    /// Tells it from an earlier poll that had its key.
    pub(crate) serial: u64,
}

struct State<G, M> {
    lanes: [Lane<G>; LANES.len()],
    /// For each kind, when a G was last admitted, or began to wait behind none.
    moved_at: [Nanos; 2],
    sleeper_was_stuck: bool,
    detached: Slab<Detached<M>>,
    load: Load,
    plan: Plan,
    /// Sleepers that have ended, and their CPU time.
    ended: (u64, Nanos),
    serial: u64,
    /// sysmon knows that it has to keep looking at this queue, so a push need not wake it.
    is_watched: bool,
    is_closed: bool,
}

pub(crate) struct SlowQueue<G, M> {
    state: Mutex<State<G, M>>,
    /// `load.all_computing`, for threads that ask whether a core is free.
    computing: AtomicUsize,
    /// The most polls that the user allows without a P.
    most: usize,
}

/// One poll's admission, until it is dropped.
#[must_use]
pub(crate) struct Place<G, M> {
    queue: Arc<SlowQueue<G, M>>,
    key: usize,
    /// The CPU time that the poll has used, once it has ended.
    pub(crate) cpu: Nanos,
}

/// Why a retake is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The user's limit.
    Most,
    /// More such polls would not help.
    NoGain,
}

/// The queue, locked. To drop a [`Place`] meanwhile would deadlock, since that takes the lock too.
pub(crate) struct Locked<'a, G, M> {
    queue: &'a Arc<SlowQueue<G, M>>,
    state: MutexGuard<'a, State<G, M>>,
    procs: usize,
}

impl<G, M> SlowQueue<G, M> {
    pub(crate) fn new(most: usize) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                lanes: Default::default(),
                moved_at: [0; 2],
                sleeper_was_stuck: false,
                detached: Slab::new(),
                load: Load::default(),
                plan: Plan::default(),
                ended: (0, 0),
                serial: 0,
                is_watched: false,
                is_closed: false,
            }),
            computing: AtomicUsize::new(0),
            most,
        })
    }

    pub(crate) fn lock<'a>(self: &'a Arc<Self>, procs: usize) -> Locked<'a, G, M> {
        Locked {
            queue: self,
            state: self.state.lock(),
            procs,
        }
    }

    #[inline]
    pub(crate) fn computing(&self) -> usize {
        self.computing.load(Relaxed)
    }

    /// Must sysmon keep looking at this queue? It asks before it sleeps. After a no,
    /// `must_wake_sysmon` tells the next M that pushes a G to wake it.
    pub(crate) fn needs_looks(self: &Arc<Self>, procs: usize) -> bool {
        let mut locked = self.lock(procs);
        locked.state.is_watched = locked.needs_looks();
        locked.state.is_watched
    }

    fn count(&self, state: &mut State<G, M>, poll: Standing, sign: isize) {
        state.load.count(poll, sign);
        self.computing.store(state.load.all_computing, Relaxed);
    }
}

impl<G, M> Locked<'_, G, M> {
    pub(crate) fn load(&self) -> Load {
        self.state.load
    }

    pub(crate) fn ended(&self) -> (u64, Nanos) {
        self.state.ended
    }

    pub(crate) fn waiting(&self) -> usize {
        self.state.lanes.iter().map(Lane::len).sum()
    }

    pub(crate) fn follow(&mut self, plan: Plan) {
        self.state.plan = plan;
    }

    fn bounds(&self) -> Bounds {
        Bounds {
            procs: self.procs,
            sleepers: self.state.plan.sleepers.max(self.procs),
            on_one_lock: self.state.plan.on_one_lock,
        }
    }

    pub(crate) fn is_at_most(&self) -> bool {
        self.load().all >= self.queue.most
    }

    fn needs_looks(&self) -> bool {
        self.waiting() > 0 || self.load().unjudged > 0 || self.load().live > self.procs
    }

    /// True if the caller has to wake sysmon, after a push or an admission.
    #[must_use]
    pub(crate) fn must_wake_sysmon(&mut self) -> bool {
        self.needs_looks() && !std::mem::replace(&mut self.state.is_watched, true)
    }

    fn lanes_of(&self, kind: Kind) -> impl Iterator<Item = usize> {
        (0..LANES.len())
            .filter(move |&lane| LANES[lane].0 == kind && !self.state.lanes[lane].is_empty())
    }

    /// A queue that is closed gives `g` back.
    pub(crate) fn push(&mut self, g: G, ticket: Ticket, now: Nanos) -> Result<(), G> {
        if self.state.is_closed {
            return Err(g);
        }
        if self.lanes_of(ticket.kind).next().is_none() {
            self.state.moved_at[ticket.kind as usize] = now;
        }
        let expected = match ticket.is_granted {
            true => EXPECTED_IF_GRANTED,
            false => ticket.expected,
        };
        let state = &mut *self.state;
        state.serial += 1;
        let claim = usize::from(ticket.is_new) + usize::from(ticket.is_doubtful);
        let lane = 3 * ticket.kind as usize + claim;
        state.lanes[lane].insert((expected, state.serial), (g, now));
        Ok(())
    }

    /// Have the Gs of this `kind` been refused for so long that one goes ahead anyway?
    fn is_stuck(&self, kind: Kind, now: Nanos) -> bool {
        let waited = now.saturating_sub(self.state.moved_at[kind as usize]);
        self.lanes_of(kind).next().is_some() && waited >= self.bounds().patience(self.load(), kind)
    }

    /// The next G of the lanes that `may_go`: the one that has waited longest for the length of its
    /// poll. So short polls go first, and a long one is passed over only for a while.
    fn first(&self, now: Nanos, may_go: impl Fn(Kind, Claim) -> bool) -> Option<Position> {
        let oldest_of_each_length = |number: usize| {
            let lane = &self.state.lanes[number];
            let longer = move |&(&(expected, _), _): &_| lane.range((expected + 1, 0)..).next();
            successors(lane.first_key_value(), longer)
                .map(move |(&key, &(_, at))| (number, key, at))
        };
        let urgency = |&(_, (expected, _), pushed_at): &(usize, (Nanos, u64), Nanos)| {
            (now.saturating_sub(pushed_at) + LONG_POLL) as f64 / expected as f64
        };
        (0..LANES.len())
            .filter(|&lane| may_go(LANES[lane].0, LANES[lane].1))
            .flat_map(oldest_of_each_length)
            .max_by(|a, b| urgency(a).total_cmp(&urgency(b)))
            .map(|(lane, key, _)| (lane, key))
    }

    fn is_admitted(&self, kind: Kind, claim: Claim) -> bool {
        // Doubtful Gs that keep coming fill the allowance, and a slow one would never be within its
        // own bound. So beside them it has their claim, and competes by urgency.
        let has_rivals = (self.lanes_of(kind)).any(|lane| LANES[lane].1 == Claim::Doubtful);
        let admits = |claim| self.bounds().admit(self.load(), kind, claim);
        admits(claim)
            || has_rivals && admits(Claim::Doubtful)
            || claim == Claim::Doubtful && admits(Claim::New)
    }

    fn next(&self, now: Nanos) -> Option<Position> {
        self.first(now, |kind, claim| {
            self.is_admitted(kind, claim) || self.is_stuck(kind, now)
        })
    }

    /// Is a sleeper stuck for lack of room? More room is no remedy while those that have it compute.
    fn wants_more_sleepers(&self, now: Nanos) -> bool {
        self.is_stuck(Kind::Sleeping, now)
            && !self.is_admitted(Kind::Sleeping, Claim::Slow)
            && self.load().all_awoken < self.procs
    }

    /// Has a sleeper been stuck since this was last asked? It may have gone ahead meanwhile.
    pub(crate) fn take_stuck_sleeper(&mut self, now: Nanos) -> bool {
        std::mem::take(&mut self.state.sleeper_was_stuck) || self.wants_more_sleepers(now)
    }

    /// Is it a G's turn? The user's limit may still hold it back.
    pub(crate) fn has_next(&self, now: Nanos) -> bool {
        self.next(now).is_some()
    }

    fn pop(&mut self, (lane, key): Position, now: Nanos) -> Option<G> {
        let kind = LANES[lane].0;
        self.state.sleeper_was_stuck |= kind == Kind::Sleeping && self.wants_more_sleepers(now);
        self.state.moved_at[kind as usize] = now;
        Some(self.state.lanes[lane].remove(&key)?.0)
    }

    /// Admits the G whose turn it is.
    pub(crate) fn admit(&mut self, now: Nanos) -> Option<(G, Place<G, M>)> {
        let position = self.next(now).filter(|_| !self.is_at_most())?;
        let g = self.pop(position, now)?;
        let (kind, claim) = LANES[position.0];
        let standing = Standing {
            is_new: claim != Claim::Slow,
            ..Standing::new(kind)
        };
        Some((g, self.new_place(standing, None)))
    }

    /// For when no M can be had: takes a G that a P has to poll instead. With fewer polls under
    /// way than Ps, or none admitted for long, the program might otherwise never finish.
    pub(crate) fn take_for_a_p(&mut self, now: Nanos) -> Option<G> {
        let is_short = self.load().live < self.procs;
        let position = self.first(now, |kind, _| is_short || self.is_stuck(kind, now))?;
        self.pop(position, now)
    }

    /// May a poll that has held its P for `held_for` go on without it?
    pub(crate) fn may_retake(&self, kind: Kind, held_for: Nanos) -> Result<(), Refusal> {
        let (bounds, load) = (self.bounds(), self.load());
        if !bounds.admit(load, kind, Claim::Retake) && held_for < bounds.patience(load, kind) {
            return Err(Refusal::NoGain);
        }
        (!self.is_at_most()).then_some(()).ok_or(Refusal::Most)
    }

    pub(crate) fn new_place(&mut self, standing: Standing, m: Option<M>) -> Place<G, M> {
        let state = &mut *self.state;
        self.queue.count(state, standing, 1);
        state.serial += 1;
        let serial = state.serial;
        Place {
            queue: self.queue.clone(),
            key: state.detached.insert(Detached {
                standing,
                m,
                serial,
            }),
            cpu: 0,
        }
    }

    pub(crate) fn detached(&self) -> impl Iterator<Item = (usize, &Detached<M>)> {
        self.state.detached.iter()
    }

    /// Changes what is known of a poll, unless that has ended.
    pub(crate) fn revise(&mut self, key: usize, serial: u64, standing: Standing) {
        let state = &mut *self.state;
        if let Some(poll) = state
            .detached
            .get_mut(key)
            .filter(|poll| poll.serial == serial)
        {
            let old = std::mem::replace(&mut poll.standing, standing);
            self.queue.count(state, old, -1);
            self.queue.count(state, standing, 1);
        }
    }

    /// Is every G that has come here in an M's hands, or gone?
    pub(crate) fn is_at_rest(&self) -> bool {
        self.waiting() == 0 && self.detached().all(|(_, poll)| poll.m.is_some())
    }

    /// Refuses Gs from now on, and gives back those that wait.
    #[must_use]
    pub(crate) fn close(&mut self) -> Vec<G> {
        self.state.is_closed = true;
        let lanes = std::mem::take(&mut self.state.lanes);
        lanes
            .into_iter()
            .flat_map(Lane::into_values)
            .map(|(g, _)| g)
            .collect()
    }
}

impl<G, M> Place<G, M> {
    /// For the M that is about to poll an admitted G.
    pub(crate) fn begin(&self, m: M) {
        self.queue.state.lock().detached[self.key].m = Some(m);
    }
}

impl<G, M> Drop for Place<G, M> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        let standing = state.detached.remove(self.key).standing;
        self.queue.count(&mut state, standing, -1);
        if standing.has_slept {
            state.ended = (state.ended.0 + 1, state.ended.1 + self.cpu);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::sched::slow::tuning::STUCK;

    const MS: Nanos = 1_000_000;

    fn ticket(expected_ms: Nanos, is_granted: bool) -> Ticket {
        Ticket {
            kind: Kind::Computing,
            is_new: false,
            is_doubtful: false,
            expected: expected_ms * MS,
            is_granted,
        }
    }

    #[test]
    fn a_granted_g_goes_first_and_then_the_shortest_unless_another_has_waited_long() {
        let queue = SlowQueue::<&str, ()>::new(512);
        for (g, ticket, at_ms) in [
            ("ancient", ticket(30, false), 0),
            ("long", ticket(30, false), 20_000),
            ("short", ticket(4, false), 20_010),
            ("granted", ticket(500, true), 20_020),
        ] {
            queue.lock(1).push(g, ticket, at_ms * MS).unwrap();
        }
        let next = || queue.lock(1).admit(20_030 * MS);
        let order = Vec::from_iter(std::iter::from_fn(next).map(|(g, _place)| g));
        assert_eq!(order, ["granted", "ancient", "short", "long"]);
    }

    #[test]
    fn doubtful_gs_that_keep_coming_do_not_starve_a_slow_one() {
        let queue = SlowQueue::<&str, ()>::new(512);
        let doubtful = Ticket {
            is_new: true,
            is_doubtful: true,
            ..ticket(1, false)
        };
        let (mut places, mut admitted) = (std::collections::VecDeque::new(), Vec::new());
        for now in (0..20).map(|step| step * 10 * MS) {
            if now == 50 * MS {
                queue.lock(1).push("slow", ticket(4, false), now).unwrap();
            }
            queue.lock(1).push("new", doubtful, now).unwrap();
            places.truncate(3);
            let (g, place) = queue.lock(1).admit(now).unwrap();
            places.push_front(place);
            admitted.push(g);
        }
        assert!(admitted.contains(&"slow"));
    }

    #[test]
    fn new_gs_wait_for_each_other_but_not_for_the_slow_ones() {
        for (kind, is_doubtful) in [(Kind::Computing, false), (Kind::Sleeping, true)] {
            let queue = SlowQueue::<&str, ()>::new(512);
            queue.lock(1).follow(Plan {
                on_one_lock: true,
                ..Plan::default()
            });
            let slow = Ticket {
                kind,
                ..ticket(4, false)
            };
            let new = Ticket {
                is_new: true,
                is_doubtful,
                ..slow
            };
            let next = || queue.lock(1).admit(2 * MS);
            (0..3).for_each(|_| queue.lock(1).push("slow", slow, 0).unwrap());
            let _under_way = next().unwrap();
            for g in ["first", "second"] {
                queue.lock(1).push(g, new, MS).unwrap();
            }
            let (g, place) = next().unwrap();
            assert!(g == "first" && next().is_none());
            drop(place);
            assert_eq!(next().unwrap().0, "second");
            assert!(next().is_none());
        }
    }

    #[test]
    fn polls_that_never_end_do_not_keep_slow_gs_from_the_ps() {
        let queue = SlowQueue::<u8, ()>::new(1);
        let for_ever = Standing {
            is_written_off: true,
            ..Standing::new(Kind::Sleeping)
        };
        let _place = queue.lock(1).new_place(for_ever, None);
        queue.lock(1).push(7, ticket(4, false), 0).unwrap();
        assert_eq!(queue.lock(1).take_for_a_p(0), Some(7));
    }

    #[test]
    fn the_controller_hears_of_a_sleeper_that_was_stuck_and_has_gone_ahead() {
        let queue = SlowQueue::<u8, ()>::new(512);
        let sleeper = Ticket {
            kind: Kind::Sleeping,
            ..ticket(4, false)
        };
        (0..2).for_each(|g| queue.lock(1).push(g, sleeper, 0).unwrap());
        let _both = [0, STUCK].map(|now| queue.lock(1).admit(now).unwrap());
        assert_eq!(
            [STUCK; 2].map(|now| queue.lock(1).take_stuck_sleeper(now)),
            [true, false]
        );
    }

    #[test]
    fn one_more_goes_ahead_when_nothing_has_moved_and_a_p_gets_it_if_no_m_can() {
        let queue = SlowQueue::<u8, ()>::new(2);
        (0..4).for_each(|g| queue.lock(1).push(g, ticket(4, false), 0).unwrap());
        let first = queue.lock(1).admit(0);
        let early = queue.lock(1).admit(STUCK - 1);
        let second = queue.lock(1).admit(STUCK);
        assert!(first.is_some() && early.is_none() && second.is_some());
        let at_most = queue.lock(1).admit(3 * STUCK);
        assert!(at_most.is_none());
        let for_a_p =
            [3 * STUCK - 1, 3 * STUCK, 3 * STUCK].map(|now| queue.lock(1).take_for_a_p(now));
        assert_eq!(for_a_p, [None, Some(2), None]);
    }
}
