//! Who holds a P, and how sysmon can take it from an M that is still inside a poll.
//!
//! A ring has one producer, and a poll that has lost its P may go on waking tasks. So the ring is
//! not the P's for good. It is part of a [`Lane`], which is leased to the M along with the P. A
//! retake gives the P another lane, and the old M keeps its own until the poll ends.
//!
//! # Invariants
//! - Each change of a P's holder is one CAS on [`Tenure::word`], which has a generation. A
//!   release and a retake that race cannot both succeed.
//! - No G stays in a ring that has been replaced. The retaker changes the word, fences, and
//!   drains the lane. The old M pushes, fences, and reads the word. One of them sees the other,
//!   and if it is the M, it drains the lane itself.
//! - A lone `run_next` is filled with no fence, so both may miss it. Like any `run_next` behind a
//!   poll that does not end, it is sysmon's to rescue: sysmon keeps calling [`Tenure::sweep`] for
//!   as long as the old M has the lane.
//! - Lanes are reused and never freed while the P lives, since a thief may be reading any of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};

use crossbeam_utils::CachePadded;

use super::chaos;
use super::run_queue::{Item, Owner, RunQueue};
use crate::primitive::{AtomicU64, Mutex, fence};

/// A P's holder as one word: from the top a generation, the lane in use, and a bit for "held".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Term(u64);

impl Term {
    const HELD: u64 = 1;
    const LANE_SHIFT: u32 = 1;
    const GENERATION_SHIFT: u32 = 24;

    pub(super) fn is_held(self) -> bool {
        self.0 & Self::HELD != 0
    }

    fn lane(self) -> usize {
        ((self.0 % (1 << Self::GENERATION_SHIFT)) >> Self::LANE_SHIFT) as usize
    }

    fn next(self, lane: usize, held: bool) -> Term {
        let generation: u64 = (self.0 >> Self::GENERATION_SHIFT) + 1;
        let lane: u64 = (lane as u64) << Self::LANE_SHIFT;
        Term(generation << Self::GENERATION_SHIFT | lane | u64::from(held))
    }
}

/// What only a P's holder writes: a run queue, and the status that others read.
pub(super) struct Lane<T: Item, S> {
    pub(super) queue: Arc<RunQueue<T>>,
    pub(super) status: CachePadded<S>,
    number: usize,
}

/// The side of a P that everyone sees.
pub(super) struct Tenure<T: Item, S> {
    word: CachePadded<AtomicU64>,
    lanes: boxcar::Vec<Arc<Lane<T, S>>>,
    /// Lanes that no lease has. Its lock also guards the growth of `lanes`.
    spare: Mutex<Vec<(usize, Owner<T>)>>,
}

/// A P in hand. Whoever has this value, idle list or M, is the lane's one producer.
pub(super) struct Lease<T: Item, S> {
    tenure: Arc<Tenure<T, S>>,
    lane: Arc<Lane<T, S>>,
    owner: Owner<T>,
    term: Term,
}

/// What a push leaves its caller to do.
#[must_use]
pub(super) enum Pushed<T> {
    /// Nothing: the item is alone in `run_next`.
    Next,
    /// The ring has grown, and a fence has followed. Wake an M if one is wanted.
    Ring,
    /// These go to the global queue: the ring overflowed, or the lease is gone.
    Spilled(Vec<T>),
}

impl<T: Item, S: Default> Tenure<T, S> {
    /// A new P, not yet held, and its first lease.
    pub(super) fn new() -> (Arc<Self>, Lease<T, S>) {
        let tenure: Arc<Self> = Arc::new(Self {
            word: CachePadded::new(AtomicU64::new(0)),
            lanes: boxcar::Vec::new(),
            spare: Mutex::new(Vec::new()),
        });
        let lease: Lease<T, S> = tenure.lease_spare_lane();
        (tenure, lease)
    }

    fn lease_spare_lane(self: &Arc<Self>) -> Lease<T, S> {
        let mut spare = self.spare.lock();
        let (number, owner): (usize, Owner<T>) = spare.pop().unwrap_or_else(|| {
            let owner: Owner<T> = Owner::new();
            let number: usize = self.lanes.count();
            let queue: Arc<RunQueue<T>> = owner.queue().clone();
            self.lanes.push(Arc::new(Lane {
                queue,
                status: CachePadded::default(),
                number,
            }));
            (number, owner)
        });
        Lease {
            tenure: self.clone(),
            lane: self.lanes[number].clone(),
            owner,
            term: Term(0),
        }
    }

    /// Takes the P from whoever held it in `seen`, unless that term is over. Returns a lease on
    /// another lane, not yet held, and all that waited in the old one.
    pub(super) fn retake(self: &Arc<Self>, seen: Term) -> Option<(Lease<T, S>, Vec<T>)> {
        debug_assert!(seen.is_held());
        let mut lease: Lease<T, S> = self.lease_spare_lane();
        lease.term = seen;
        if !lease.advance(false) {
            let _empty: Vec<T> = lease.surrender();
            return None;
        }
        chaos::race_window();
        // Pairs with the fence in `Lease::publish`.
        fence(SeqCst);
        Some((lease, self.lane(seen).queue.drain()))
    }
}

impl<T: Item, S> Tenure<T, S> {
    #[inline]
    pub(super) fn term(&self) -> Term {
        // Pairs with the CAS in `Lease::advance`, which publishes a new lane.
        Term(self.word.load(Acquire))
    }

    #[inline]
    pub(super) fn lane(&self, term: Term) -> &Lane<T, S> {
        &self.lanes[term.lane()]
    }

    #[inline]
    pub(super) fn current_lane(&self) -> &Lane<T, S> {
        self.lane(self.term())
    }

    /// Does an M that has lost this P still have its lane?
    pub(super) fn has_lanes_out(&self) -> bool {
        self.lanes.count() > 1 && self.spare.lock().len() + 1 < self.lanes.count()
    }

    /// Takes `run_next` from each lane that has been replaced.
    pub(super) fn sweep(&self) -> Vec<T> {
        let current: usize = self.term().lane();
        (self.lanes.iter())
            .filter(|&(number, _)| number != current)
            .filter_map(|(_, lane)| lane.queue.take_next())
            .collect()
    }

    /// The status of each lane that the P has had. Counters add up over these.
    pub(super) fn statuses(&self) -> impl Iterator<Item = &S> {
        self.lanes.iter().map(|(_, lane)| &*lane.status)
    }
}

impl<T: Item, S> Lease<T, S> {
    #[inline]
    pub(super) fn status(&self) -> &S {
        &self.lane.status
    }

    #[inline]
    pub(super) fn queue(&self) -> &RunQueue<T> {
        self.owner.queue()
    }

    /// False once sysmon has retaken the P.
    #[inline]
    pub(super) fn is_valid(&self) -> bool {
        self.tenure.term() == self.term
    }

    fn advance(&mut self, held: bool) -> bool {
        chaos::race_window();
        let next: Term = self.term.next(self.lane.number, held);
        // Pairs with the load in `Tenure::term`. A loser sees what the retaker wrote before it won.
        let won: bool = self
            .tenure
            .word
            .compare_exchange(self.term.0, next.0, AcqRel, Acquire)
            .is_ok();
        if won {
            self.term = next;
        }
        won
    }

    /// Starts a term. From here on the P can be retaken.
    pub(super) fn hold(&mut self) {
        let won: bool = !self.term.is_held() && self.advance(true);
        assert!(won, "a P that nobody holds has changed hands");
    }

    /// Ends the term, so that the lease can go to the idle list or to another M.
    /// False if sysmon was faster, and the lease is then only good for [`Lease::surrender`].
    #[must_use]
    pub(super) fn release(&mut self) -> bool {
        self.advance(false)
    }

    /// Gives back the lane of a lease that is no longer valid, and returns what was left in it.
    #[must_use]
    pub(super) fn surrender(self) -> Vec<T> {
        let left: Vec<T> = self.queue().drain();
        self.tenure
            .spare
            .lock()
            .push((self.lane.number, self.owner));
        left
    }

    /// Puts `item` in `run_next`, and the old occupant at the ring's tail.
    #[inline]
    pub(super) fn push_next(&mut self, item: T) -> Pushed<T> {
        match self.owner.replace_next(item) {
            Some(displaced) => self.push_back(displaced),
            None if self.is_valid() => Pushed::Next,
            None => self.spill(None),
        }
    }

    /// Fills an empty `run_next` as a push does that has just missed a retake.
    #[cfg(all(test, feature = "rt-multi-thread", not(loom)))]
    pub(super) fn strand(&mut self, item: T) {
        assert!(self.owner.replace_next(item).is_none());
    }

    /// Puts `item` at the ring's tail.
    #[inline]
    pub(super) fn push_back(&mut self, item: T) -> Pushed<T> {
        let overflow: Option<Vec<T>> = self.owner.push(item);
        self.publish(overflow)
    }

    /// Puts `item` at the tail of a ring that is not full, and takes the head in exchange. If
    /// thieves have left nothing, or the lease is gone, gives what has to go to the global queue.
    ///
    /// This needs no fence and no wake. The CAS that takes the head publishes `item` too, so nobody
    /// can find the ring empty while it is there, and a retaker's drain is ordered against it.
    #[inline]
    pub(super) fn rotate(&mut self, item: T) -> Result<T, Vec<T>> {
        let head: Option<T> = if self.queue().len() == 0 {
            Some(item)
        } else {
            let overflow: Option<Vec<T>> = self.owner.push(item);
            assert!(overflow.is_none(), "the ring was not full");
            self.queue().pop()
        };
        match head {
            Some(head) if self.is_valid() => Ok(head),
            head => Err(head.into_iter().chain(self.queue().drain()).collect()),
        }
    }

    /// Puts `items` at the ring's tail, at the price of one fence.
    pub(super) fn push_all(&mut self, items: impl IntoIterator<Item = T>) -> Pushed<T> {
        let overflow: Vec<T> = items
            .into_iter()
            .filter_map(|item| self.owner.push(item))
            .flatten()
            .collect();
        self.publish((!overflow.is_empty()).then_some(overflow))
    }

    /// Steals half of `victim`'s ring. `None` if that is empty.
    pub(super) fn steal_half(&mut self, victim: &RunQueue<T>) -> Option<(usize, Pushed<T>)> {
        let count: usize = self.owner.steal_half(victim);
        (count > 0).then(|| (count, self.publish(None)))
    }

    #[inline]
    fn publish(&mut self, overflow: Option<Vec<T>>) -> Pushed<T> {
        // Pairs with the fence in `Tenure::retake`, and with the one in `Idle::look_again`.
        fence(SeqCst);
        if overflow.is_none() && self.is_valid() {
            Pushed::Ring
        } else {
            self.spill(overflow)
        }
    }

    #[cold]
    fn spill(&mut self, overflow: Option<Vec<T>>) -> Pushed<T> {
        let mut spilled: Vec<T> = overflow.unwrap_or_default();
        if !self.is_valid() {
            spilled.append(&mut self.queue().drain());
        }
        Pushed::Spilled(spilled)
    }
}
