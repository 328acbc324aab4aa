//! What an M that keeps its P through an announced call leaves on it, for sysmon.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::site_table::SiteKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Announced {
    /// A closure of `spawn_blocking`.
    Closure,
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) site: SiteKey,
    pub(crate) call: Announced,
}

/// An `Option<Mark>` in one word.
#[derive(Default)]
pub(crate) struct MarkCell(AtomicU32);

impl MarkCell {
    #[inline]
    pub(crate) fn set(&self, mark: Option<Mark>) {
        let word = |mark: Mark| u32::from(mark.site.0) << 8 | (1 + mark.call as u32);
        self.0.store(mark.map_or(0, word), Relaxed);
    }

    pub(crate) fn get(&self) -> Option<Mark> {
        let word = self.0.load(Relaxed);
        let call =
            [Announced::Closure, Announced::InPlace][usize::from((word as u8).checked_sub(1)?)];
        Some(Mark {
            site: SiteKey((word >> 8) as u16),
            call,
        })
    }
}
