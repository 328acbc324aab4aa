//! Remembers which blocking calls return quickly. It is a guess, which sysmon backs up.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::ptr;
use std::time::Duration;

use super::site_table::{SiteKey, SiteTable};
use crate::sched::g::meta::Site;
use crate::sched::tuning::{PROBATION, SHORT_CALL};

/// A probation that never ends.
const FOR_GOOD: u16 = u16::MAX;

/// What tells one closure from another that the same line spawns. A library's wrapper is one line
/// for all of a program's closures.
#[derive(Clone, Copy)]
pub(crate) struct ClosureType(usize);

impl ClosureType {
    #[inline]
    pub(crate) fn of<F: 'static>() -> Self {
        let mut bits = ClosureType(0);
        TypeId::of::<F>().hash(&mut bits);
        bits
    }
}

/// A `TypeId` is a hash already, so this only folds its bytes into a word.
impl Hasher for ClosureType {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = self.0.rotate_left(8) ^ usize::from(byte);
        }
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

/// Each site's probation: the short calls that it still has to make before it counts as short.
#[derive(Default)]
pub(crate) struct Sites(SiteTable);

impl Sites {
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        self.0.key(site)
    }

    pub(crate) fn key_of_closure(&self, site: Site, closure: ClosureType) -> SiteKey {
        self.0.key_of(ptr::from_ref(site).addr() ^ closure.0 | 1)
    }

    pub(crate) fn is_short(&self, key: SiteKey) -> bool {
        self.0.get(key).map(flip) == Some(0)
    }

    /// Records a call that has returned. `passes` is asked before that call ends a probation.
    pub(crate) fn record(&self, key: SiteKey, took: Duration, passes: impl FnOnce() -> bool) {
        let is_last = self.0.get(key).map(flip) == Some(1);
        if took <= SHORT_CALL && (!is_last || passes()) {
            self.update(key, |left| left.saturating_sub(1));
        } else {
            self.record_long(key);
        }
    }

    pub(crate) fn record_long(&self, key: SiteKey) {
        self.update(key, |_| PROBATION);
    }

    /// A closure from this site has changed an M's thread, so none may run on one again.
    pub(crate) fn record_changed_thread(&self, key: SiteKey) {
        self.update(key, |_| FOR_GOOD);
    }

    fn update(&self, key: SiteKey, change: impl Fn(u16) -> u16) {
        self.0.update(key, |bits| match flip(bits) {
            FOR_GOOD => bits,
            left => flip(change(left)),
        });
    }
}

/// Turns the table's bits into a probation, and back. Its zero is a new site, which needs one call.
fn flip(bits: u16) -> u16 {
    bits ^ 1
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::sched::tuning::SITES;

    const QUICK: Duration = Duration::from_micros(5);

    fn calls_until_short(sites: &Sites, key: SiteKey, passes: bool) -> usize {
        (0..1000)
            .take_while(|_| !sites.is_short(key))
            .map(|_| sites.record(key, QUICK, || passes))
            .count()
    }

    #[test]
    fn a_site_earns_trust_by_short_calls_and_loses_it_by_one_long() {
        let sites = Sites::default();
        let (key, other) = (sites.key(Location::caller()), sites.key(Location::caller()));
        assert_eq!(calls_until_short(&sites, key, true), 1);
        assert!(!sites.is_short(other));
        sites.record(key, Duration::from_millis(1), || true);
        assert_eq!(calls_until_short(&sites, key, true), 32);
    }

    #[test]
    fn a_site_that_changes_threads_is_never_short() {
        let sites = Sites::default();
        let (key, other) = (sites.key(Location::caller()), sites.key(Location::caller()));
        assert_eq!(calls_until_short(&sites, key, false), 1000);
        sites.record_changed_thread(other);
        assert_eq!(calls_until_short(&sites, other, true), 1000);
    }

    #[test]
    fn two_types_of_closure_from_one_line_have_their_own_records() {
        let (sites, line) = (Sites::default(), Location::caller());
        let [first, second] = [ClosureType::of::<u8>(), ClosureType::of::<i8>()]
            .map(|closure| sites.key_of_closure(line, closure));
        calls_until_short(&sites, first, true);
        assert!(!sites.is_short(second));
    }

    #[test]
    fn sites_beyond_the_table_stay_long() {
        let sites = Sites::default();
        let locations: &'static [Location<'static>] = vec![*Location::caller(); 4 * SITES].leak();
        let keys: Vec<SiteKey> = locations.iter().map(|site| sites.key(site)).collect();
        keys.iter()
            .for_each(|&key| sites.record(key, QUICK, || true));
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
