//! Sixteen bits for each line of the program, with no lock. They start as zero.
//!
//! The bits hold guesses, so accesses are relaxed and updates may be lost.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicUsize};

use crate::sched::g::meta::Site;
use crate::sched::tuning::SITES;

/// Entries that a site tries before it finds the table full.
const PROBES: usize = 8;

/// A site's entry in the table. A site that found no room has one beyond the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SiteKey(pub(crate) u16);

#[derive(Default)]
struct Entry {
    /// The address of the site's `Location`, or zero.
    site: AtomicUsize,
    bits: AtomicU16,
}

#[derive(Default)]
pub(crate) struct SiteTable(OnceLock<Box<[Entry]>>);

impl SiteTable {
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        self.key_of(ptr::from_ref(site).addr())
    }

    /// The entry of whatever `address` stands for, which is not zero.
    pub(crate) fn key_of(&self, address: usize) -> SiteKey {
        let entries = (self.0).get_or_init(|| (0..SITES).map(|_| Entry::default()).collect());

        let hash = ((address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize;
        let found = (hash..hash + PROBES).map(|at| at % SITES).find(|&at| {
            let site = &entries[at].site;
            let owner = match site.load(Relaxed) {
                0 => site
                    .compare_exchange(0, address, Relaxed, Relaxed)
                    .err()
                    .unwrap_or(address),
                owner => owner,
            };
            owner == address
        });
        SiteKey(found.unwrap_or(SITES) as u16)
    }

    fn bits(&self, key: SiteKey) -> Option<&AtomicU16> {
        Some(&self.0.get()?.get(usize::from(key.0))?.bits)
    }

    pub(crate) fn get(&self, key: SiteKey) -> Option<u16> {
        Some(self.bits(key)?.load(Relaxed))
    }

    /// Writes only on a change, since each write evicts the entry from the other cores' caches.
    pub(crate) fn update(&self, key: SiteKey, change: impl FnOnce(u16) -> u16) {
        if let Some(bits) = self.bits(key) {
            let old = bits.load(Relaxed);
            let new = change(old);
            if new != old {
                bits.store(new, Relaxed);
            }
        }
    }
}
