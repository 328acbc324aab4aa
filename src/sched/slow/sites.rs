//! The record of each spawn site. It is a guess, so accesses are relaxed and votes may be lost.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::record::{Kind, SiteRecord};
use crate::sched::blocking::site_table::SiteTable;
use crate::sched::g::meta::Site;

#[derive(Default)]
pub(crate) struct SpawnSites {
    table: SiteTable,
    any_long: AtomicBool,
}

impl SpawnSites {
    /// Until a poll has been long, no G needs to look here.
    #[inline]
    pub(crate) fn any_long(&self) -> bool {
        self.any_long.load(Relaxed)
    }

    /// A site that has found no room in the table is never slow.
    pub(crate) fn get(&self, site: Site) -> SiteRecord {
        SiteRecord::from_bits(self.table.get(self.table.key(site)).unwrap_or(0))
    }

    #[inline(never)]
    pub(crate) fn vote_quick(&self, site: Site) {
        self.update(site, SiteRecord::after_quick_g);
    }

    pub(crate) fn vote_long(&self, site: Site, kind: Kind) {
        self.update(site, |record| record.after_long_poll(kind));
        if !self.any_long() {
            self.any_long.store(true, Relaxed);
        }
    }

    pub(crate) fn update(&self, site: Site, change: impl FnOnce(SiteRecord) -> SiteRecord) {
        (self.table).update(self.table.key(site), |bits| {
            change(SiteRecord::from_bits(bits)).bits()
        });
    }
}
