//! Sixteen bits for each line of the program, with no lock. They start as zero.
//!
//! The bits hold guesses, so accesses are relaxed.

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

/// It takes no memory until the first site gets an entry. Entries are never given up.
#[derive(Default)]
pub(crate) struct SiteTable(OnceLock<Box<[Entry; SITES]>>);

/// The entries that the site at `address` may have, in the order in which it tries them.
fn probes(address: usize) -> impl Iterator<Item = usize> {
    let first = first_probe(address);
    (first..first + PROBES).map(|at| at % SITES)
}

#[inline(always)]
fn first_probe(address: usize) -> usize {
    ((address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize % SITES
}

impl SiteTable {
    /// The site's entry, which it gets now if it has none.
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        self.key_of(ptr::from_ref(site).addr())
    }

    /// The same for whatever `address` stands for, which is not zero.
    pub(crate) fn key_of(&self, address: usize) -> SiteKey {
        let entries = self
            .0
            .get_or_init(|| Box::new(std::array::from_fn(|_| Entry::default())));
        let found = probes(address).find(|&at| {
            let site = &entries[at].site;
            match site.load(Relaxed) {
                0 => site
                    .compare_exchange(0, address, Relaxed, Relaxed)
                    .err()
                    .is_none_or(|it| it == address),
                owner => owner == address,
            }
        });
        SiteKey(found.unwrap_or(SITES) as u16)
    }

    /// False for most sites that have no entry, in a few instructions.
    #[inline(always)]
    pub(crate) fn may_have(&self, site: Site) -> bool {
        let at = first_probe(ptr::from_ref(site).addr());
        (self.0.get()).is_some_and(|entries| entries[at].site.load(Relaxed) != 0)
    }

    /// The site's entry and bits, if it has any.
    pub(crate) fn find(&self, site: Site) -> Option<(SiteKey, u16)> {
        let (entries, address) = (self.0.get()?, ptr::from_ref(site).addr());
        for at in probes(address) {
            match entries[at].site.load(Relaxed) {
                0 => break,
                owner if owner == address => {
                    return Some((SiteKey(at as u16), entries[at].bits.load(Relaxed)));
                }
                _ => {}
            }
        }
        None
    }

    /// The entries whose bits are not zero.
    pub(crate) fn keys(&self) -> impl Iterator<Item = SiteKey> {
        (0..SITES as u16)
            .map(SiteKey)
            .filter(|&key| self.get(key).is_some_and(|bits| bits != 0))
    }

    fn bits(&self, key: SiteKey) -> Option<&AtomicU16> {
        Some(&self.0.get()?.get(usize::from(key.0))?.bits)
    }

    pub(crate) fn get(&self, key: SiteKey) -> Option<u16> {
        Some(self.bits(key)?.load(Relaxed))
    }

    /// Writes only on a change, since each write evicts the entry from the other cores' caches.
    pub(crate) fn update(&self, key: SiteKey, change: impl Fn(u16) -> u16) {
        if let Some(bits) = self.bits(key) {
            let changed = |old| Some(change(old)).filter(|&new| new != old);
            let _unless_the_same = bits.fetch_update(Relaxed, Relaxed, changed);
        }
    }
}
