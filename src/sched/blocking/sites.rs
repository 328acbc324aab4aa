//! Remembers which call sites block only briefly.
//!
//! It is a guess that sysmon backs up, so accesses are relaxed and updates may be lost.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::Duration;

use crate::sched::g::meta::Site;
use crate::sched::tuning::{PROBATION_AFTER_LONG_CALL, PROBATION_AFTER_RESCUE, SHORT_CALL, SITES};

/// Entries that a site tries before it finds the table full.
const PROBES: usize = 8;

/// A probation that never ends.
const FOR_GOOD: u8 = u8::MAX;

/// A site's entry in the table. A site that found no room has one beyond the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SiteKey(pub(crate) u16);

struct Entry {
    /// The address of the site's `Location`, or zero.
    site: AtomicUsize,
    /// The short calls that it still has to make before it counts as short.
    probation: AtomicU8,
}

#[derive(Default)]
pub(crate) struct Sites(OnceLock<Box<[Entry]>>);

impl Sites {
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        let new = |_| Entry {
            site: AtomicUsize::new(0),
            probation: AtomicU8::new(1),
        };
        let entries: &[Entry] = self.0.get_or_init(|| (0..SITES).map(new).collect());
        let address = ptr::from_ref(site).addr();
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

    fn probation(&self, key: SiteKey) -> Option<&AtomicU8> {
        Some(&self.0.get()?.get(usize::from(key.0))?.probation)
    }

    pub(crate) fn is_short(&self, key: SiteKey) -> bool {
        self.probation(key)
            .is_some_and(|probation| probation.load(Relaxed) == 0)
    }

    pub(crate) fn record(&self, key: SiteKey, took: Duration) {
        self.update(key, |left| {
            if took <= SHORT_CALL {
                left.saturating_sub(1)
            } else {
                left.max(PROBATION_AFTER_LONG_CALL)
            }
        });
    }

    /// A call from this site has held up a P, and has not even returned yet.
    pub(crate) fn record_rescue(&self, key: SiteKey) {
        self.update(key, |_| PROBATION_AFTER_RESCUE);
    }

    /// A closure from this site has changed its thread's settings, so none may run beside tasks.
    pub(crate) fn record_changed_thread(&self, key: SiteKey) {
        self.update(key, |_| FOR_GOOD);
    }

    /// Writes only on a change, so that a settled site's line stays in every core's cache.
    fn update(&self, key: SiteKey, change: impl FnOnce(u8) -> u8) {
        if let Some(probation) = self.probation(key) {
            let old = probation.load(Relaxed);
            let new = change(old);
            if new != old && old != FOR_GOOD {
                probation.store(new, Relaxed);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use super::*;

    const QUICK: Duration = Duration::from_micros(5);

    fn calls_until_short(sites: &Sites, key: SiteKey) -> usize {
        (0..1000)
            .take_while(|_| !sites.is_short(key))
            .map(|_| sites.record(key, QUICK))
            .count()
    }

    #[test]
    fn a_site_earns_trust_by_short_calls_and_loses_it_by_one_long() {
        let sites = Sites::default();
        let (key, other) = (sites.key(Location::caller()), sites.key(Location::caller()));
        assert_eq!(calls_until_short(&sites, key), 1);
        assert!(!sites.is_short(other));
        sites.record(key, Duration::from_millis(1));
        assert_eq!(calls_until_short(&sites, key), 4);
        sites.record_rescue(key);
        sites.record(key, Duration::from_millis(1));
        assert_eq!(calls_until_short(&sites, key), 64);
    }

    #[test]
    fn sites_beyond_the_table_stay_long() {
        let sites = Sites::default();
        let locations: &'static [Location<'static>] = vec![*Location::caller(); 4 * SITES].leak();
        let keys: Vec<SiteKey> = locations.iter().map(|site| sites.key(site)).collect();
        keys.iter().for_each(|&key| sites.record(key, QUICK));
        assert_eq!(
            keys.iter().filter(|&&key| sites.is_short(key)).count(),
            SITES
        );
        assert!(
            locations
                .iter()
                .zip(&keys)
                .all(|(site, &key)| sites.key(site) == key)
        );
    }
}
