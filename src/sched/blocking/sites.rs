//! Remembers which call sites block only briefly. It is a guess, which sysmon backs up.

use std::time::Duration;

use super::site_table::{SiteKey, SiteTable};
use crate::sched::g::meta::Site;
use crate::sched::tuning::{PROBATION_AFTER_LONG_CALL, PROBATION_AFTER_RESCUE, SHORT_CALL};

/// A probation that never ends.
const FOR_GOOD: u8 = u8::MAX;

/// Each site's probation: the short calls that it still has to make before it counts as short.
#[derive(Default)]
pub(crate) struct Sites(SiteTable);

/// The table's zero stands for a new site, whose probation is one call.
fn probation(bits: u16) -> u8 {
    bits as u8 ^ 1
}

impl Sites {
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        self.0.key(site)
    }

    pub(crate) fn is_short(&self, key: SiteKey) -> bool {
        self.0.get(key).map(probation) == Some(0)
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

    fn update(&self, key: SiteKey, change: impl FnOnce(u8) -> u8) {
        self.0.update(key, |bits| match probation(bits) {
            FOR_GOOD => bits,
            left => u16::from(change(left) ^ 1),
        });
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::sched::tuning::SITES;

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
