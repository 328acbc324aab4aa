//! What the scheduler knows of a G. It lies in the G's one allocation, beside the future.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use crate::sched::tuning::{Nanos, RUNS_ON_MEMORY, THREAD_WAKE};

use crate::observe::waits::question::PollRecord;

use crate::sched::options::TaskFacts;

/// Ids that a thread takes from the shared counter at a time.
const ID_BLOCK: u64 = 1024;

const CAN_TRACK_LATENCY: bool = cfg!(all(tokio_unstable, feature = "schedule-latency"));

/// A number that no other executor in this process has had.
pub(crate) type ExecutorId = NonZero<u64>;

/// The line of the program that spawned a G.
pub(crate) type Site = &'static Location<'static>;

/// A number that no other G in this process has had.
pub(crate) type GId = NonZero<u64>;

/// What a G that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GState {
    Waiting,
    Runnable,
    Running,
}

/// Whether a G's polls tend to go on for long after they have made work for others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RunsOn(u8);

impl RunsOn {
    #[inline]
    pub(crate) fn is_expected(self) -> bool {
        self.0 > 0
    }

    /// The record after a poll that went on for `tail` beyond its first wake.
    pub(crate) fn after(self, tail: Nanos) -> RunsOn {
        RunsOn(match tail > THREAD_WAKE {
            true => RUNS_ON_MEMORY,
            false => self.0.saturating_sub(1),
        })
    }
}

/// Where the list has a G.
#[derive(Clone, Copy)]
pub(crate) struct ListKey {
    pub(crate) shard: u8,
    pub(crate) index: u32,
}

/// All accesses are relaxed: a wake and the run that follows are ordered by the task's own state.
#[derive(Debug)]
pub(crate) struct Meta {
    pub(crate) id: GId,
    pub(crate) site: Site,
    pub(crate) record: PollRecord,
    /// The id of the G's `tracing` span, or zero.
    #[cfg(all(tokio_unstable, feature = "tracing"))]
    pub(super) span: u64,
    /// The executor's id in the top 48 bits, and the G's slow `Standing` in the low 16. A separate
    /// field for the record would make each G larger.
    executor: AtomicU64,
    /// When the G was last spawned or woken, if its runtime tracks that. It is an array of one
    /// where a runtime can, and of none elsewhere.
    pub(crate) ready_since: [AtomicU64; CAN_TRACK_LATENCY as usize],
    index: AtomicU32,
    /// One more than the shard of the list that has this G, or zero.
    shard: AtomicU8,
    aborted: AtomicBool,
    /// A [`GState`], which only dumps read.
    state: AtomicU8,
    /// A [`RunsOn`].
    runs_on: AtomicU8,
}

impl Meta {
    #[inline]
    pub(crate) fn new(site: Site) -> Self {
        Self {
            id: next_id(),
            site,
            record: PollRecord::new(),
            #[cfg(all(tokio_unstable, feature = "tracing"))]
            span: 0,
            executor: AtomicU64::new(0),
            ready_since: Default::default(),
            index: AtomicU32::new(0),
            shard: AtomicU8::new(0),
            aborted: AtomicBool::new(false),
            runs_on: AtomicU8::new(0),
            state: AtomicU8::new(GState::Runnable as u8),
        }
    }

    /// What a task hook is told of the G.
    pub(crate) fn facts(&self) -> TaskFacts {
        TaskFacts {
            id: self.id,
            site: self.site,
            latency: None,
        }
    }

    /// `None` for a blocking closure, and for a G that no executor has accepted.
    #[inline]
    pub(crate) fn executor(&self) -> Option<ExecutorId> {
        NonZero::new(self.executor.load(Relaxed) >> u16::BITS)
    }

    #[inline]
    pub(crate) fn set_executor(&self, executor: ExecutorId) {
        self.executor.store(executor.get() << u16::BITS, Relaxed);
    }

    #[inline]
    pub(crate) fn slow_bits(&self) -> u16 {
        self.executor.load(Relaxed) as u16
    }

    /// Only for the thread that has the G in hand.
    #[inline]
    pub(crate) fn set_slow_bits(&self, bits: u16) {
        let executor = self.executor.load(Relaxed) & !u64::from(u16::MAX);
        self.executor.store(executor | u64::from(bits), Relaxed);
    }

    #[inline]
    pub(crate) fn list_key(&self) -> Option<ListKey> {
        let shard = self.shard.load(Relaxed).checked_sub(1)?;
        Some(ListKey {
            shard,
            index: self.index.load(Relaxed),
        })
    }

    pub(crate) fn set_list_key(&self, key: ListKey) {
        self.index.store(key.index, Relaxed);
        self.shard.store(key.shard + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }

    #[inline]
    pub(crate) fn abort_flag(&self) -> &AtomicBool {
        &self.aborted
    }

    #[inline]
    pub(crate) fn set_state(&self, state: GState) {
        self.state.store(state as u8, Relaxed);
    }

    pub(crate) fn state(&self) -> GState {
        [GState::Waiting, GState::Runnable, GState::Running][usize::from(self.state.load(Relaxed))]
    }

    #[inline]
    pub(crate) fn runs_on(&self) -> RunsOn {
        RunsOn(self.runs_on.load(Relaxed))
    }

    pub(crate) fn set_runs_on(&self, record: RunsOn) {
        self.runs_on.store(record.0, Relaxed);
    }

    pub(crate) fn mark_aborted(&self) {
        self.aborted.store(true, Relaxed);
    }
}

#[inline]
pub(crate) fn next_id() -> GId {
    static HANDED_OUT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });
    let mut last = LAST.get();
    if last % ID_BLOCK == 0 {
        last = HANDED_OUT.fetch_add(ID_BLOCK, Relaxed);
    }
    LAST.set(last + 1);
    GId::MIN.saturating_add(last)
}
