//! Who holds a P, and how sysmon can take it from an M that is still inside a poll.
//!
//! A ring has one producer, and a poll that has lost its P may go on waking tasks. So the ring is
//! not the P's for good. It is part of a [`LeasedQueue`], which is leased to the M along with the P. A
//! retake gives the P another queue, and the old M keeps its own until the poll ends.
//!
//! # Invariants
//! - Each change of a P's holder is one CAS on [`Ownership::word`], which has a generation. A
//!   release and a retake that race cannot both succeed.
//! - No G stays in a ring that has been replaced. The retaker changes the word, fences, and
//!   drains the queue. The old M pushes, fences, and reads the word. One of them sees the other,
//!   and if it is the M, it drains the queue itself.
//! - A lone `run_next` is filled with no fence, so both may miss it. Like any `run_next` behind a
//!   poll that does not end, it is sysmon's to rescue: sysmon keeps calling [`Ownership::take_stranded`] for
//!   as long as the old M has the queue.
//! - Queues are reused and never freed while the P lives, since a thief may be reading any of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};

use crossbeam_utils::CachePadded;

use super::run_queue::{Item, Owner, RunQueue};
use crate::primitive::{AtomicU64, Mutex, fence};
use crate::sched::chaos;

/// A P's holder as one word: from the top a generation, the queue in use, and a bit for "held".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    const HELD: u64 = 1;
    const QUEUE_SHIFT: u32 = 1;
    const GENERATION_SHIFT: u32 = 24;

    pub(crate) fn is_held(self) -> bool {
        self.0 & Self::HELD != 0
    }

    fn queue_number(self) -> usize {
        ((self.0 % (1 << Self::GENERATION_SHIFT)) >> Self::QUEUE_SHIFT) as usize
    }

    fn next(self, number: usize, held: bool) -> Epoch {
        let generation = (self.0 >> Self::GENERATION_SHIFT) + 1;
        let number = (number as u64) << Self::QUEUE_SHIFT;
        Epoch(generation << Self::GENERATION_SHIFT | number | u64::from(held))
    }
}

/// What only a P's holder writes: a run queue, and the status that others read.
pub(crate) struct LeasedQueue<T: Item, S> {
    pub(crate) queue: Arc<RunQueue<T>>,
    pub(crate) status: CachePadded<S>,
    number: usize,
}

/// The side of a P that everyone sees.
pub(crate) struct Ownership<T: Item, S> {
    word: CachePadded<AtomicU64>,
    queues: boxcar::Vec<Arc<LeasedQueue<T, S>>>,
    /// Queues that no lease has. Its lock also guards the growth of `queues`.
    unused: Mutex<Vec<(usize, Owner<T>)>>,
}

/// The right to fill one of a P's queues. Whoever has it, idle list or M, is the one producer.
pub(crate) struct Lease<T: Item, S> {
    ownership: Arc<Ownership<T, S>>,
    leased: Arc<LeasedQueue<T, S>>,
    owner: Owner<T>,
    epoch: Epoch,
}

/// What a push leaves its caller to do.
#[must_use]
pub(crate) enum Pushed<T> {
    /// Nothing: the item is alone in `run_next`.
    Next,
    /// The ring has grown, and a fence has followed. Wake an M if one is wanted.
    Ring,
    /// These go to the global queue: the ring overflowed, or the lease is gone.
    Spilled(Vec<T>),
}

impl<T: Item, S: Default> Ownership<T, S> {
    /// A new P, not yet held, and its first lease.
    pub(crate) fn new() -> (Arc<Self>, Lease<T, S>) {
        let ownership = Arc::new(Self {
            word: CachePadded::new(AtomicU64::new(0)),
            queues: boxcar::Vec::new(),
            unused: Mutex::new(Vec::new()),
        });
        let lease = ownership.lease_unused_queue();
        (ownership, lease)
    }

    fn lease_unused_queue(self: &Arc<Self>) -> Lease<T, S> {
        let mut unused = self.unused.lock();
        let (number, owner) = unused.pop().unwrap_or_else(|| {
            let owner = Owner::new();
            let number = self.queues.count();
            let queue = owner.queue().clone();
            self.queues.push(Arc::new(LeasedQueue {
                queue,
                status: CachePadded::default(),
                number,
            }));
            (number, owner)
        });
        Lease {
            ownership: self.clone(),
            leased: self.queues[number].clone(),
            owner,
            epoch: Epoch(0),
        }
    }

    /// Takes the P from whoever held it in `seen`, unless that epoch is over. Returns a lease on
    /// another queue, not yet held, and all that waited in the old one.
    pub(crate) fn retake(self: &Arc<Self>, seen: Epoch) -> Option<(Lease<T, S>, Vec<T>)> {
        debug_assert!(seen.is_held());
        let mut lease = self.lease_unused_queue();
        lease.epoch = seen;
        if !lease.advance(false) {
            let _empty = lease.surrender();
            return None;
        }
        chaos::race_window();
        // Pairs with the fence in `Lease::publish`.
        fence(SeqCst);
        Some((lease, self.queue_of(seen).queue.drain()))
    }
}

impl<T: Item, S> Ownership<T, S> {
    #[inline]
    pub(crate) fn epoch(&self) -> Epoch {
        // Pairs with the CAS in `Lease::advance`, which publishes a new queue.
        Epoch(self.word.load(Acquire))
    }

    #[inline]
    pub(crate) fn queue_of(&self, epoch: Epoch) -> &LeasedQueue<T, S> {
        &self.queues[epoch.queue_number()]
    }

    #[inline]
    pub(crate) fn current_queue(&self) -> &LeasedQueue<T, S> {
        self.queue_of(self.epoch())
    }

    /// Does an M that has lost this P still have its queue?
    pub(crate) fn has_queues_out(&self) -> bool {
        self.queues.count() > 1 && self.unused.lock().len() + 1 < self.queues.count()
    }

    /// Takes `run_next` from each queue that has been replaced.
    pub(crate) fn take_stranded(&self) -> Vec<T> {
        let current = self.epoch().queue_number();
        (self.queues.iter())
            .filter(|&(number, _)| number != current)
            .filter_map(|(_, leased)| leased.queue.take_next())
            .collect()
    }

    /// The status of each queue that the P has had. Counters add up over these.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = &S> {
        self.queues.iter().map(|(_, leased)| &*leased.status)
    }
}

impl<T: Item, S> Lease<T, S> {
    #[inline]
    pub(crate) fn status(&self) -> &S {
        &self.leased.status
    }

    #[inline]
    pub(crate) fn queue(&self) -> &RunQueue<T> {
        self.owner.queue()
    }

    /// False once sysmon has retaken the P.
    #[inline]
    pub(crate) fn is_valid(&self) -> bool {
        self.ownership.epoch() == self.epoch
    }

    fn advance(&mut self, held: bool) -> bool {
        chaos::race_window();
        let next = self.epoch.next(self.leased.number, held);
        // Pairs with the load in `Ownership::epoch`. Acquire on failure too: an M that loses to a
        // retake has to see the permit that sysmon has left for it.
        let won = self
            .ownership
            .word
            .compare_exchange(self.epoch.0, next.0, AcqRel, Acquire)
            .is_ok();
        if won {
            self.epoch = next;
        }
        won
    }

    /// Starts an epoch. From here on the P can be retaken.
    pub(crate) fn hold(&mut self) {
        let won = !self.epoch.is_held() && self.advance(true);
        assert!(won, "a P that nobody holds has changed hands");
    }

    /// Ends the epoch, so that the lease can go to the idle list or to another M.
    /// False if sysmon was faster, and the lease is then only good for [`Lease::surrender`].
    #[must_use]
    pub(crate) fn release(&mut self) -> bool {
        self.advance(false)
    }

    /// Gives back the queue of a lease that is no longer valid, and returns what was left in it.
    #[must_use]
    pub(crate) fn surrender(self) -> Vec<T> {
        let left = self.queue().drain();
        self.ownership
            .unused
            .lock()
            .push((self.leased.number, self.owner));
        left
    }

    /// Puts `item` in `run_next`, unless that is taken or the lease is void.
    #[inline(always)]
    pub(crate) fn fill_next(&mut self, item: T) -> Result<(), T> {
        match self.is_valid() {
            true => self.owner.fill_next(item),
            false => Err(item),
        }
    }

    /// Puts `item` in `run_next`, and the old occupant at the ring's tail.
    #[inline(always)]
    pub(crate) fn push_next(&mut self, item: T) -> Pushed<T> {
        match self.owner.replace_next(item) {
            Some(displaced) => self.push_back(displaced),
            None if self.is_valid() => Pushed::Next,
            None => self.spill(None),
        }
    }

    /// Fills an empty `run_next` with no check of the lease, like a push that misses a retake.
    #[cfg(all(test, feature = "rt-multi-thread", not(loom)))]
    pub(crate) fn strand(&mut self, item: T) {
        assert!(self.owner.replace_next(item).is_none());
    }

    /// Puts `item` at the ring's tail.
    #[inline]
    pub(crate) fn push_back(&mut self, item: T) -> Pushed<T> {
        let overflow = self.owner.push(item);
        self.publish(overflow)
    }

    /// Puts `items` at the ring's tail, at the price of one fence.
    pub(crate) fn push_all(&mut self, items: impl IntoIterator<Item = T>) -> Pushed<T> {
        let overflow: Vec<T> = items
            .into_iter()
            .filter_map(|item| self.owner.push(item))
            .flatten()
            .collect();
        self.publish((!overflow.is_empty()).then_some(overflow))
    }

    /// Steals half of `victim`'s ring. `None` if that is empty.
    pub(crate) fn steal_half(&mut self, victim: &RunQueue<T>) -> Option<(usize, Pushed<T>)> {
        let count = self.owner.steal_half(victim);
        (count > 0).then(|| (count, self.publish(None)))
    }

    #[inline]
    fn publish(&mut self, overflow: Option<Vec<T>>) -> Pushed<T> {
        // Pairs with the fence in `Ownership::retake`, and with the one in `Idle::look_again`.
        fence(SeqCst);
        if overflow.is_none() && self.is_valid() {
            Pushed::Ring
        } else {
            self.spill(overflow)
        }
    }

    #[cold]
    fn spill(&mut self, overflow: Option<Vec<T>>) -> Pushed<T> {
        let mut spilled = overflow.unwrap_or_default();
        if !self.is_valid() {
            spilled.append(&mut self.queue().drain());
        }
        Pushed::Spilled(spilled)
    }
}
