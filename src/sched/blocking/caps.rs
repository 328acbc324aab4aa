//! Why an M that is inside a poll has no P, and the caps on how many may be.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::sites::SiteKey;
use crate::sched::tuning::{MAX_COMPUTING_PER_P, MAX_RETAKEN};

/// Why an M parts with its P in the middle of a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// It runs a blocking closure. Those are capped before they start.
    Closure,
    /// It is in `block_in_place`.
    InPlace,
    /// It sleeps in the OS without having said so.
    Sleeping,
    Computing,
    /// Its time slice was over, and it has passed the P on at an operation.
    SliceOver,
}

impl Reason {
    /// For a trace.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Reason::Closure | Reason::InPlace => "announced",
            Reason::Sleeping => "sleeping",
            Reason::Computing | Reason::SliceOver => "computing",
        }
    }
}

/// An announced call: its site, and `Closure` or `InPlace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) site: SiteKey,
    pub(crate) reason: Reason,
}

/// An `Option<Mark>` in one word, which an M writes and sysmon reads.
#[derive(Default)]
pub(crate) struct MarkCell(AtomicU32);

impl MarkCell {
    #[inline]
    pub(crate) fn set(&self, mark: Option<Mark>) {
        let word = |mark: Mark| u32::from(mark.site.0) << 8 | (1 + mark.reason as u32);
        self.0.store(mark.map_or(0, word), Relaxed);
    }

    pub(crate) fn get(&self) -> Option<Mark> {
        let word = self.0.load(Relaxed);
        let reason = [Reason::Closure, Reason::InPlace][usize::from((word as u8).checked_sub(1)?)];
        Some(Mark {
            site: SiteKey((word >> 8) as u16),
            reason,
        })
    }
}

#[derive(Default)]
struct Count(Arc<AtomicUsize>);

/// One unit of a [`Count`], until it is dropped.
struct Unit(Arc<AtomicUsize>);

impl Count {
    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn try_add(&self, cap: usize) -> Option<Unit> {
        let add = |count| (count < cap).then_some(count + 1);
        self.0.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Unit(self.0.clone()))
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// One M's room under the caps. The M keeps it until the poll that lost the P has ended.
#[must_use]
pub(crate) struct CapRoom {
    _units: [Option<Unit>; 2],
}

/// How many Ms have lost their P and are still in that poll, for each cap.
pub(crate) struct Caps {
    in_place: Count,
    max_in_place: usize,
    /// The sleeping and the computing ones.
    retaken: Count,
    computing: Count,
}

impl Caps {
    pub(crate) fn new(max_in_place: usize) -> Self {
        Self {
            in_place: Count::default(),
            max_in_place,
            retaken: Count::default(),
            computing: Count::default(),
        }
    }

    pub(crate) fn in_place(&self) -> usize {
        self.in_place.get()
    }

    pub(crate) fn retaken(&self) -> usize {
        self.retaken.get()
    }

    pub(crate) fn computing(&self) -> usize {
        self.computing.get()
    }

    pub(crate) fn is_in_place_full(&self) -> bool {
        self.in_place() >= self.max_in_place
    }

    /// Counts one more M on a runtime of `procs` Ps, unless that would pass a cap.
    pub(crate) fn try_add(&self, reason: Reason, procs: usize) -> Option<CapRoom> {
        let retaken = || self.retaken.try_add(MAX_RETAKEN);
        let computing = |cap| Some([Some(self.computing.try_add(cap)?), Some(retaken()?)]);
        let _units = match reason {
            Reason::Closure => [None, None],
            Reason::InPlace => [Some(self.in_place.try_add(self.max_in_place)?), None],
            Reason::Sleeping => [Some(retaken()?), None],
            Reason::Computing => computing(MAX_COMPUTING_PER_P * procs)?,
            // This poll makes operations, so with a budget by the clock the others would have run.
            Reason::SliceOver => computing(MAX_RETAKEN)?,
        };
        Some(CapRoom { _units })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_cap_holds_and_a_dropped_room_is_free_again() {
        let caps = Caps::new(3);
        let fill = |reason| Vec::from_iter(std::iter::from_fn(|| caps.try_add(reason, 2)));
        for _ in 0..2 {
            let rooms = [Reason::InPlace, Reason::Computing, Reason::Sleeping].map(fill);
            assert_eq!(rooms.each_ref().map(Vec::len), [3, 8, 504]);
            assert!(caps.try_add(Reason::SliceOver, 2).is_none());
            assert_eq!(caps.computing(), 8);
        }
    }
}
