//! What the scheduler knows of a G. It lies in the G's one allocation, beside the future.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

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
    /// The executor's id, above a byte that is one more than the shard of its list that has this G.
    /// A separate field for that would make each G larger.
    executor: AtomicU64,
    /// When the G was last spawned or woken, if its runtime tracks that. It is an array of one
    /// where a runtime can, and of none elsewhere.
    pub(crate) ready_since: [AtomicU64; CAN_TRACK_LATENCY as usize],
    index: AtomicU32,
    /// The G's `Standing`. Only the thread that has the G in hand writes it.
    standing: AtomicU16,
    aborted: AtomicBool,
    /// A [`GState`], which only dumps read.
    state: AtomicU8,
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
            standing: AtomicU16::new(0),
            aborted: AtomicBool::new(false),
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
        NonZero::new(self.executor.load(Relaxed) >> u8::BITS)
    }

    #[inline]
    pub(crate) fn set_executor(&self, executor: ExecutorId) {
        self.executor.store(executor.get() << u8::BITS, Relaxed);
    }

    #[inline]
    pub(crate) fn standing(&self) -> u16 {
        self.standing.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set_standing(&self, bits: u16) {
        self.standing.store(bits, Relaxed);
    }

    #[inline]
    pub(crate) fn list_key(&self) -> Option<ListKey> {
        let shard = (self.executor.load(Relaxed) as u8).checked_sub(1)?;
        Some(ListKey {
            shard,
            index: self.index.load(Relaxed),
        })
    }

    pub(crate) fn set_list_key(&self, key: ListKey) {
        self.index.store(key.index, Relaxed);
        let executor = self.executor.load(Relaxed) & !u64::from(u8::MAX);
        self.executor
            .store(executor | u64::from(key.shard + 1), Relaxed);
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
